#!/usr/bin/env python3
"""The generated demo corpus, as stage 0 or `fewsound synth demo` writes it."""

from pathlib import Path

from fewsound.data.folders import class_folders
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing("DEMO", class_folders(root), note="generated sounds, so the scores are no evidence of accuracy")


CORPUS = Corpus("demo", "class folders", find, test_share=0.3, folds=1, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
