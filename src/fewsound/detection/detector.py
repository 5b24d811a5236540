"""Timed events in a stream or a recording of any length. docs/detection.md describes the method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Any, Protocol

import torch
from numpy.typing import ArrayLike

from fewsound import audio
from fewsound.detection.chunks import HOP, Chunker, RawChunk
from fewsound.detection.events import DEFAULT_THRESHOLD, Continuation, Event, is_background
from fewsound.detection.head import DetectorHead, Profiles
from fewsound.detection.scorers import ClassifierScorer, HeadScorer, Scorer
from fewsound.detection.short_events import FLANK, EventTracker, Found
from fewsound.detection.states import StateTracker
from fewsound.detection.stream_input import StreamInput, checked_threshold
from fewsound.encoders.joined import JoinedEncoder
from fewsound.errors import FewsoundError
from fewsound.heads.classifier import ClassifierHead

MOST_DISORDER = 30  # seconds by which a listener's event may start before the end of one that it gave earlier


class Listener(Protocol):
    """Anything that finds events in a stream as a `Detector` does."""

    def push(self, samples: audio.Samples) -> Sequence[Event]: ...

    def finish(self) -> Sequence[Event]: ...


class Detector:
    """Finds events in one stream of sound at `rate`, in constant memory. The sizes of the blocks change nothing.

    A short event is returned within 2 s of its end. A lasting state is returned in pieces while it lasts: an `Event`
    after a few seconds, then a `Continuation` about every 10 s. Events and pieces whose confidence is under `threshold`
    are left out, and that has no effect on the others. Without a `head`, the `classifier` judges whatever stands out.

    >>> detector = Detector(encoder, classifier, head, classes, 48000)
    >>> events = [event for block in blocks for event in detector.push(block)] + detector.finish()
    """

    def __init__(
        self,
        encoder: JoinedEncoder,
        classifier: ClassifierHead | None,
        head: DetectorHead | None,
        classes: Sequence[Any],
        rate: float,
        threshold: float | None = None,
    ) -> None:
        self.threshold, self._input = checked_threshold(threshold, DEFAULT_THRESHOLD), StreamInput(rate)
        scorer: Scorer
        if head is not None:
            scorer = HeadScorer(encoder.primary, head)
        elif classifier is not None:
            scorer = ClassifierScorer(encoder, classifier)
        else:
            raise FewsoundError("this model has nothing to detect events with: train it again")
        self._classes, self._scorer = classes, scorer
        self._chunker = Chunker(encoder.primary, rate, encoder.view)
        self._frame_seconds = encoder.primary.frame_seconds / encoder.view.slowdown
        self._decimals = 3 if encoder.view.slowdown < 2 else 4
        self._events = EventTracker(scorer, scorer.events) if scorer.events else None
        self._states = StateTracker(scorer, scorer.states) if scorer.states else None
        self._frames = 0  # in the chunks so far
        self._last_piece: Event | None = None

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take the next samples, as floats in [-1, 1] or as int16 or int32, and return the events that they settle."""
        return [event for batch in self._chunker.push(self._input.take(samples)) for event in self._track(batch)]

    def finish(self) -> list[Event]:
        """End the stream, and return its last events."""
        if not self._input.end():
            return []
        events = [event for batch in self._chunker.finish(FLANK + 1) for event in self._track(batch)]
        return events + self._pieces(self._states.finish(self._chunker.frames) if self._states else [])

    @torch.inference_mode()
    def _track(self, batch: Sequence[RawChunk]) -> list[Event]:
        events = []
        for chunk in self._scorer.analyse(batch):
            if self._states and self._frames < self._chunker.frames:
                events += self._pieces(self._states.push(chunk))
            if self._events:
                events += self._reported(self._events.push(chunk), self._scorer.events)
            self._frames += HOP
        return events

    def _pieces(self, found: Iterable[Found]) -> list[Event]:
        """The pieces of states. One that starts where the last one with its label ended is a `Continuation`."""
        pieces = []
        for piece in self._reported(found, self._scorer.states):
            continues = self._last_piece and _adjoins(self._last_piece, piece)
            pieces.append(Continuation(piece.start, piece.end, piece.label, piece.confidence) if continues else piece)
            self._last_piece = piece
        return pieces

    def _reported(self, found: Iterable[Found], profiles: Profiles | None) -> Iterator[Event]:
        """Leaves out what is doubtful, is of the background class, or lies beyond the end of the sound."""
        seconds = self._input.samples / self._input.rate
        for first, last, column, confidence in found:
            assert profiles
            start, end = (round(min(frame * self._frame_seconds, seconds), self._decimals) for frame in (first, last))
            event = Event(start, end, self._classes[int(profiles.numbers[column])], round(confidence, 4))
            if start < end and event.confidence >= self.threshold and not is_background(event.label):
                yield event


def detect_blocks(listener: Listener, blocks: Iterable[audio.Samples]) -> Iterator[Event]:
    """The events of a whole recording in order of their starts, with the pieces of each state joined into one.

    If `blocks` raises a FewsoundError, the events of the sound so far come first, and then the error.
    """
    held: list[Event] = []

    def release(events: Iterable[Event], ended: bool) -> list[Event]:
        for event in events:
            _join(held, event)
        held.sort(key=lambda event: (event.start, event.end))
        settled = inf if ended else max((event.end for event in held), default=0) - MOST_DISORDER
        count = next((number for number, event in enumerate(held) if event.end >= settled), len(held))
        ready, held[:] = held[:count], held[count:]
        return ready

    try:
        for block in blocks:
            yield from release(listener.push(block), ended=False)
    except FewsoundError:
        yield from release(listener.finish(), ended=True)
        raise
    yield from release(listener.finish(), ended=True)


def _adjoins(earlier: Event, later: Event) -> bool:
    return (earlier.label, earlier.end) == (later.label, later.start)


def _join(events: list[Event], event: Event) -> None:
    """Append an event, or let it prolong the one that it continues. The confidence becomes the mean over time."""
    for index, earlier in enumerate(events if isinstance(event, Continuation) else ()):
        if _adjoins(earlier, event):
            share = (event.end - event.start) / (event.end - earlier.start)
            mean = round(earlier.confidence + share * (event.confidence - earlier.confidence), 4)
            events[index] = replace(earlier, end=event.end, confidence=mean)
            return
    events.append(event)
