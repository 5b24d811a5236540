#!/usr/bin/env python3
"""Check the options and inputs before any work, and list the jobs of a dry run. Nothing is written."""

import sys

from fewsound.program import program
from fewsound.recipe.checks import preflight
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan

if __name__ == "__main__":
    with program():
        preflight(Plan(Options.from_arguments(sys.argv[1:])))
