"""Fitting and calibrating the novelty head on normal sound alone.

Each fold of the examples is scored by a head that was fitted on the others. Examples that score far above the rest
are odd: they are left out, since a fault among them would teach the head that this fault is normal. The held-out
scores of the rest give the mean and the spread, which is widened so that THRESHOLD is Student's prediction limit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewsound.encoders.embedding import Block, Embedding
from fewsound.heads.novelty import LOGISTIC_SLOPE, ClassMatch, NoveltyHead
from fewsound.heads.novelty_parts import fit_distance

THRESHOLD = 0.975
FINE_SHARE = 0.75
FEWEST = 3  # examples
SMALLEST_SPREAD = 0.05  # of the log distance

FEWEST_TO_SCREEN = 6  # examples, for finding odd ones and for trusting their level
MOST_ODD = 1 / 8
ODD_CHANCE = 0.2  # that one of a set of normal examples passes the test of significance alone
ODD_RATIO, ODD_DB = 1.5, 8.0  # it must also be this many times as distant as the rest, or this far off in level
# In units of the examples' distance from their mean: how distant an odd example is at least, and the lowest
# threshold once one has been left out. Rare states of normal running stand out too, but seldom by this much.
ODD_RADII, THRESHOLD_RADII = 1.6, 1.45

STEADY_DB = 3.5  # the level is used if held-out examples are this close to the others, as a root mean square
LEVEL_FLOOR_DB = 1.0  # added in quadrature to that spread


class OneClassFit(NamedTuple):
    """A head, with the held-out novelty of each example, and whether the example was left out as odd."""

    head: NoveltyHead
    held_out: Tensor
    odd: Tensor


def fit_one_class(examples: Embedding, folds: Tensor, blocks: Sequence[Block], screen: bool = True) -> OneClassFit:
    """Fit on at least FEWEST embeddings [examples]. Outside any one of their `folds`, two must remain.

    Without `screen`, no example is left out as odd.
    """
    levels, kept = examples.statistics.level_db, torch.ones(len(examples), dtype=torch.bool)
    scores = _held_out_scores(examples.values, folds, kept, blocks)
    distant = _outliers(scores, math.log(ODD_RATIO))
    distant &= scores > _log_radius(examples.values, blocks) + math.log(ODD_RADII)
    off_level = _outliers((levels - levels.median()).abs(), ODD_DB)
    off_level &= _level_spread(levels, folds, ~(distant | off_level)) <= STEADY_DB
    odd = distant | off_level
    if screen and odd.any() and all((~odd & (folds != fold)).sum() >= 2 for fold in folds.unique()):
        # An odd example shrinks the scale in all folds but its own, so the rest of that fold can seem odd too.
        scores = _held_out_scores(examples.values, folds, ~odd, blocks)
        kept = ~(off_level | (distant & _outliers(scores, math.log(ODD_RATIO))))
        if not torch.equal(kept, ~odd):
            scores = _held_out_scores(examples.values, folds, kept, blocks)

    head, (spread, mean) = _uncalibrated(examples.values[kept], blocks), torch.std_mean(scores[kept])
    limit = mean + _prediction_limit(int(kept.sum()), THRESHOLD) * spread.clamp_min(SMALLEST_SPREAD)
    if not kept.all():
        limit = limit.clamp_min(_log_radius(examples.values[kept], blocks) + math.log(THRESHOLD_RADII))
    head.score_mean, head.score_spread = mean, (limit - mean) * LOGISTIC_SLOPE / math.log(THRESHOLD / (1 - THRESHOLD))
    head.threshold, head.knows_silence = torch.tensor(THRESHOLD), (examples.statistics.peak[kept] == 0).any().float()
    if len(examples) >= FEWEST_TO_SCREEN and (level := _level_spread(levels, folds, kept)) <= STEADY_DB:
        head.level_db, head.level_precision = levels[kept].mean(), torch.tensor(1 / math.hypot(level, LEVEL_FLOOR_DB))
    return OneClassFit(head, head.calibrated(scores, levels).sigmoid(), ~kept)


def _uncalibrated(values: Tensor, blocks: Sequence[Block]) -> NoveltyHead:
    distance = fit_distance(values[:, None], torch.zeros(len(values), dtype=torch.long), blocks, FINE_SHARE)
    return NoveltyHead(distance, ClassMatch(values.shape[1], 1, 1))


def _log_radius(values: Tensor, blocks: Sequence[Block]) -> float:
    """The log of the examples' root mean square distance from their mean, with no direction left out."""
    distance = _uncalibrated(values, blocks).distance
    distance.directions = distance.directions[:0]
    return float((2 * distance(values)).exp().mean().log() / 2)


def _held_out_scores(values: Tensor, folds: Tensor, kept: Tensor, blocks: Sequence[Block]) -> Tensor:
    """The raw score of each example, from the kept examples of the other folds."""
    scores = torch.empty(len(values))
    for fold in folds.unique():
        scores[folds == fold] = _uncalibrated(values[kept & (folds != fold)], blocks).raw_scores(values[folds == fold])
    return scores


def _level_spread(levels: Tensor, folds: Tensor, kept: Tensor) -> float:
    """The root mean square difference of the kept levels from the mean of the other folds; NaN without another."""
    others = (folds[:, None] != folds) & kept
    return float((levels - (others * levels).sum(1) / others.sum(1))[kept].square().mean().sqrt())


def _outliers(values: Tensor, least_gap: float) -> Tensor:
    """Marks the highest values that stand out from all the lower ones. As in Rosner's test, several cannot hide."""
    ordered, count = values.sort().values, len(values)
    most = max(1, int(MOST_ODD * count)) if count >= FEWEST_TO_SCREEN else 0
    for rest in range(count - most, count):
        spread, mean = torch.std_mean(ordered[:rest])
        if ordered[rest] - mean > max(least_gap, _prediction_limit(rest, 1 - ODD_CHANCE / count) * float(spread)):
            return values >= ordered[rest]
    return torch.zeros(count, dtype=torch.bool)


def _prediction_limit(count: int, share: float) -> float:
    """How many of its standard deviations above a normal sample's mean a new value stays with this chance."""
    from scipy.special import stdtrit  # late: classifying does not need it

    return float(stdtrit(count - 1, share)) * math.sqrt(1 + 1 / count)
