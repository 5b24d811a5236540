"""Naming detected sounds by the clip classifier, for classes that differ only where the detector does not hear."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewsound import audio
from fewsound.detection.detector import Detector
from fewsound.detection.events import Continuation, Event, is_background

KEPT_SECONDS = 40  # longer than any event waits to be reported
PIECE_SECONDS = 1.5  # a longer event is named in pieces of about this length


class NamingDetector:
    """Finds sounds with a `detector` that knows all classes as one, and lets `name` give a label and its probability.

    An event's confidence is the lower of the detector's and that probability.
    """

    def __init__(self, detector: Detector, rate: float, name: Callable[[audio.Samples], tuple[Any, float]]) -> None:
        self._detector, self._rate, self._name = detector, rate, name
        self._blocks: deque[audio.Samples] = deque()
        self._first = self._end = 0  # the samples of the stream that `_blocks` hold
        self._last: Event | None = None

    def push(self, samples: ArrayLike) -> list[Event]:
        found = self._detector.push(samples)
        self._blocks.append(audio.as_mono(samples).copy())
        self._end += len(self._blocks[-1])
        events = self._named(found)
        while self._end - self._first - len(self._blocks[0]) > KEPT_SECONDS * self._rate:
            self._first += len(self._blocks.popleft())
        return events

    def finish(self) -> list[Event]:
        return self._named(self._detector.finish())

    def _named(self, found: list[Event]) -> list[Event]:
        if not found:
            return []
        sound, events = np.concatenate(self._blocks), list[Event]()
        for event in found:
            for number, (start, end) in enumerate(_pieces(event)):
                first, last = (max(0, round(time * self._rate) - self._first) for time in (start, end))
                label, probability = self._name(sound[first:last])
                piece = Event(start, end, label, round(min(event.confidence, probability), 4))
                if piece.confidence >= self._detector.threshold and not is_background(label):
                    events.append(self._continued(piece) if number or isinstance(event, Continuation) else piece)
                    self._last = piece
        return events

    def _continued(self, piece: Event) -> Event:
        same = self._last and (self._last.label, self._last.end) == (piece.label, piece.start)
        return Continuation(piece.start, piece.end, piece.label, piece.confidence) if same else piece


def _pieces(event: Event) -> Iterable[tuple[float, float]]:
    count = max(1, round((event.end - event.start) / PIECE_SECONDS))
    return pairwise([event.start, *np.linspace(event.start, event.end, count + 1)[1:-1].round(3).tolist(), event.end])
