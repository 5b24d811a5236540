"""Timed events in a recording of any length.

The recording is read a minute at a time. What stands out from that minute's background is cut into pieces as long as
the training clips, and a piece that is like a class is an event. A sound too steady to stand out is an event only
if it is also about as loud as its class was.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from fewsound import audio
from fewsound.detection import activity
from fewsound.encoders.base import Encoder
from fewsound.heads.classifier import ClassifierHead
from fewsound.threads import clip_threads

BACKGROUND = "background"  # a class of this name gives no events
RATE = int(activity.FBANK.sample_frequency)
FRAME = activity.FBANK.shift
FRAMES_A_SECOND = RATE / FRAME
BLOCK_SECONDS = 60
EDGE = 4  # frames over which a sound is smeared
AHEAD = 3  # blocks in memory
FAMILIAR_ENOUGH = 0.5  # for a piece that stands out: a background makes it less familiar than clean clips are
LEEWAY = 0.35  # a piece that falls short by less than this may prolong an event
STEADY_DB = (6, 18)  # how much quieter than its class a steady piece may be: if barely familiar, and if very
STEADY_SECONDS, LONG_SECONDS = 1, 10
SAME_LEVEL_DB = 10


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


class Candidate(NamedTuple):
    """A piece that is like a class. One that is not `firm` can only prolong an event, at about its level."""

    event: Event
    firm: bool
    level_db: float


class Detector:
    def __init__(self, encoder: Encoder, head: ClassifierHead, classes: Sequence[Any]) -> None:
        self.encoder, self.head, self.classes = encoder, head, classes
        self.usual = self.head.usual
        span = float(self.usual.span_seconds.quantile(0.75))
        self.window = round(np.clip(1.5 * span, 2, 6) * FRAMES_A_SECOND)
        self.gap = round(np.clip(0.3 * span, 0.05, 1.2) * FRAMES_A_SECOND)
        self.steady = self.usual.loud_seconds >= STEADY_SECONDS

    def pieces(self, samples: audio.Samples, opening: bool, closing: bool) -> tuple[list[Piece], int]:
        """What to classify in a block, and the frame up to which that is settled."""
        contrasts, levels = activity.contrast(samples)
        total, spans = -(-len(samples) // FRAME), []
        for first, last in activity.active_spans(contrasts, self.gap):
            long = last - first >= LONG_SECONDS * FRAMES_A_SECOND or not (first or opening)
            spans += self._beyond_its_own_background(samples, first, last) if long else [(first, last)]
        settled = total if closing else total - self.gap - EDGE
        if not closing and (cut := [first for first, last in spans if total // 2 < first < last >= settled]):
            settled = min(settled, cut[0] - EDGE)  # the next block hears that one whole
        quietest = float(self.usual.level_db.where(self.steady, torch.inf).min()) - STEADY_DB[1]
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

    def _beyond_its_own_background(self, samples: audio.Samples, first: int, last: int) -> list[tuple[int, int]]:
        """A long span may be only a louder background. Its edges stay, as spans of no length."""
        inner = activity.active_spans(
            activity.contrast(samples[first * FRAME : last * FRAME])[0][: last - first], self.gap
        )
        return [(first, first), *((first + a, first + b) for a, b in inner), (last, last)]

    def classify(self, samples: audio.Samples, offset: int, piece: Piece) -> Candidate | None:
        embedding = self.encoder.embed(samples[max(0, piece.first - 1) * FRAME : (piece.last + 1) * FRAME], RATE)[None]
        confidence, best = self.head(embedding)[0].softmax(0).max(0)
        threshold = min(float(self.head.threshold), math.inf if piece.steady else FAMILIAR_ENOUGH)
        margin = float(self.head.in_distribution_score(embedding)) - threshold
        level = float(embedding.statistics.level_db)
        if margin < -LEEWAY or (piece.steady and not self.steady[best]):
            return None
        allowed = np.interp(margin, [0, LEEWAY], STEADY_DB) if piece.steady else math.inf
        start, end = ((offset + min(frame * FRAME, len(samples))) / RATE for frame in piece[:2])
        event = Event(start, end, self.classes[int(best)], float(confidence))
        return Candidate(event, margin >= 0 and float(self.usual.level_db[best]) - level < allowed, level)

    def candidates(self, blocks: Iterable[audio.Samples]) -> Iterator[Candidate]:
        with clip_threads() as pool:
            waiting: deque[list[Future[Candidate | None]]] = deque()
            for samples, offset, pieces in self._blocks(blocks):
                waiting.append([pool.submit(self.classify, samples, offset, piece) for piece in pieces])
                if len(waiting) >= AHEAD:
                    yield from filter(None, (future.result() for future in waiting.popleft()))
            yield from filter(None, (future.result() for futures in waiting for future in futures))

    def _blocks(self, blocks: Iterable[audio.Samples]) -> Iterator[tuple[audio.Samples, int, list[Piece]]]:
        """Half a block is kept back, so that the last is long enough to show its background."""
        size, offset, held = BLOCK_SECONDS * RATE, 0, np.empty(0, np.float32)
        for block in blocks:
            held = np.concatenate([held, block])
            while len(held) >= 1.5 * size:
                pieces, settled = self.pieces(held[:size], not offset, closing=False)
                yield held[:size], offset, pieces
                offset, held = offset + settled * FRAME, held[settled * FRAME :]
        yield held, offset, self.pieces(held, not offset, closing=True)[0]


def joined(candidates: Iterable[Candidate], gap: float) -> Iterator[Event]:
    """Neighbours of one class become one event, whose confidence is their mean over time."""
    current: Event | None = None
    before: Candidate | None = None
    sure = False
    for candidate in candidates:
        event, firm, level = candidate
        alike = before is not None and ((firm and before.firm) or abs(level - before.level_db) < SAME_LEVEL_DB)
        before = candidate
        if current and alike and event.label == current.label and event.start - current.end < gap:
            share = (event.end - event.start) / (event.end - current.start)
            confidence = current.confidence + share * (event.confidence - current.confidence)
            current, sure = replace(current, end=event.end, confidence=confidence), sure or firm
        else:
            if current and sure:
                yield current
            current, sure = event, firm
    if current and sure:
        yield current


def detect(encoder: Encoder, head: ClassifierHead, classes: Sequence[Any], location: str) -> Iterator[Event]:
    detector = Detector(encoder, head, classes)
    events = joined(detector.candidates(audio.read_blocks(location, RATE)), detector.gap / FRAMES_A_SECOND)
    return (event for event in events if str(event.label).lower() != BACKGROUND)
