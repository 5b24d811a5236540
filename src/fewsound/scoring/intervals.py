"""95% intervals for an error rate, and for the paired difference of two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z = 1.959964

# The outcomes of a fold, [repeats, test clips], and the group (source recording) of each clip.
Fold = tuple[NDArray[np.float64], Sequence[str]]


@dataclass(frozen=True)
class Estimate:
    """In percent."""

    value: float
    low: float
    high: float


def wilson(share: float, count: float) -> Estimate:
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z / (1 + Z**2 / count) * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    return Estimate(100 * share, 100 * max(0, centre - half), 100 * min(1, centre + half))


def error_rate(folds: Sequence[Fold]) -> Estimate:
    """Wilson's interval, for the number of independent clips that would give the variance seen."""
    share, variance, clips = _moments(folds)
    return wilson(share, min(clips, share * (1 - share) / variance) if variance > 1e-12 else clips)


def difference(folds: Sequence[Fold]) -> Estimate:
    """For outcomes that are differences between two methods on the same draws and clips."""
    mean, variance, clips = _moments(folds)
    half = Z * math.sqrt(variance + 1 / clips**2)  # as if one more clip differed, so that agreement is not certainty
    return Estimate(100 * mean, 100 * (mean - half), 100 * (mean + half))


def _moments(folds: Sequence[Fold]) -> tuple[float, float, int]:
    """The mean over folds, its variance, and the number of test clips.

    The variance adds two sources: which recordings were tested, and which clips were drawn for training.
    Repeats shrink only the second, because they all answer the same test clips.
    """
    mean = float(np.mean([outcomes.mean() for outcomes, _ in folds]))
    variance = 0.0
    for outcomes, groups in folds:
        repeats, clips = outcomes.shape
        by_group = np.bincount(np.unique(groups, return_inverse=True)[1], outcomes.mean(0) - mean)
        variance += float(np.square(by_group).sum()) / clips**2
        if repeats > 1:
            variance += float(outcomes.mean(1).var(ddof=1)) / repeats
    return mean, variance / len(folds) ** 2, sum(outcomes.shape[1] for outcomes, _ in folds)
