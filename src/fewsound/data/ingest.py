"""Listening to a data set before it is used, and remembering what was found so that a rerun need not."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from fewsound import audio
from fewsound.data import copies
from fewsound.data.caveats import skipped
from fewsound.data.clip import Clip
from fewsound.data.inventory import Cache, measure
from fewsound.data.sounds import analysed, progress, refuse_unreadable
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
        self._in_target: set[str] = set()

    def save(self) -> None:
        content = {"audio": self.audio, "screenings": self._screenings}
        if self.audio and content != self._stored:
            write_json(self.path, content)

    def admit(
        self, listed: Sequence[Clip], target: Sequence[Clip] | None, trusted: bool, skip_bad: bool
    ) -> tuple[list[Clip], list[str]]:
        """The readable clips, measured, and remarks on those skipped. `target` is None for the target itself."""
        problems, screening = list[str](), Screening()
        clips = measure(listed, self.audio, problems, cut_long=target is not None)
        if problems or skip_bad or not trusted:  # otherwise stage 1 is the first to decode
            screening = self._screening(clips, [] if trusted else target)
        problems += screening.problems
        unreadable, self._in_target = set(screening.unreadable), set(screening.in_target)
        clips = copies.marked((clip for clip in clips if clip.id not in unreadable), screening.originals)
        if not (skip_bad and clips):
            refuse_unreadable(problems)
        return clips, list(skipped(problems, listed, clips))

    def apart(self, admitted: Sequence[Clip], target: Sequence[Clip], theirs: "Intake") -> list[Clip]:
        """Those that share no file with the target, and are not copies of its clips."""
        files = {theirs.audio[clip.audio][1] if clip.audio in theirs.audio else clip.digest for clip in target}
        return [clip for clip in admitted if self.audio[clip.audio][1] not in files and clip.id not in self._in_target]

    def _screening(self, clips: Sequence[Clip], target: Sequence[Clip] | None) -> Screening:
        """Bad clips are always tried again, as a pipe or a disk may have failed only once."""
        sounds = None if target is None else [clip.digest for clip in target]
        key = fingerprint([(clip.id, clip.audio, clip.digest) for clip in clips], sounds)
        known = self._stored.get("screenings", {}).get(key)
        bad = set(known["unreadable"] if known else ())
        if not known or (bad and _of_excerpts([clip for clip in clips if clip.id in bad], len, [])):
            known = asdict(_screen(clips, target))
        self._screenings[key] = known
        return Screening(**known)


def _screen(clips: Sequence[Clip], target: Sequence[Clip] | None) -> Screening:
    """Decode every clip. Find the copies among them or, given a target, those of its clips."""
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
