#!/usr/bin/env python3
"""RWCP-SSD dry sources: the original tree of .raw files at either rate, or a copy converted to WAV."""

import re
from pathlib import Path

from fewsound.data.clip import file_clip
from fewsound.data.download import Archive
from fewsound.data.folders import audio_files
from fewsound.files import read_text
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

CLIPS_PER_CLASS = 100
CLIP = re.compile(r"/(?P<label>[^/]+)/(?:(?P<rate>16|48)khz/)?(?P<number>\d{3})\.(?:raw|wav)$")


def find(root: Path, settings: CorpusSettings) -> Listing:
    classes = dict.fromkeys(re.sub(r"#.*", "", read_text(settings.rwcp_classes)).lower().split())
    paths = {path: path.as_posix().lower() for path in audio_files(root)}
    # The whole database also has the same sounds played into rooms, under other folders than drysrc.
    dry = {path: name for path, name in paths.items() if "/drysrc/" in name and "/drysrc/scripts/" not in name}
    copies: dict[str, dict[str, dict[str, Path]]] = {}
    for path, name in (dry or paths).items():
        if (match := CLIP.search(name)) and match["label"] in classes:
            copies.setdefault(match["label"], {}).setdefault(match["rate"] or "", {})[match["number"]] = path
    clips = []
    for label, by_rate in copies.items():
        # One rate for a class, so that no take is listed twice: the rate with most clips, and 16 kHz in a tie.
        rate = max(by_rate, key=lambda rate: (len(by_rate[rate]), rate == "16"))
        clips += [file_clip(path, f"{label}-{number}", label=label) for number, path in by_rate[rate].items()]
    missing = [label for label in classes if label not in copies]
    note = f"{len(copies)} of {len(classes)} classes" + (f", without {' '.join(missing)}" if missing else "")
    return Listing("RWCP", clips, CLIPS_PER_CLASS * len(classes), note)


def check_download(root: Path) -> str | None:
    """No checksum is known for this archive, so it is only checked for the part that the recipe needs."""
    if any("/drysrc/" in (name := path.as_posix().lower()) and CLIP.search(name) for path in audio_files(root)):
        return None
    return "it has no dry sources (nospeech/drysrc), which NII-SRC has: https://research.nii.ac.jp/src/en/RWCP-SSD.html"


ARCHIVE = Archive("rwcp", "https://www.openslr.org/resources/13/RWCP.tar.gz", check=check_download)
LAYOUT = "<class>/16khz/NNN.raw, <class>/48khz/NNN.raw or <class>/NNN.wav, for the classes in conf/rwcp_classes.txt"
CORPUS = Corpus("rwcp", LAYOUT, find, lambda settings: ARCHIVE, test_share=0.3, folds=1, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
