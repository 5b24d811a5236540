"""Finding short events in a series of chunks: score each candidate span as a whole, and keep the best."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewsound.detection import confidence
from fewsound.detection.chunks import HOP, Chunk, span_means
from fewsound.detection.confidence import Values
from fewsound.detection.envelopes import Span
from fewsound.detection.events import DEFAULT_THRESHOLD
from fewsound.detection.head import Profiles
from fewsound.detection.proposals import LONGEST, Proposer
from fewsound.detection.scorers import Scorer
from fewsound.encoders.procedural.frames import BLOCK, SILENCE
from fewsound.heads.frames import FIRST_CLASS

FLANK = 50  # frames on each side of a span that bear on it; an event is decided this long after its end
EDGE = 3  # frames of a flank that still belong to the span's own sound
HISTORY = -(-(LONGEST + 2 * FLANK) // HOP) + 1  # chunks, which hold the longest span and its flanks
FLANK_POWER, FLANK_CONTRAST = 0.1, 0.4  # shares of a span's means, above which a frame of its flanks holds sound
TOGETHER = 0.4  # the activity of two classes at which they do not compete, and their events may overlap
MOST_OVERLAP = 0.3  # of the shorter of two events, before they compete
MISMATCH = 0.3  # in competition, a confidence is divided by this power of the ratio of its length to the usual one
LEAST_CONFIDENCE = 0.05  # of an event that is reported at any threshold


class Found(NamedTuple):
    """An event in frames `first` to `last` of the stream. `column` counts among the profiles' classes."""

    first: int
    last: int
    column: int
    confidence: float


def embedded_shares(chunk: Chunk, spans: Sequence[Span]) -> Values:
    """The share of each span's flanks in which sound goes on at a comparable level."""
    edges, steps = np.array(spans), np.arange(EDGE, FLANK)
    flanks = np.hstack([edges[:, :1] - 1 - steps, edges[:, 1:] + steps])
    sounding = (flanks >= 0) & (flanks < len(chunk.foreground))
    for values, share, least in ((chunk.foreground, FLANK_POWER, SILENCE), (chunk.contrast, FLANK_CONTRAST, 0)):
        sounding &= values.take(flanks, mode="clip") > share * span_means(values, spans)[:, None] + least
    return sounding.mean(1)


class EventTracker:
    """Each span is decided once, when FLANK frames have followed it, in competition with those that overlap it."""

    def __init__(self, scorer: Scorer, profiles: Profiles) -> None:
        self._scorer, self._profiles, self._proposer = scorer, profiles, Proposer(profiles)
        self._usual_frames = profiles.log_frames.exp().numpy()
        self._chunks: deque[Chunk] = deque(maxlen=HISTORY)
        self._recent: list[Found] = []
        self._now = 0

    def push(self, chunk: Chunk) -> list[Found]:
        self._chunks.append(chunk)
        self._now += HOP
        activity = np.concatenate([chunk.activity for chunk in self._chunks])
        energy = np.concatenate([chunk.energy for chunk in self._chunks])
        due = len(activity) - FLANK
        candidates = self._proposer.spans(activity, energy, after=due - HOP)
        latest = max((last for _, last in candidates if last <= due), default=0)
        candidates = {span: count for span, count in candidates.items() if span[0] < latest}  # due, or a rival of one
        if not candidates:
            return []
        skipped = max(0, min(first for first, _ in candidates) - FLANK) // BLOCK * BLOCK
        window = Chunk.joined(list(self._chunks), skipped)
        spans = [(first - skipped, last - skipped) for first, last in candidates]
        chosen = self._choose(window, spans, np.array(list(candidates.values())))
        decided = sorted(event for event in chosen if event.last <= self._now - FLANK)
        self._recent = [event for event in self._recent if event.last > self._now - FLANK - LONGEST] + decided
        return decided

    def _confidences(self, window: Chunk, spans: Sequence[Span]) -> Values:
        """[spans, classes]"""
        profiles, frames = self._profiles, np.array([last - first for first, last in spans], float)
        odds = confidence.length_odds(frames, profiles)
        odds += confidence.embedded_odds(embedded_shares(window, spans), profiles)
        if window.silent.any():  # next to a dropout, even a noise floor stands out
            level = span_means(window.foreground, spans) + SILENCE
            odds += confidence.level_odds(10 * np.log10(level), profiles)
        odds = self._scorer.event_odds(window, spans, odds)
        return confidence.confidences(odds, span_means(window.activity[:, FIRST_CLASS:], spans) > TOGETHER)

    def _choose(self, window: Chunk, spans: Sequence[Span], sounding_frames: Values) -> list[Found]:
        """Greedy suppression of overlaps. Of two spans that are about as sure, the one of a more usual length wins."""
        offset, confidences = self._now - len(window.activity), self._confidences(window, spans)

        def conflict(one: Found, other: Found) -> bool:
            first, last = max(one.first, other.first), min(one.last, other.last)
            if last - first <= MOST_OVERLAP * min(one.last - one.first, other.last - other.first):
                return False
            if one.column == other.column:
                return True
            shared = window.activity[first - offset : last - offset, FIRST_CLASS:]
            return bool(min(shared[:, column].sum() for column in (one.column, other.column)) < TOGETHER * len(shared))

        rows, columns = np.nonzero(confidences > LEAST_CONFIDENCE)
        mismatch = np.abs(np.log(sounding_frames[rows] / self._usual_frames[columns]))
        order = np.argsort(-confidences[rows, columns] * np.exp(-MISMATCH * mismatch), kind="stable")
        # A doubtful fragment that is already decided must not hide the whole event, which ends later.
        sure, chosen = [event for event in self._recent if event.confidence >= DEFAULT_THRESHOLD], list[Found]()
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            event = Found(offset + spans[row][0], offset + spans[row][1], column, float(confidences[row, column]))
            earlier = sure if event.confidence >= DEFAULT_THRESHOLD else self._recent
            touching = [other for other in chosen + earlier if other.first < event.last and event.first < other.last]
            if not any(conflict(event, other) for other in touching):
                chosen.append(event)
        return chosen
