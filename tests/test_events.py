"""Event matching and event-based scores."""

import math
import random
from collections import namedtuple

import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

from fewsound.evaluation.events import EventScorer, match_events

Event = namedtuple("Event", "start end label confidence", defaults=["a", 1.0])


def random_events(rng, count):
    starts = [rng.uniform(0, 6) for _ in range(count)]
    return [Event(s, s + rng.uniform(0.1, 2), rng.choice("ab"), rng.randrange(1, 6) / 5) for s in starts]


def iou(one, other):
    shared = min(one.end, other.end) - max(one.start, other.start)
    return (one.label == other.label) * shared / (max(one.end, other.end) - min(one.start, other.start))


def test_counts_and_ratios():
    reference = [Event(0, 1), Event(2, 3), Event(4, 5, "b")]
    detected = [Event(0, 0.3, "a", 0.4), Event(2, 2.29, "a", 0.9), Event(4, 5, "a", 0.2), Event(4, 5, "b", 0.9)]
    scorer = EventScorer()
    comparison = scorer.add(reference, detected, 1800)
    score = scorer.score()
    assert (score.hits, score.misses, score.false_alarms, score.false_alarms_per_hour) == (2, 1, 2, 4)
    assert (score.precision, score.recall, score.f1) == pytest.approx((1 / 2, 2 / 3, 4 / 7))
    assert {label: score.hits for label, score in scorer.by_class(0.5).items()} == {"a": 0, "b": 1}
    assert (comparison.misses(0.5), comparison.false_alarms(0.5)) == (reference[:2], [detected[1]])
    assert math.isnan(scorer.score(1).precision) and scorer.score(1).f1 == 0


def test_a_confident_detection_leaves_an_event_to_another_that_has_no_choice():
    assert match_events([Event(0, 1), Event(1, 2)], [Event(0.1, 1.7, "a", 0.9), Event(0, 1, "a", 0.5)]) == {0: 1, 1: 0}


def test_a_point_is_matched_by_a_detection_around_it():
    points = [Event(1, 1), Event(4.9, 4.9), Event(9, 9)]
    assert match_events(points, [Event(0, 2), Event(5, 5.01), Event(8, 8.7)]) == {0: 0, 1: 1}


def test_one_matching_is_the_largest_at_every_threshold():
    rng = random.Random(0)
    for _ in range(100):
        reference, detected = random_events(rng, rng.randrange(1, 12)), random_events(rng, rng.randrange(12))
        scorer = EventScorer()
        matches = scorer.add(reference, detected, 8).matches
        assert len(set(matches.values())) == len(matches)
        assert all(iou(detected[row], reference[column]) >= 0.3 for row, column in matches.items())
        for threshold, score in scorer.by_threshold([0, 0.4, 0.8, 1]).items():
            allowed = [[e.confidence >= threshold and iou(e, truth) >= 0.3 for truth in reference] for e in detected]
            graph = csr_array(np.array(allowed, bool).reshape(len(detected), len(reference)))
            assert score.hits == (csgraph.maximum_bipartite_matching(graph) >= 0).sum()
