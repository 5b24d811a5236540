#!/usr/bin/env python3
"""A user's labelled recordings: class folders, a CSV or a Kaldi data directory."""

from pathlib import Path

from fewsound.data.own import FORMS, labelled_clips, passed_over_in
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing(root.name, labelled_clips(root), note=passed_over_in(root))


CORPUS = Corpus("own", FORMS, find)

if __name__ == "__main__":
    CORPUS.main()
