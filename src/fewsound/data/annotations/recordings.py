"""Annotated recordings, and the training clips that their events give."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import median

from fewsound import audio
from fewsound.data.annotations.tables import Annotation
from fewsound.data.clip import Clip, as_key, classes_of, file_clip, grouped
from fewsound.data.label_table import group_key
from fewsound.errors import counted

Span = tuple[float, float]

ANNOTATED = "annotated"  # a label with this text marks a stretch in which every event was labelled
DEFAULT_LABEL = "event"  # for annotations without text, if none has any
POINT_SECONDS = 1.0  # taken around a point label, if its class has no label with a length
STRETCHES = 5  # into which a lone recording is cut for cross-validation, at least
WELL_SPREAD = 0.9  # the share of events whose class must occur in three stretches, or else there are more stretches


@dataclass(frozen=True)
class AnnotatedRecording:
    """A recording and what was marked in it. Times are in seconds.

    Attributes:
        path: The audio file.
        name: A short name that is unique in its data set.
        events: The labelled events, in order. A point label has no length, and `end` may be infinite.
        unlabelled: Stretches that were marked without a label. They are neither events nor background.
        complete: The stretches labelled "annotated". If there are any, the rest of the recording is not used.
    """

    path: Path
    name: str
    events: Sequence[Annotation]
    unlabelled: Sequence[Span] = ()
    complete: Sequence[Span] = ()

    @property
    def audio(self) -> str:
        """The location to read, which is also the `audio` of this recording's clips."""
        return audio.file_location(self.path)

    @cached_property
    def seconds(self) -> float:
        """The length of the recording. Raises FewsoundError if the file cannot be read."""
        with audio.open_bytes(self.audio) as encoded:
            return audio.duration(encoded, self.audio)[0]

    @property
    def scored(self) -> list[Span]:
        """The stretches in which a detection without an annotation counts as a false alarm."""
        whole = [(0.0, self.seconds)]
        outside = _without(whole, self.complete) if self.complete else []
        return _without(whole, [*outside, *map(_widened, self.unlabelled)])

    @property
    def unmarked(self) -> list[Span]:
        """The stretches without any annotation. Unless `complete` is set, they may hold events that nobody marked."""
        return _without(self.scored, (_widened((event.start, event.end)) for event in self.events))


def _widened(span: Span) -> Span:
    return (span[0] - POINT_SECONDS, span[1] + POINT_SECONDS) if span[0] == span[1] else span


def _without(spans: Sequence[Span], holes: Iterable[Span]) -> list[Span]:
    """What is left of sorted, disjoint `spans` when `holes` are cut out."""
    left, waiting = [], sorted(holes, reverse=True)
    reached = -inf
    for start, end in spans:
        reached = max(reached, start)
        while waiting and waiting[-1][0] < end:
            hole = waiting.pop()
            left.append((reached, hole[0]))
            reached = max(reached, hole[1])
        left.append((reached, end))
    return [(start, end) for start, end in left if start < end]


