#!/usr/bin/env python3
"""DARPA Resource Management (RM1): the speaker-independent training set."""

import re
from pathlib import Path

from fewsound.data.clip import file_clip
from fewsound.data.folders import audio_files
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

UTTERANCES = 3990
UTTERANCE = re.compile(r"/(?:ind_trn|ind/dev_aug)/(?P<speaker>[^/]+)/(?P<sentence>[^/]+)\.sph$")
LEFT_OUT = re.compile(r"sa\d|sb\d\d")  # the dialect and adaptation sentences, which every speaker reads


def find(root: Path, settings: CorpusSettings) -> Listing:
    clips = {}
    for path in audio_files(root):
        match = UTTERANCE.search(path.as_posix().lower())
        if match and not LEFT_OUT.fullmatch(match["sentence"]):
            name = f"{match['speaker']}-{match['sentence']}"
            clips[name] = file_clip(path, name, match["speaker"])
    return Listing("RM SI training", list(clips.values()), UTTERANCES)


LAYOUT = "rm1/ind_trn/<speaker>/*.sph and rm1/ind/dev_aug/<speaker>/*.sph"
CORPUS = Corpus("rm", LAYOUT, find, sold="the LDC (LDC93S3A, https://catalog.ldc.upenn.edu/LDC93S3A)", trusted=True)

if __name__ == "__main__":
    CORPUS.main()
