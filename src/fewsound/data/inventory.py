"""Measuring clips: how long each is, and a digest of its content."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsound import audio
from fewsound.data.clip import Clip
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import fingerprint

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi

Cache = dict[str, list[Any]]  # location -> [signature, digest, seconds]


def measure(clips: Sequence[Clip], cache: Cache) -> list[Clip]:
    """The clips, sorted by id, with `seconds` and `digest`. All unreadable ones are named in one error.

    Only audio that has changed on disk since it entered `cache` is read; the cache is updated in place.
    """
    refuse_all("clips listed twice", [key for key, count in Counter(clip.id for clip in clips).items() if count > 1])
    signatures = {location: _signature(location) for location in dict.fromkeys(clip.audio for clip in clips)}
    changed = [location for location, now in signatures.items() if cache.get(location, [None])[0] != now]

    def update(location: str) -> str | None:
        try:
            with audio.open_bytes(location) as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()[:32]  # type: ignore[call-overload]
                cache[location] = [signatures[location], digest, audio.duration(stream, location)]
        except (FewsoundError, OSError) as error:
            return str(error)
        return None

    if changed:
        pool = ThreadPoolExecutor(4)
        try:
            problems = list(filter(None, _with_progress(pool.map(update, changed), len(changed))))
        finally:
            pool.shutdown(cancel_futures=True)
        refuse_all("audio that cannot be read", problems)
    measured = sorted((_measured(clip, *cache[clip.audio][1:]) for clip in clips), key=lambda clip: clip.id)
    refuse_all("segments that lie past the end of their recording", [c.id for c in measured if c.seconds <= 0])
    return measured


def _with_progress(results: Iterable[str | None], total: int) -> Iterable[str | None]:
    from tqdm import tqdm

    return tqdm(results, "reading audio", total, leave=False, unit="file", delay=2)


def _signature(location: str) -> list[int]:
    """Size and times of the file, or of each file that a command names."""
    words = [location]
    if audio.is_pipe(location):
        words = [word for match in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s|<>'"]+)""", location) for word in match]
    signature = []
    for path in map(Path, words):
        try:
            if path.is_file():
                status = path.stat()
                signature += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        except OSError:  # a word that cannot be a file name
            continue
    return signature


def _measured(clip: Clip, digest: str, seconds: float) -> Clip:
    if clip.segment:
        start, end = clip.segment
        digest = fingerprint(digest, start, end)
        seconds = 0 if end > seconds + MAX_OVERSHOOT else (seconds if end == -1 else min(end, seconds)) - start
    return replace(clip, seconds=round(seconds, 6), digest=digest)
