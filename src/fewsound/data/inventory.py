"""Measuring clips: how long each is, and a digest of its content."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

from fewsound import audio, limits
from fewsound.data.clip import Clip, grouped
from fewsound.data.sounds import Unreadable, progress
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import digest, fingerprint
from fewsound.threads import Pool

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
PART_SECONDS = 300
READERS = 4

Cache = dict[str, list[Any]]  # location -> [signature, digest, seconds, rate]; a stored entry may lack the rate


def measure(clips: Sequence[Clip], cache: Cache, cut_long: bool = False) -> tuple[list[Clip], list[Unreadable]]:
    """The clips, sorted by id, with `seconds` and `digest`, and a list of those that cannot be opened.

    Only audio that has changed on disk since it entered `cache` is read; the cache is updated in place.
    With `cut_long`, a clip that exceeds the length limit is cut into parts.
    """
    twice = (same for same in grouped(clips, "id").values() if len(same) > 1)
    refuse_all("clips listed twice", [same[0].place for same in twice])
    signatures = {location: _signature(location) for location in dict.fromkeys(clip.audio for clip in clips)}
    changed = [location for location, now in signatures.items() if cache.get(location, [None])[0] != now]

    def update(location: str) -> str | None:
        try:
            with audio.open_bytes(location) as stream:
                cache[location] = [signatures[location], digest(stream), *audio.duration(stream, location)]
        except FewsoundError as error:
            return str(error)
        return None

    failed = {}
    if changed:
        with Pool(READERS) as pool:
            outcomes = progress(pool.results(partial(update, location) for location in changed), len(changed))
            failed = {location: problem for location, problem in zip(changed, outcomes, strict=True) if problem}
    measured = [_measured(clip, cache) for clip in _under_one_path([c for c in clips if c.audio not in failed], cache)]
    if cut_long and any(clip.seconds > 0 and _fault(clip, cache) for clip in measured):
        measured = [_measured(part, cache) for clip in measured for part in _parts(clip)]
    faults = {clip.id: f"{clip.place}: {fault}" for clip in measured if (fault := _fault(clip, cache))}
    by_location = grouped(clips, "audio")
    problems = [Unreadable(by_location[location][0].id, message) for location, message in failed.items()]
    problems += [Unreadable(key, message) for key, message in faults.items()]
    return sorted((clip for clip in measured if clip.id not in faults), key=lambda clip: clip.id), problems


def _under_one_path(clips: Sequence[Clip], cache: Cache) -> list[Clip]:
    """Give segments of identical files (links or copies) the same path, so that their overlaps are found."""
    first: dict[tuple[object, ...], str] = {}
    return [replace(c, audio=first.setdefault(tuple(cache[c.audio][1:3]), c.audio)) if c.segment else c for c in clips]


def _fault(clip: Clip, cache: Cache) -> str:
    if clip.seconds <= 0:
        return "lies past the end of its recording"
    try:
        for rate in cache[clip.audio][3:]:
            limits.require_length(clip.seconds * rate, rate)
    except FewsoundError as error:
        return str(error)
    return ""


def _parts(clip: Clip) -> Iterator[Clip]:
    count = max(1, ceil(clip.seconds / PART_SECONDS))
    edges = [round(clip.span[0] + clip.seconds * number / count, 3) for number in range(count)]
    for number, segment in enumerate(pairwise([*edges, clip.segment[1] if clip.segment else -1.0])):
        yield replace(clip, id=f"{clip.id}-{number:05d}", recording=clip.recording or clip.id, segment=segment)


def _signature(location: str) -> list[int]:
    """Size and times of the file, or of each file that a command names."""
    if not audio.is_pipe(location):
        words = [str(audio.source_file(location))]
    else:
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


def _measured(clip: Clip, cache: Cache) -> Clip:
    content, seconds = cache[clip.audio][1:3]
    if clip.segment:
        start, end = clip.segment
        content = fingerprint(content, start, end)
        seconds = 0 if end > seconds + MAX_OVERSHOOT else (seconds if end == -1 else min(end, seconds)) - start
    return replace(clip, seconds=round(seconds, 6), digest=content)
