"""Timed events in a stream or a recording of any length. docs/detection.md describes the method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from fewsound import audio, limits
from fewsound.detection.chunks import HOP, Chunker, RawChunk
from fewsound.detection.events import DEFAULT_THRESHOLD, Continuation, Event, is_background
from fewsound.detection.head import DetectorHead, Profiles
from fewsound.detection.scorers import ClassifierScorer, HeadScorer, Scorer
from fewsound.detection.short_events import FLANK, EventTracker, Found
from fewsound.detection.states import Piece, StateTracker
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import FewsoundError
from fewsound.heads.classifier import ClassifierHead


class Detector:
    """Finds events in one stream of sound at `rate`, in constant memory. The sizes of the blocks change nothing.

    A short event is returned within 2 s of its end. A lasting state is returned in pieces while it lasts: an `Event`
    after a few seconds, then a `Continuation` about every 10 s. Events whose confidence is under `threshold` are left
    out, and that has no effect on the others. Without a `head`, the `classifier` judges whatever stands out.

    >>> detector = Detector(encoder, classifier, head, classes, 48000)
    >>> events = [event for block in blocks for event in detector.push(block)] + detector.finish()
    """

    def __init__(
        self,
        encoder: ProceduralEncoder,
        classifier: ClassifierHead | None,
        head: DetectorHead | None,
        classes: Sequence[Any],
        rate: float,
        threshold: float | None = None,
    ) -> None:
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
            raise FewsoundError(f"the threshold must be a number from 0 to 1, not {threshold!r}")
        limits.require_format(rate)
        scorer: Scorer
        if head is not None:
            scorer = HeadScorer(encoder, head)
        elif classifier is not None:
            scorer = ClassifierScorer(encoder, classifier)
        else:
            raise FewsoundError("this model has nothing to detect events with: train it again")
        self.threshold, self._classes, self._scorer = threshold, classes, scorer
        self._chunker, self._frame_seconds = Chunker(encoder, rate), encoder.frame_seconds
        self._events = EventTracker(scorer, scorer.events) if scorer.events else None
        self._states = StateTracker(scorer, scorer.states) if scorer.states else None
        self._rate, self._samples, self._frames, self._finished = rate, 0, 0, False

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take the next samples, as floats in [-1, 1] or as int16 or int32, and return the events that they settle."""
        return self._confident(self._push(samples))

    def finish(self) -> list[Event]:
        """End the stream, and return its last events."""
        return self._confident(self._finish())

    def _confident(self, events: Iterable[Event]) -> list[Event]:
        return [event for event in events if event.confidence >= self.threshold]

    def _push(self, samples: ArrayLike) -> list[Event]:
        if self._finished:
            raise FewsoundError("this stream is finished: start a new one for more sound")
        mono = audio.as_mono(samples)
        self._samples += len(mono)
        return [event for batch in self._chunker.push(mono) for event in self._track(batch)]

    def _finish(self) -> list[Event]:
        if self._finished:
            return []
        self._finished = True
        events = [event for batch in self._chunker.finish(FLANK + 1) for event in self._track(batch)]
        return events + self._named(self._states.finish(self._chunker.frames) if self._states else [])

    @torch.no_grad()
    def _track(self, batch: Sequence[RawChunk]) -> list[Event]:
        events = []
        for chunk in self._scorer.analyse(batch):
            if self._states and self._frames < self._chunker.frames:
                events += self._named(self._states.push(chunk))
            for found in self._events.push(chunk) if self._events else ():
                events += self._event(Event, found, self._scorer.events)
            self._frames += HOP
        return events

    def _named(self, pieces: Iterable[Piece]) -> list[Event]:
        kinds, states = (Event, Continuation), self._scorer.states
        return [event for found, continues in pieces for event in self._event(kinds[continues], found, states)]

    def _event(self, kind: type[Event], found: Found, profiles: Profiles | None) -> list[Event]:
        """No event if it is of the background class, or lies beyond the end of the sound."""
        assert profiles
        label = self._classes[int(profiles.numbers[found.index])]
        start, end = (round(min(frame * self._frame_seconds, self._samples / self._rate), 3) for frame in found[:2])
        return [kind(start, end, label, round(found.confidence, 4))] if start < end and not is_background(label) else []

    def _settled_seconds(self) -> float:
        frames = min((tracker.settled for tracker in (self._events, self._states) if tracker), default=inf)
        return frames * self._frame_seconds - 1e-3


class Listener(Protocol):
    """Anything that finds events in a stream as a `Detector` does."""

    def push(self, samples: audio.Samples) -> Sequence[Event]: ...

    def finish(self) -> Sequence[Event]: ...


def detect_blocks(detector: Listener, blocks: Iterable[audio.Samples]) -> Iterator[Event]:
    """The events of a whole recording in order of their starts, with the pieces of each state joined into one.

    If `blocks` raises a FewsoundError, the events of the sound so far come first, and then the error. A listener that
    is not a `Detector` must give its events in order.
    """
    own = detector if isinstance(detector, Detector) else None  # its threshold applies to whole states, not to pieces
    push, finish = (own._push, own._finish) if own else (detector.push, detector.finish)
    held: list[Event] = []

    def release(events: Iterable[Event], ended: bool) -> list[Event]:
        for event in events:
            _join(held, event)
        before = inf if ended or not held else own._settled_seconds() if own else held[-1].start
        ready = sorted((event for event in held if event.start < before), key=lambda event: (event.start, event.end))
        held[:] = [event for event in held if event.start >= before]
        return own._confident(ready) if own else ready

    try:
        for block in blocks:
            yield from release(push(block), ended=False)
    except FewsoundError:
        yield from release(finish(), ended=True)
        raise
    yield from release(finish(), ended=True)


def _join(events: list[Event], event: Event) -> None:
    """Append an event, or let it prolong the one that it continues. The confidence becomes the mean over time."""
    for index, earlier in enumerate(events if isinstance(event, Continuation) else ()):
        if (earlier.label, earlier.end) == (event.label, event.start):
            share = (event.end - event.start) / (event.end - earlier.start)
            mean = round(earlier.confidence + share * (event.confidence - earlier.confidence), 4)
            events[index] = replace(earlier, end=event.end, confidence=mean)
            return
    events.append(event)


def detect(
    encoder: ProceduralEncoder, classifier: ClassifierHead, classes: Sequence[Any], location: str
) -> Iterator[Event]:
    """The events in a file, from the classifier alone."""
    detector = Detector(encoder, classifier, None, classes, encoder.rate)
    return detect_blocks(detector, audio.read_blocks(location, encoder.rate))
