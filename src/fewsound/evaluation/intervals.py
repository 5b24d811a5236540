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
    """Wilson's interval, for the number of independent clips that would give the variance seen.

    When no variance is seen, as without errors, nothing shows that a group is worth more than one clip.
    """
    share, variance, clips, groups = _moments(folds)
    return wilson(share, min(clips, share * (1 - share) / variance) if variance > 1e-12 else groups)


def difference(folds: Sequence[Fold]) -> Estimate:
    """For outcomes that are differences between two methods on the same draws and clips."""
    mean, variance, _, groups = _moments(folds)
    half = Z * math.sqrt(variance + 1 / groups**2)  # as if one more group differed: agreement is not certainty
    return Estimate(100 * mean, 100 * max(-1, mean - half), 100 * min(1, mean + half))


def _moments(folds: Sequence[Fold]) -> tuple[float, float, int, int]:
    """The mean over all test clips, its variance, and the numbers of clips and groups.

    The variance adds two sources: which recordings were tested, and which clips were drawn for training.
    Repeats shrink only the second, because they all answer the same test clips.
    """
    by_clip = np.concatenate([outcomes.mean(0) for outcomes, _ in folds])
    names = np.concatenate([groups for _, groups in folds])
    by_group = np.bincount(np.unique(names, return_inverse=True)[1], by_clip - by_clip.mean())
    draws = sum(outcomes.sum(1).var(ddof=1) / len(outcomes) for outcomes, _ in folds if len(outcomes) > 1)
    variance = (np.square(by_group).sum() + draws) / len(by_clip) ** 2
    return float(by_clip.mean()), float(variance), len(by_clip), len(by_group)
