"""Timed events in a recording of any length.

The recording is read a minute at a time. What stands out from that minute's background is cut into pieces as long as
the training clips, and a piece that is like a class is an event. A sound too steady to stand out is an event only
if it is also about as loud as its class was.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from fewsound import audio
from fewsound.classifier import activity
from fewsound.classifier.answers import require_cnn
from fewsound.classifier.threads import clip_threads
from fewsound.models.embedding import Measures
from fewsound.models.settings import CNN_RATE
from fewsound.models.store import Model

BACKGROUND = "background"  # a class of this name gives no events
FRAME = activity.FBANK.shift
FRAMES_A_SECOND = CNN_RATE / FRAME
BLOCK_SECONDS = 60
AHEAD = 3  # blocks in memory
FAMILIAR_ENOUGH = 0.5  # for a piece that stands out: a background makes it less familiar than clean clips are
LEEWAY = 0.35  # a piece that falls short by less than this may prolong an event
STEADY_DB, STEADY_SECONDS = 6, 1.0


@dataclass(frozen=True)
class Event:
    start: float
    end: float
    label: Any
    confidence: float


class Piece(NamedTuple):
    """Frames of a block. A steady piece does not stand out from the block's background."""

    first: int
    last: int
    steady: bool


class Sighting(NamedTuple):
    """A piece that is like a class. One that is not `firm` can only prolong an event."""

    event: Event
    firm: bool


class Detector:
    def __init__(self, model: Model) -> None:
        self.cnn, self.classes = require_cnn(model, "detection"), model.classes
        self.usual = Measures.of(self.cnn.head.means[0].float())
        span = float(self.usual.span_seconds.quantile(0.75))
        self.window = round(np.clip(1.5 * span, 2, 6) * FRAMES_A_SECOND)
        self.gap = round(np.clip(0.3 * span, 0.05, 1.2) * FRAMES_A_SECOND)
        self.steady = self.usual.loud_seconds >= STEADY_SECONDS

    def pieces(self, samples: audio.Samples, last: bool) -> tuple[list[Piece], int]:
        """What to classify, and the frame up to which that is settled."""
        contrasts, levels = activity.contrast(samples)
        total, spans = -(-len(samples) // FRAME), activity.active_spans(contrasts, self.gap)
        settled = total if last else total - self.gap - 4
        if not last and spans and spans[-1][1] >= settled and spans[-1][0] > total // 2:
            settled = spans.pop()[0] - 2  # the next block hears this one whole
        quietest = float(self.usual.level_db.where(self.steady, torch.inf).min()) - STEADY_DB
        pieces = []
        for number, (first, end) in enumerate(pairwise([0, *(edge for span in spans for edge in span), settled])):
            steady, end = number % 2 == 0, min(end, settled)
            if end - first >= (STEADY_SECONDS * FRAMES_A_SECOND if steady else 1):
                cuts = np.linspace(first, end, max(1, round((end - first) / self.window)) + 1).round().astype(int)
                pieces += [
                    Piece(a, b, steady)
                    for a, b in pairwise(cuts.tolist())
                    if not steady or levels[a:b].max() > quietest
                ]
        return pieces, settled

    def classify(self, samples: audio.Samples, offset: int, piece: Piece) -> Sighting | None:
        embedding = self.cnn.embedder.embed(samples[max(0, piece.first - 1) * FRAME : (piece.last + 1) * FRAME])[None]
        confidence, best = self.cnn.head(embedding)[0].softmax(0).max(0)
        threshold = min(float(self.cnn.head.threshold), math.inf if piece.steady else FAMILIAR_ENOUGH)
        margin = float(self.cnn.head.familiarity(embedding)) - threshold
        loud = Measures.of(embedding).level_db > self.usual.level_db[best] - STEADY_DB
        if margin < -LEEWAY or (piece.steady and not (self.steady[best] and loud)):
            return None
        start, end = ((offset + min(frame * FRAME, len(samples))) / CNN_RATE for frame in piece[:2])
        event = Event(start, end, self.classes[int(best)], float(confidence))
        return Sighting(event, margin >= 0)

    def sightings(self, blocks: Iterable[audio.Samples]) -> Iterator[Sighting]:
        with clip_threads() as pool:
            waiting: deque[list[Future[Sighting | None]]] = deque()
            for samples, offset, pieces in self._blocks(blocks):
                waiting.append([pool.submit(self.classify, samples, offset, piece) for piece in pieces])
                if len(waiting) >= AHEAD:
                    yield from filter(None, (future.result() for future in waiting.popleft()))
            yield from filter(None, (future.result() for futures in waiting for future in futures))

    def _blocks(self, blocks: Iterable[audio.Samples]) -> Iterator[tuple[audio.Samples, int, list[Piece]]]:
        """Half a block is kept back, so that the last is long enough to show its background."""
        size, offset, held = BLOCK_SECONDS * CNN_RATE, 0, np.empty(0, np.float32)
        for block in blocks:
            held = np.concatenate([held, block])
            while len(held) >= 1.5 * size:
                pieces, settled = self.pieces(held[:size], last=False)
                yield held[:size], offset, pieces
                offset, held = offset + settled * FRAME, held[settled * FRAME :]
        yield held, offset, self.pieces(held, last=True)[0]


def joined(sightings: Iterable[Sighting], gap: float) -> Iterator[Event]:
    """Neighbours of one class become one event, whose confidence is their mean over time."""
    current, sure = None, False
    for event, firm in sightings:
        if current and event.label == current.label and event.start - current.end < gap:
            share = (event.end - event.start) / (event.end - current.start)
            confidence = current.confidence + share * (event.confidence - current.confidence)
            current, sure = replace(current, end=event.end, confidence=confidence), sure or firm
        else:
            if current and sure:
                yield current
            current, sure = event, firm
    if current and sure:
        yield current


def detect(model: Model, location: str) -> Iterator[Event]:
    detector = Detector(model)
    events = joined(detector.sightings(audio.read_blocks(location, CNN_RATE)), detector.gap / FRAMES_A_SECOND)
    return (event for event in events if str(event.label).lower() != BACKGROUND)
