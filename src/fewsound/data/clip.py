"""One utterance of a Kaldi data directory."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from pathlib import Path

from fewsound.audio import is_pipe
from fewsound.errors import FewsoundError
from fewsound.hashing import fingerprint

MARKS = ("original", "source", "series")  # the fields of a Clip that link it to related clips
_ODD_NAME = "which is not UTF-8, has a line break, or ends in a space or |"


@dataclass(frozen=True, slots=True)
class Clip:
    """A recording, or a segment of one.

    `group` is Kaldi's speaker: clips of one group stay on one side of a split. `fold` is the fold in which
    the clip is tested. `seconds` and `digest` describe the sound, and are filled in by `inventory`.

    Three fields link related clips. Re-encoded copies of one sound share an `original`, the smallest of their digests.
    Clips that were cut from one recording, judging by their sound, share a `source`. `series` is like `source`, but
    also uses file names as evidence. Only error estimates use it, so that renaming files never changes a model.
    """

    id: str
    audio: str
    group: str
    label: str = ""
    fold: str = ""
    recording: str = ""
    segment: tuple[float, float] | None = None
    seconds: float = 0.0
    digest: str = ""
    original: str = ""
    source: str = ""
    series: str = ""

    @property
    def sound(self) -> str:
        """An identifier that all copies of this clip share."""
        return self.original or self.digest

    @property
    def without_relations(self) -> "Clip":
        """This clip without its relations to other clips."""
        return replace(self, original="", source="", series="")

    @property
    def span(self) -> tuple[float, float]:
        """Start and end in seconds; a clip that runs to the end of its recording ends at infinity."""
        start, end = self.segment or (0, -1)
        return start, inf if end == -1 else end

    @property
    def place(self) -> str:
        """The file and, for a segment, its times, for use in messages."""
        start, end = self.span
        return self.audio + (f" from {start:g} s" if start else "") + ("" if end == inf else f" to {end:g} s")

    @property
    def name(self) -> str:
        """`place` without the folders above the file's own; for a command, the id."""
        short = replace(self, audio="/".join(Path(self.audio).parts[-2:]))
        return self.id if is_pipe(self.audio) else short.place


def grouped(clips: Iterable[Clip], field: str) -> dict[str, list[Clip]]:
    """The clips by the value of one of their attributes, in their original order."""
    members = defaultdict(list)
    for clip in clips:
        members[getattr(clip, field)].append(clip)
    return members


def connected_components(sets: Iterable[Iterable[str]]) -> dict[str, str]:
    """Connected components of the sets, each named by its smallest member."""
    edges = [(members[0], name) for members in map(list, sets) for name in members]
    if not edges:
        return {}
    from scipy.sparse import coo_array, csgraph  # imported late, so that planning a recipe starts quickly

    names = sorted({name for _, name in edges})
    numbers = {name: number for number, name in enumerate(names)}
    ends = tuple(zip(*((numbers[one], numbers[other]) for one, other in edges), strict=True))
    graph = coo_array(([1] * len(edges), ends), shape=(len(names),) * 2)
    components, smallest = csgraph.connected_components(graph, directed=False)[1], dict[int, str]()
    return {name: smallest.setdefault(component, name) for name, component in zip(names, components, strict=True)}


def audio_digest(clips: Iterable[Clip]) -> str:
    """A fingerprint of the clips' names and sound, without their labels or paths."""
    return fingerprint([(clip.id, clip.digest) for clip in clips])


def classes_of(clips: Iterable[Clip]) -> list[str]:
    """The distinct labels, sorted."""
    return sorted({clip.label for clip in clips})


def require_classes(clips: Iterable[Clip]) -> list[str]:
    classes = classes_of(clips)
    if len(classes) < 2:
        raise FewsoundError(f"a classifier needs two classes or more, and these clips have {len(classes)}")
    return classes


def class_numbers(clips: Iterable[Clip], classes: Sequence[str]) -> list[int]:
    numbers = {label: number for number, label in enumerate(classes)}
    return [numbers[clip.label] for clip in clips]


def file_clip(
    path: Path, name: str, group: str = "", label: str = "", fold: str = "", segment: tuple[float, float] | None = None
) -> Clip:
    """The clip for an audio file. Its id is `name`, prefixed with its group unless it already starts with that."""
    location = str(path)
    if is_pipe(location) or location != location.strip() or re.search(r"[\0\n\r\ud800-\udfff]", location):
        raise FewsoundError(f"{location!r}: wav.scp cannot hold this file name, {_ODD_NAME}; rename the file")
    recording, group = as_key(name), as_key(group)
    key = recording if recording.startswith(group) else f"{group}-{recording}"
    if segment:
        key += f"-{segment[0]:.3f}-{segment[1]:.3f}"
    return Clip(key, location, group or key, as_label(label), fold, recording if segment else "", segment)


def with_speaker_prefixes(clips: Sequence[Clip]) -> list[Clip]:
    """Make ids sort in the order of their groups, as Kaldi requires. Clips that already do are returned unchanged.

    Otherwise, as with `1_a` of speaker `1` and `13_a` of speaker `13`, every id is prefixed with its group and a dash.
    """
    if is_sorted_by_speaker(clips):
        return list(clips)
    renamed = (replace(clip, id=f"{as_speaker(clip.group)}-{clip.id}", group=as_speaker(clip.group)) for clip in clips)
    return sorted(renamed, key=lambda clip: clip.id)


def is_sorted_by_speaker(clips: Iterable[Clip]) -> bool:
    """Whether sorting by id also sorts by group."""
    return all(one.group <= other.group for one, other in pairwise(sorted(clips, key=lambda clip: clip.id)))


def as_speaker(text: str) -> str:
    """`text` as a key whose characters all sort after a dash, so that "speaker-utterance" ids sort by speaker."""
    return as_key(text, also=r"!-\-")


def has_groups(clips: Iterable[Clip]) -> bool:
    """Whether the user gave groups. Without them, each file is a group of its own."""
    return any(clip.group not in (clip.id, clip.recording, as_speaker(clip.recording)) for clip in clips)


def as_label(text: str) -> str:
    """Normalise a label: single spaces, and composed accents (macOS stores them decomposed)."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def as_key(text: str, also: str = "") -> str:
    """`text` as a Kaldi key: whitespace, control characters and the character class `also` become =XX."""
    return re.sub(rf"[\s\x00-\x1f\x7f{also}]", lambda match: f"={ord(match[0]):02X}", text)


def natural_order(text: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(30) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]
