#!/usr/bin/env python3
"""A user's labelled recordings: class folders, a CSV or a Kaldi data directory."""

from pathlib import Path

from fewsound.data.folders import passed_over
from fewsound.data.own import labelled_clips
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    in_folders = root.is_dir() and not (root / "wav.scp").exists()
    return Listing(root.name, labelled_clips(root), note=passed_over(root) if in_folders else "")


CORPUS = Corpus("own", "a folder of audio for each class, a CSV with path and label, or a wav.scp", find)

if __name__ == "__main__":
    CORPUS.main()
