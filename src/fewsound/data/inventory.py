"""Measuring clips: how long each is, and a digest of its content."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsound import audio
from fewsound.data.clip import Clip
from fewsound.data.sounds import UNREADABLE
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import digest, fingerprint

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi

Cache = dict[str, list[Any]]  # location -> [signature, digest, seconds]


def measure(clips: Sequence[Clip], cache: Cache, problems: list[str] | None = None) -> list[Clip]:
    """The clips, sorted by id, with `seconds` and `digest`.

    Unreadable ones are all named in one error or, if `problems` is given, left out and named there.
    Only audio that has changed on disk since it entered `cache` is read; the cache is updated in place.
    """
    refuse_all("clips listed twice", [key for key, count in Counter(clip.id for clip in clips).items() if count > 1])
    signatures = {location: _signature(location) for location in dict.fromkeys(clip.audio for clip in clips)}
    changed = [location for location, now in signatures.items() if cache.get(location, [None])[0] != now]

    def update(location: str) -> str | None:
        try:
            with audio.open_bytes(location) as stream:
                cache[location] = [signatures[location], digest(stream), audio.duration(stream, location)]
        except (FewsoundError, OSError) as error:
            return str(error)
        return None

    failed = {}
    if changed:
        pool = ThreadPoolExecutor(4)
        try:
            outcomes = zip(changed, progress(pool.map(update, changed), len(changed)), strict=True)
            failed = {location: problem for location, problem in outcomes if problem}
        finally:
            pool.shutdown(cancel_futures=True)
    measured = [_measured(clip, *cache[clip.audio][1:]) for clip in clips if clip.audio not in failed]
    found = [*failed.values(), *(f"{c.place}: lies past the end of its recording" for c in measured if c.seconds <= 0)]
    if problems is None:
        refuse_all(UNREADABLE, found)
    else:
        problems += found
    return sorted((clip for clip in measured if clip.seconds > 0), key=lambda clip: clip.id)


def progress(results: Iterable[Any], total: int) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(results, "reading audio", total, leave=False, unit="clip", delay=2, disable=None)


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


def _measured(clip: Clip, content: str, seconds: float) -> Clip:
    if clip.segment:
        start, end = clip.segment
        content = fingerprint(content, start, end)
        seconds = 0 if end > seconds + MAX_OVERSHOOT else (seconds if end == -1 else min(end, seconds)) - start
    return replace(clip, seconds=round(seconds, 6), digest=content)
