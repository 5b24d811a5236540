#!/usr/bin/env python3
"""Wall Street Journal: SI-84 or SI-284, from the numbered discs or a flat copy, in either letter case."""

import re
from pathlib import Path

from fewsound.data.clip import file_clip
from fewsound.data.folders import walk
from fewsound.files import read_text
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

WSJ0_INDEX = "wsj0/doc/indices/train/tr_s_wv1.ndx"
WSJ1_INDEX = "wsj1/doc/indices/si_tr_s.ndx"
SETS = {"si84": ("SI-84", 7138, [WSJ0_INDEX]), "si284": ("SI-284", 37416, [WSJ0_INDEX, WSJ1_INDEX])}
INDEX_DISCS = {WSJ0_INDEX: "11-13.1", WSJ1_INDEX: "13-34.1"}
DROPPED = "wsj0/si_tr_s/401/"  # as in Kaldi's recipe

FILE = re.compile(r".*/(?P<disc>[^/]*)/(?P<name>wsj[01]/.+)")
INDEX_LINE = re.compile(r"^\s*(\d+)_(\d+)_(\d+):\s*/?(\S+)", re.MULTILINE)


def find(root: Path, settings: CorpusSettings) -> Listing:
    copies: dict[str, dict[str, Path]] = {}
    for path in walk(root):
        if match := FILE.fullmatch("/" + path.as_posix().lower()):
            copies.setdefault(match["name"], {})[match["disc"]] = path

    def located(disc: str, name: str) -> Path | None:
        """The file on that disc or, as in a flat copy, wherever it is."""
        found = copies.get(name, {})
        return found.get(disc) or next(iter(found.values()), None)

    title, expected, indices = SETS[settings.wsj_set]
    clips, absent = {}, []
    for index in indices:
        if not (listed := located(INDEX_DISCS[index], index)):
            absent.append(index)
            continue
        for series, number, side, name in INDEX_LINE.findall(read_text(listed).lower()):
            if not name.startswith(DROPPED) and (audio := located(f"{series}-{number}.{side}", name)):
                key = audio.stem.lower()
                clips[key] = file_clip(audio, key, key[:3])
    return Listing(f"WSJ {title}", list(clips.values()), expected, f"no {' or '.join(absent)}" if absent else "")


SOLD = "the LDC (WSJ0 is LDC93S6B and WSJ1 is LDC94S13B, https://catalog.ldc.upenn.edu)"
CORPUS = Corpus("wsj", f"{WSJ0_INDEX} and the .wv1 files that it lists", find, sold=SOLD, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
