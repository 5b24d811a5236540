#!/usr/bin/env python3
"""Any folder of unlabelled audio, or a Kaldi data directory, as pre-training data."""

from pathlib import Path

from fewsound.data.folders import unlabelled
from fewsound.data.kaldi_dir import read_users_dir
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing(root.name, read_users_dir(root) if (root / "wav.scp").exists() else unlabelled(root))


CORPUS = Corpus("folder", "audio files at any depth, or a wav.scp", find)

if __name__ == "__main__":
    CORPUS.main()
