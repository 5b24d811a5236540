"""Finding short events in a series of chunks: propose spans, score each as a whole, and keep the best."""

from collections import deque
from typing import NamedTuple

import numpy as np

from fewsound.detection import confidence
from fewsound.detection.chunks import HOP, Chunk
from fewsound.detection.confidence import Values
from fewsound.detection.examples import Span, running_max, runs
from fewsound.detection.head import Profiles
from fewsound.detection.scorers import Scorer
from fewsound.encoders.procedural.frames import SILENCE
from fewsound.heads.frames import ANY, FIRST_CLASS, ONSET

FLANK = 50  # frames on each side of a span that bear on it; an event is decided this long after its end
LONGEST = 500  # frames in a span
HISTORY = 8  # chunks, which hold the longest span and its flanks
STAY, START, NEW_ONSET = 0.35, 0.5, 0.3  # probabilities at which activity continues, begins, and is cut
TOGETHER, BOTH_HEARD = 0.6, 0.4  # of two classes: at which they do not compete, and at which their events may overlap
MOST_PIECES = 12  # that are tried as ends of a span, for each start
LEAST_CONFIDENCE = 0.02


class Found(NamedTuple):
    """An event in frames `first` to `last` of the stream. `index` counts among the profiles' classes."""

    first: int
    last: int
    index: int
    confidence: float


class Proposal(NamedTuple):
    pause: int  # the longest within it
    active: int  # frames


def pieces(activity: Values, shortest: float) -> list[Span]:
    """Runs of activity, cut where a new event starts, unless that leaves fewer than `shortest` frames."""
    result: list[Span] = []
    onsets = np.flatnonzero(activity[:, ONSET] >= running_max(activity[:, ONSET], round(shortest)).clip(min=NEW_ONSET))
    for first, last in runs(activity[:, ANY] > STAY):
        if activity[first:last, ANY].max() > START:
            cuts = [first]
            for cut in onsets[(first < onsets) & (onsets < last)].tolist():
                if min(cut - cuts[-1], last - cut) >= shortest:
                    cuts.append(cut)
            result += zip(cuts, [*cuts[1:], last], strict=True)
    return result


def proposals(activity: Values, profiles: Profiles) -> dict[Span, Proposal]:
    """Pieces, series of pieces with short pauses, and the runs of each single class, which may overlap others."""
    usual, pauses = profiles.log_frames.exp().numpy(), profiles.pause.numpy()
    longest = min(LONGEST, float((profiles.log_frames + 3 * profiles.log_spread).max().exp()))
    parts, found = pieces(activity, max(2, 0.4 * usual.min())), {}
    for number, (first, end) in enumerate(parts):
        series = {(first, end): Proposal(0, end - first)}
        for start, last in parts[number + 1 :]:
            pause, active = series[first, end]
            if start - end > pauses.max() or last - first > longest:
                break
            series[first, last], end = Proposal(max(pause, start - end), active + last - start), last
        found |= dict(list(series.items())[:: -1 - len(series) // MOST_PIECES])
    for index in np.flatnonzero(activity[:, FIRST_CLASS:].max(0) > START):
        for first, last in runs(activity[:, FIRST_CLASS + index] > START, int(pauses[index])):
            if 0.4 * usual[index] < last - first < longest:
                found.setdefault((first, last), Proposal(0, last - first))
    return {span: proposal for span, proposal in found.items() if span[1] - span[0] <= LONGEST}


def embedded_share(chunk: Chunk, span: Span) -> float:
    """The share of a span's flanks in which sound goes on at a comparable level."""
    first, last = span
    near = np.r_[max(0, first - FLANK) : max(0, first - 3), last + 3 : min(last + FLANK, len(chunk.foreground))]
    loud = chunk.foreground[near] > 0.1 * chunk.foreground[first:last].mean() + SILENCE
    return float((loud & (chunk.contrast[near] > 0.4 * chunk.contrast[first:last].mean())).sum() / (2 * (FLANK - 3)))


class EventTracker:
    """Each span is decided once, when FLANK frames have followed it, in competition with those that overlap it."""

    def __init__(self, scorer: Scorer, profiles: Profiles) -> None:
        self._scorer, self._profiles = scorer, profiles
        self._chunks: deque[Chunk] = deque(maxlen=HISTORY)
        self._recent: list[Found] = []
        self._now = 0

    @property
    def settled(self) -> int:
        """No event that is still to come starts before this frame."""
        return self._now - FLANK - LONGEST

    def push(self, chunk: Chunk) -> list[Found]:
        self._chunks.append(chunk)
        self._now += HOP
        activity = np.concatenate([chunk.activity for chunk in self._chunks])
        due = len(activity) - FLANK
        spans = {span: it for span, it in proposals(activity, self._profiles).items() if span[1] > due - HOP}
        if not any(last <= due for _, last in spans):
            return []
        skipped = max(0, min(first for first, _ in spans) - FLANK) // HOP
        window = Chunk.joined(list(self._chunks)[skipped:])
        spans = {(first - skipped * HOP, last - skipped * HOP): it for (first, last), it in spans.items()}
        chosen = self._choose(window, spans, self._confidences(window, spans))
        decided = sorted(event for event in chosen if event.last <= self._now - FLANK)
        self._recent = [event for event in self._recent if event.last > self.settled] + decided
        return decided

    def _confidences(self, window: Chunk, spans: dict[Span, Proposal]) -> Values:
        """[spans, classes]"""
        profiles, frames = self._profiles, np.array([last - first for first, last in spans], float)
        activity = np.stack([window.activity[slice(*span)].mean(0) for span in spans])
        embedded = np.array([embedded_share(window, span) for span in spans])
        odds = self._scorer.event_odds(window, list(spans)) + confidence.length_odds(frames, profiles)
        odds += confidence.context_odds(frames, embedded, activity[:, ANY])[:, None]
        odds -= 3 * (np.array([it.pause for it in spans.values()])[:, None] > profiles.pause.numpy())
        if window.silent.any():  # next to a dropout, even a noise floor stands out
            level = np.array([window.foreground[slice(*span)].mean() for span in spans]) + SILENCE
            odds += confidence.level_odds(10 * np.log10(level), profiles)
        return confidence.confidences(odds, activity[:, FIRST_CLASS:][:, : odds.shape[1]] > TOGETHER)

    def _choose(self, window: Chunk, spans: dict[Span, Proposal], confidences: Values) -> list[Found]:
        """Greedy suppression of overlaps. Of two spans that are about as sure, the one with more sound wins."""
        offset, edges = self._now - len(window.activity), list(spans)

        def conflict(one: Found, other: Found) -> bool:
            first, last = max(one.first, other.first), min(one.last, other.last)
            if last - first <= 0.3 * min(one.last - one.first, other.last - other.first):
                return False
            both = window.activity[first - offset : last - offset, FIRST_CLASS:][:, [one.index, other.index]]
            return one.index == other.index or bool(both.mean(0).min() < BOTH_HEARD)

        rows, indices = np.nonzero(confidences > LEAST_CONFIDENCE)
        values = confidences[rows, indices] * np.sqrt([it.active for it in spans.values()])[rows]
        order, chosen = np.argsort(-values, kind="stable"), list[Found]()
        for row, index in zip(rows[order].tolist(), indices[order].tolist(), strict=True):
            event = Found(offset + edges[row][0], offset + edges[row][1], index, float(confidences[row, index]))
            if not any(conflict(event, other) for other in (*chosen, *self._recent)):
                chosen.append(event)
        return chosen
