#!/usr/bin/env python3
"""ESC-10: its own original folders, or its ten classes out of a copy of ESC-50."""

from dataclasses import replace
from pathlib import Path

import prepare_esc50

from fewsound.recipe.corpus import Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing("ESC-10", prepare_esc50.esc_clips(root, esc10=True), 400)


CORPUS = replace(prepare_esc50.CORPUS, name="esc10", find=find)

if __name__ == "__main__":
    CORPUS.main()
