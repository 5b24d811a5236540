#!/usr/bin/env python3
"""Check the options and inputs before any work, and list the jobs of a dry run. Nothing is written."""

from fewsound.program import program
from fewsound.recipe.checks import preflight
from fewsound.recipe.plan import Plan
from fewsound.recipe.step import parse_options

if __name__ == "__main__":
    with program():
        preflight(Plan(parse_options(__doc__)))