@dataclass(frozen=True)
class Annotations:
    """The annotated recordings of a data set, and remarks for the user on how they were read."""

    recordings: Sequence[AnnotatedRecording]
    remarks: Sequence[str]

    @classmethod
    def collect(cls, marked: Mapping[Path, Iterable[Annotation]], root: Path, remarks: Sequence[str]) -> "Annotations":
        """Sort each recording's annotations by kind. Repeats, such as Raven lists for each view, count once."""
        unique = {path: {_rounded(a): a for a in annotations}.values() for path, annotations in marked.items()}
        named = any(a.label and a.label.lower() != ANNOTATED for each in unique.values() for a in each)
        recordings = []
        for path, annotations in sorted(unique.items()):
            events, unlabelled, complete = [], [], []
            for annotation in sorted(annotations):
                if annotation.label.lower() == ANNOTATED:
                    complete.append((annotation.start, annotation.end))
                elif annotation.label or not named:
                    events.append(replace(annotation, label=annotation.label or DEFAULT_LABEL))
                else:
                    unlabelled.append((annotation.start, annotation.end))
            name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
            recordings.append(AnnotatedRecording(path, name, events, unlabelled, complete))
        return cls(recordings, [*remarks, *_remarks(recordings)])

    def clips(self) -> list[Clip]:
        """A segment for each event. Its group is its recording or, if no recording can be held out, a part of it."""
        lengths = defaultdict(list)
        for event in (event for recording in self.recordings for event in recording.events):
            if event.start < event.end < inf:
                lengths[event.label].append(event.end - event.start)
        usual = {label: median(seconds) for label, seconds in lengths.items()}
        whole = _can_hold_out_one([{event.label for event in recording.events} for recording in self.recordings])
        clips = dict[str, Clip]()
        for recording in self.recordings:
            events = list(_with_lengths(recording.events, usual))
            for event, part in zip(events, _stretches(events), strict=True):
                group = group_key(event.group or (recording.name if whole else f"{recording.name}_{part:05d}"))
                segment = event.start, -1.0 if event.end == inf else event.end
                clip = file_clip(recording.path, recording.name, group, event.label, event.fold, segment)
                if clip.id in clips:  # two classes at the very same time
                    clip = replace(clip, id=f"{clip.id}-{as_key(clip.label)}")
                clips[clip.id] = clip
        return list(clips.values())


def _can_hold_out_one(classes: Sequence[set[str]]) -> bool:
    """Given the classes of each recording, whether one has only classes that can be learnt from the others."""
    occurrences = Counter(label for labels in classes for label in labels)
    return any(all(occurrences[label] > 1 for label in labels) for labels in classes if labels)


def with_whole_recordings(clips: Sequence[Clip]) -> list[Clip]:
    """Clips that were read at different times, with the groups that `Annotations.clips` gives when they come together.

    The parts of a recording become one group as soon as a whole recording can be held out.
    """
    if not _can_hold_out_one([set(classes_of(same)) for same in grouped(clips, "audio").values()]):
        return list(clips)

    def regrouped(clip: Clip) -> Clip:
        whole = group_key(clip.recording)
        return replace(clip, group=whole) if re.fullmatch(rf"{re.escape(whole)}_\d{{5}}", clip.group) else clip

    return [regrouped(clip) if clip.segment else clip for clip in clips]


def _rounded(annotation: Annotation) -> tuple[float, float, str]:
    return round(annotation.start, 3), round(annotation.end, 3), annotation.label


def _remarks(recordings: Sequence[AnnotatedRecording]) -> Iterator[str]:
    if blank := [f"{r.name} at {start:g} s" for r in recordings for start, _ in r.unlabelled]:
        yield f"{counted(len(blank), 'annotation')} without a label left out, such as {blank[0]}"
    if points := sum(event.start == event.end for recording in recordings for event in recording.events):
        yield (
            f"{counted(points, 'point label')} taken as the middle of an event of its class's usual length, "
            f"or of {POINT_SECONDS:g} s; labels that span the sound train better"
        )


def _with_lengths(events: Sequence[Annotation], usual: Mapping[str, float]) -> Iterator[Annotation]:
    """Widen each point label to the usual length of its class, but not past halfway to the next point."""
    points = [-inf, *sorted({event.start for event in events if event.start == event.end}), inf]
    for event in events:
        if event.start == event.end:
            half, index = usual.get(event.label, POINT_SECONDS) / 2, bisect_left(points, event.start)
            start = max(0, event.start - half, (points[index - 1] + event.start) / 2)
            end = min(event.end + half, (event.end + points[index + 1]) / 2)
            event = replace(event, start=round(start, 6), end=round(end, 6))
        yield event


def _stretches(events: Sequence[Annotation]) -> list[int]:
    """Number consecutive runs of events, with as few runs as let the classes be tested in several folds."""
    sizes, count = Counter(event.label for event in events), STRETCHES
    while True:
        parts = [index * count // len(events) for index in range(len(events))]
        spread = Counter(label for label, _ in {(event.label, part) for event, part in zip(events, parts, strict=True)})
        if sum(size for label, size in sizes.items() if spread[label] >= min(3, size)) >= WELL_SPREAD * len(events):
            return parts
        count *= 2
