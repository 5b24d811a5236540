#!/usr/bin/env python3
"""LibriSpeech and Mini LibriSpeech: the free source of speech."""

import re
from pathlib import Path

from fewsound.data.clip import Clip, file_clip
from fewsound.data.download import Archive
from fewsound.data.folders import audio_files
from fewsound.errors import FewsoundError, suggest
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

DEFAULT_PART = "train-clean-5"
PARTS = {  # OpenSLR resource, MD5 and utterances
    "train-clean-5": (31, "5df7d4e78065366204ca6845bb08f490", 1519),
    "dev-clean-2": (31, "6d7ab67ac6a1d2c993d050e16d61080d", 1089),
    "train-clean-100": (12, "2a93770f6d5c6c964bc36631d331a522", 28539),
    "train-clean-360": (12, "c0e676e450a7ff2f54aeade5171606fa", 104014),
    "dev-clean": (12, "42e2234ba48799c1f50f24a7926300a1", 2703),
    "test-clean": (12, "32fa31d27d2e1cad72775fee3f4849a9", 2620),
}
UTTERANCE = re.compile(r"/(?P<part>[^/]+)/(?P<speaker>\d+)/(\d+)/(?P=speaker)-\3-\d+\.(?:flac|wav)$")


def find(root: Path, settings: CorpusSettings) -> Listing:
    parts: dict[str, dict[str, Clip]] = {}
    for path in audio_files(root):
        if match := UTTERANCE.search(path.as_posix().lower()):
            parts.setdefault(match["part"], {})[path.stem] = file_clip(path, path.stem, match["speaker"])
    training = [part for part in parts if part.startswith("train")]
    chosen = [settings.librispeech_part] if settings.librispeech_part else training or list(parts)
    clips = {key: clip for part in chosen for key, clip in parts.get(part, {}).items()}
    expected = sum(PARTS[part][2] for part in chosen) if set(chosen) <= set(PARTS) else None
    return Listing(" ".join(["LibriSpeech", *chosen]), list(clips.values()), expected)


def archive(settings: CorpusSettings) -> Archive:
    part = settings.librispeech_part or DEFAULT_PART
    if part not in PARTS:
        raise FewsoundError(f"librispeech_part: cannot download '{part}'. {suggest(part, PARTS)}")
    resource, md5, _ = PARTS[part]
    return Archive(f"librispeech-{part}", f"https://www.openslr.org/resources/{resource}/{part}.tar.gz", md5)


CORPUS = Corpus("librispeech", "<part>/<speaker>/<chapter>/*.flac", find, archive, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
