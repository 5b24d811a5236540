"""Listening to a data set before it is used, and remembering what was found so that a rerun need not."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from fewsound import audio
from fewsound.data import copies
from fewsound.data.clip import Clip
from fewsound.data.inventory import Cache
from fewsound.data.sounds import analysed, progress
from fewsound.files import read_json, write_json
from fewsound.hashing import fingerprint
from fewsound.threads import Pool, cores

CACHE = "audio_cache.json"
Result = TypeVar("Result")


@dataclass
class Screening:
    problems: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # ids
    originals: dict[str, str] = field(default_factory=dict)  # by digest
    in_target: list[str] = field(default_factory=list)  # ids


class Intake:
    def __init__(self, folder: Path) -> None:
        self.path = folder / CACHE
        self._stored = read_json(self.path)
        self.audio: Cache = dict(self._stored.get("audio", {}))
        self._screenings: dict[str, object] = {}

    def save(self) -> None:
        content = {"audio": self.audio, "screenings": self._screenings}
        if self.audio and content != self._stored:
            write_json(self.path, content)

    def screen(self, clips: Sequence[Clip], target: Sequence[Clip] | None) -> Screening:
        """Decode every clip. Find the copies among them or, in pre-training data, those of the target's clips."""
        key = fingerprint([(clip.id, clip.audio, clip.digest) for clip in clips], [c.digest for c in target or ()])
        known = self._stored.get("screenings", {}).get(key)
        self._screenings[key] = known = known or asdict(_screen(clips, target))
        return Screening(**known)


def _screen(clips: Sequence[Clip], target: Sequence[Clip] | None) -> Screening:
    found = Screening()
    if target is None:
        excerpts = _of_excerpts(clips, lambda excerpt: excerpt, found.problems)
        found.originals = copies.originals({clip.digest: excerpt for clip, excerpt in excerpts.items()})
        read = set(excerpts)
    else:
        tested = copies.Excerpts(list(_of_excerpts(target, lambda excerpt: excerpt, []).values()))
        held = _of_excerpts(clips, tested.holds, found.problems)
        found.in_target, read = [clip.id for clip, is_copy in held.items() if is_copy], set(held)
    found.unreadable = [clip.id for clip in clips if clip not in read]
    return found


def _of_excerpts(
    clips: Sequence[Clip], function: Callable[[audio.Samples], Result], problems: list[str]
) -> dict[Clip, Result]:
    with Pool(cores()) as pool:
        results = analysed(clips, lambda _, samples, rate: function(copies.excerpt(samples, rate)), pool, problems)
        return dict(progress(results, len(clips)))
