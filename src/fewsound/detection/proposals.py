"""Candidate spans for short events, from the frame head's activity and from energy alone."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from fewsound.detection.confidence import Values
from fewsound.detection.envelopes import Span, running_max, runs
from fewsound.detection.examples import RANGE_DB
from fewsound.detection.head import Profiles
from fewsound.heads.frames import ANY, FIRST_CLASS, ONSET

LONGEST = 500  # frames in a span
STAY, START, NEW_ONSET = 0.35, 0.5, 0.3  # probabilities at which activity continues, begins, and is cut
SHORTEST_SHARE = 0.4  # of a class's usual length, below which no piece is cut off
MOST_ENDS = 12  # that are tried for each start
FLOOR_QUANTILE, OVER_FLOOR = 0.3, 3  # a loud frame has this many times the energy of that quantile of recent frames
NEAR = 50  # frames on either side, whose peak a loud frame is within RANGE_DB of
LOUD_PAUSES = (5, 30)  # frames across which loud frames are joined


def pieces(activity: Values, shortest: float, after: float = 0) -> list[Span]:
    """Runs of activity that end after a frame, cut at each new event that leaves `shortest` frames on both sides."""
    result: list[Span] = []
    onset = activity[:, ONSET]
    onsets = np.flatnonzero(onset >= np.maximum(running_max(onset, round(shortest)), NEW_ONSET)).tolist()
    for first, last in runs(activity[:, ANY] > STAY):
        if last > after and activity[first:last, ANY].max() > START:
            cuts = [first]
            for cut in onsets[bisect_left(onsets, first) : bisect_left(onsets, last)]:
                if cuts[-1] + shortest <= cut <= last - shortest:
                    cuts.append(cut)
            result += zip(cuts, [*cuts[1:], last], strict=True)
    return result


def loud_runs(energy: Values) -> Iterator[tuple[Span, int]]:
    """Stretches that stand out by their energy, each with its number of loud frames.

    The frame head has heard few examples, and can miss a new take of a class whose takes differ much.
    """
    smooth, rank = np.convolve(energy, np.full(3, 1 / 3), "same"), int(FLOOR_QUANTILE * len(energy))
    loud = smooth > OVER_FLOOR * np.partition(smooth, rank)[rank]
    if loud.any():
        loud &= smooth > running_max(smooth, NEAR) * 10 ** (-RANGE_DB / 10)
        counts = [0, *loud.cumsum().tolist()]
        for pause in LOUD_PAUSES:
            yield from (((first, last), counts[last] - counts[first]) for first, last in runs(loud, pause))


class Proposer:
    """Proposes spans whose lengths and pauses suit the examples of some classes."""

    def __init__(self, profiles: Profiles) -> None:
        self._usual, self._pauses = profiles.log_frames.exp().tolist(), profiles.pause.int().tolist()
        reach = 3 * profiles.log_spread
        self._longest = min(LONGEST, float((profiles.log_frames + reach).max().exp()))
        self._loud_lengths = (
            max(2, 0.7 * float((profiles.log_frames - reach).min().exp())),
            min(LONGEST, 1.5 * self._longest),
        )
        self.shortest = max(2, SHORTEST_SHARE * min(self._usual))

    def spans(self, activity: Values, energy: Values, after: int) -> dict[Span, int]:
        """The candidates that end after the frame `after`, each with the number of its frames that hold sound."""
        shortest, longest = self._loud_lengths
        found = {span: count for span, count in loud_runs(energy) if shortest <= span[1] - span[0] <= longest}
        recent = activity[max(0, after) :].max(0)
        for index in np.flatnonzero(recent[FIRST_CLASS:] > START).tolist():  # these may overlap other classes' spans
            for first, last in runs(activity[:, FIRST_CLASS + index] > START, self._pauses[index]):
                if SHORTEST_SHARE * self._usual[index] < last - first < self._longest:
                    found[first, last] = last - first
        if recent[ANY] > STAY:
            found.update(self._series(pieces(activity, self.shortest, after - self._longest)))
        return {span: count for span, count in found.items() if span[1] > after and span[1] - span[0] <= LONGEST}

    def _series(self, parts: list[Span]) -> Iterator[tuple[Span, int]]:
        """Each piece, alone and with those that follow it after short pauses."""
        pause = max(self._pauses)
        for number, (first, end) in enumerate(parts):
            series = [((first, end), end - first)]
            for start, last in parts[number + 1 :]:
                if start - end > pause or last - first > self._longest:
                    break
                series.append(((first, last), series[-1][1] + last - start))
                end = last
            yield from series[:: -1 - len(series) // MOST_ENDS]
