#!/usr/bin/env python3
"""Closed-form noise, as stage 0 or `fewsound synth` writes it."""

from pathlib import Path

from fewsound.data.folders import class_folders
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing(f"Generated noise {root.parent.name}", class_folders(root))


CORPUS = Corpus("noise", "class folders", find, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
