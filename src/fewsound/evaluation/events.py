"""Event-based scores of a detector: precision, recall, F1 and false alarms an hour.

A detection is a hit if it is paired with a reference event that has its label and overlaps it by at least `MIN_IOU`
(intersection over union). Pairs are one-to-one, and as many as possible, as in sed_eval's event-based metrics.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf, nan
from typing import Any, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csgraph

MIN_IOU = 0.3
POINT_COLLAR = 0.2  # seconds by which a reference event without a length may lie outside its detection
ROUNDING = 1e-9


class Labelled(Protocol):
    """A labelled stretch of a recording, in seconds."""

    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def label(self) -> Any: ...


class Detected(Labelled, Protocol):
    """An event that a detector reported."""

    @property
    def confidence(self) -> float: ...


def match_events(
    reference: Sequence[Labelled], detected: Sequence[Detected], min_iou: float = MIN_IOU
) -> dict[int, int]:
    """Pair the events of one recording, and return the index in `reference` of each hit, by its index in `detected`.

    Confident detections are served first, and the overlap breaks ties. The sets of detections that can all be paired
    form a matroid, so the hits above any threshold are as many as a new matching at that threshold would give.
    """
    overlaps = dict(_overlaps(reference, detected, min_iou))
    matches = {}
    for pairs in _competing(list(overlaps), len(detected), len(reference)):
        rows, row_of = np.unique([row for row, _ in pairs], return_inverse=True)
        columns, column_of = np.unique([column for _, column in pairs], return_inverse=True)
        ranks = np.unique([detected[row].confidence for row, _ in pairs], return_inverse=True)[1]
        weights = np.zeros((len(rows), len(columns)))
        weights[row_of, column_of] = 1 + ranks + np.array([overlaps[pair] for pair in pairs]) / (len(pairs) + 1)
        for row, column in zip(*linear_sum_assignment(weights, maximize=True), strict=True):
            if weights[row, column]:
                matches[int(rows[row])] = int(columns[column])
    return matches


def _overlaps(
    reference: Sequence[Labelled], detected: Sequence[Detected], min_iou: float
) -> Iterator[tuple[tuple[int, int], float]]:
    """Each (detection, reference event) that may be paired, with its overlap from 0 to 1."""
    order = sorted(range(len(reference)), key=lambda index: reference[index].start)
    starts = np.array([reference[index].start for index in order])
    for row, event in enumerate(detected):
        reach = (event.end - event.start) / min_iou + POINT_COLLAR  # an event that starts earlier would be too long
        first, last = starts.searchsorted([event.start - reach - ROUNDING, event.end + POINT_COLLAR + ROUNDING])
        for column in order[first:last]:
            truth = reference[column]
            if truth.label != event.label:
                continue
            shared = min(truth.end, event.end) - max(truth.start, event.start)
            if truth.start == truth.end:
                if shared >= -POINT_COLLAR - ROUNDING:
                    yield (row, column), 1 + shared / POINT_COLLAR
            elif (iou := shared / (max(truth.end, event.end) - min(truth.start, event.start))) >= min_iou - ROUNDING:
                yield (row, column), iou


def _competing(pairs: Sequence[tuple[int, int]], rows: int, columns: int) -> Iterable[list[tuple[int, int]]]:
    """The connected components of a bipartite graph, each as a list of its edges."""
    if not pairs:
        return []
    ends = np.array(pairs).T
    graph = coo_array((np.ones(len(pairs)), (ends[0], rows + ends[1])), shape=(rows + columns,) * 2)
    component_of, components = csgraph.connected_components(graph, directed=False)[1], defaultdict(list)
    for pair in pairs:
        components[component_of[pair[0]]].append(pair)
    return components.values()


@dataclass(frozen=True)
class EventScore:
    """Counts over `seconds` of sound. The ratios run from 0 to 1, and are NaN where there is nothing to divide by."""

    hits: int
    misses: int
    false_alarms: int
    seconds: float

    @property
    def precision(self) -> float:
        return _ratio(self.hits, self.hits + self.false_alarms)

    @property
    def recall(self) -> float:
        return _ratio(self.hits, self.hits + self.misses)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.hits, 2 * self.hits + self.misses + self.false_alarms)

    @property
    def false_alarms_per_hour(self) -> float:
        return _ratio(3600 * self.false_alarms, self.seconds)


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else nan


@dataclass(frozen=True)
class Comparison:
    """The reference and detected events of one recording, and the result of `match_events` on them."""

    reference: Sequence[Labelled]
    detected: Sequence[Detected]
    seconds: float
    matches: dict[int, int]

    def misses(self, threshold: float = -inf) -> list[Labelled]:
        found = {column for row, column in self.matches.items() if self.detected[row].confidence >= threshold}
        return [event for column, event in enumerate(self.reference) if column not in found]

    def false_alarms(self, threshold: float = -inf) -> list[Detected]:
        return [e for row, e in enumerate(self.detected) if e.confidence >= threshold and row not in self.matches]


@dataclass
class EventScorer:
    """Collects recordings, and scores them together.

    Example:
        scorer = EventScorer()
        scorer.add(annotated_events, model.detect(path), seconds=60)
        scorer.score().f1, scorer.score(threshold=0.8, label="alarm").recall
    """

    min_iou: float = MIN_IOU
    comparisons: list[Comparison] = field(default_factory=list)

    def add(self, reference: Iterable[Labelled], detected: Iterable[Detected], seconds: float) -> Comparison:
        """Add one recording, of which `seconds` were annotated and searched."""
        truth, found = list(reference), list(detected)
        self.comparisons.append(Comparison(truth, found, seconds, match_events(truth, found, self.min_iou)))
        return self.comparisons[-1]

    def score(self, threshold: float = -inf, label: Any = None) -> EventScore:
        """Count the detections whose confidence is at least `threshold`, for one label or for all."""
        marked = hits = reported = 0
        for comparison in self.comparisons:
            marked += sum(label is None or event.label == label for event in comparison.reference)
            for row, event in enumerate(comparison.detected):
                if event.confidence >= threshold and (label is None or event.label == label):
                    reported += 1
                    hits += row in comparison.matches
        return EventScore(hits, marked - hits, reported - hits, sum(each.seconds for each in self.comparisons))

    def by_class(self, threshold: float = -inf) -> dict[Any, EventScore]:
        """The score of each label that was annotated or detected, in sorted order."""
        labels = {event.label for each in self.comparisons for event in (*each.reference, *each.detected)}
        return {label: self.score(threshold, label) for label in sorted(labels)}

    def by_threshold(self, thresholds: Iterable[float]) -> dict[float, EventScore]:
        """The score over all labels at each threshold."""
        return {threshold: self.score(threshold) for threshold in thresholds}
