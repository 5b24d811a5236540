"""95% confidence intervals for an error rate, and for the paired difference of two.

Clips of one group (a recording, session or speaker) are not independent, so the variance is cluster-robust. With few
groups the usual cluster-robust variance is too small and itself uncertain. The correction is Bell and McCaffrey's
(Survey Methodology 28, 2002): the CR2 variance, with a t quantile on Satterthwaite's degrees of freedom.
`benchmarks/intervals.py` measures coverage and width.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z = 1.959964
MANY_GROUPS = 30  # from here on, an error rate's interval needs no small-sample correction
NO_VARIANCE = 1e-12

# The outcomes of a fold, [repeats, test clips], and the group of each clip. A clip whose group is "" is a further copy
# of another test clip: it counts in the mean, but adds no evidence.
Fold = tuple[NDArray[np.float64], Sequence[str]]


@dataclass(frozen=True)
class Estimate:
    """A value and the ends of its 95% interval, in percent."""

    value: float
    low: float
    high: float


def wilson(share: float, count: float) -> Estimate:
    """Wilson's score interval for a proportion `share` of `count` independent trials."""
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z / (1 + Z**2 / count) * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    return Estimate(100 * share, 100 * max(0, centre - half), 100 * min(1, centre + half))


def error_rate(folds: Sequence[Fold]) -> Estimate:
    """The mean of outcomes that are 1 for an error, with Wilson's interval on the effective sample size.

    The effective size is the number of independent clips that would give the observed variance. If there is no
    variance, as when no clip is wrong, it is the number of groups.
    """
    sample = _Sample(folds)
    binomial, variance = sample.mean * (1 - sample.mean), sample.between_groups + sample.between_draws
    size = min(sample.clips, binomial / variance) if variance > NO_VARIANCE else sample.groups
    if sample.groups < MANY_GROUPS and variance > NO_VARIANCE:
        corrected = binomial / (sample.between_groups_cr2 + sample.between_draws) * (Z / sample.t_quantile) ** 2
        # Even if all clips of a group always agreed, they would be worth Kish's effective size.
        size = min(size, max(corrected, sample.kish_size))
    interval = wilson(sample.mean, size)
    return _estimate(folds, interval.low, interval.high)


def difference(folds: Sequence[Fold]) -> Estimate:
    """The mean of outcomes that are differences between two methods on the same draws and clips, with a t interval.

    The variance is at least that of independent clips. One more disagreeing clip is added to it, as in Agresti and
    Min's interval for paired proportions, or one more disagreeing group if all clips have the same outcome.
    """
    sample = _Sample(folds)
    variance = max(sample.between_groups_cr2, sample.between_clips) + sample.between_draws
    if variance > NO_VARIANCE or sample.groups == 1:
        half = sample.t_quantile * math.sqrt(variance + 1 / sample.clips**2)
    else:
        half = Z / sample.groups
    return _estimate(folds, 100 * max(-1, sample.mean - half), 100 * min(1, sample.mean + half))


def _estimate(folds: Sequence[Fold], low: float, high: float) -> Estimate:
    """The mean over all clips, copies included, in an interval that is widened to contain it if necessary."""
    value = 100 * float(np.concatenate([outcomes.mean(0) for outcomes, _ in folds]).mean())
    return Estimate(value, min(low, value), max(high, value))


class _Sample:
    """The mean outcome of the distinct test clips, and the components of its variance.

    There are two sources of variance: which recordings were tested, and which clips were drawn for training.
    Repeats shrink only the second, because they are all scored on the same test clips.
    """

    def __init__(self, folds: Sequence[Fold]) -> None:
        distinct = [outcomes[:, np.array(groups) != ""] for outcomes, groups in folds]
        by_clip = np.concatenate([outcomes.mean(0) for outcomes in distinct])
        numbers = np.unique([group for _, groups in folds for group in groups if group], return_inverse=True)[1]
        self.mean, self.clips = float(by_clip.mean()), len(by_clip)
        self.shares = np.bincount(numbers) / self.clips
        self.groups, self.kish_size = len(self.shares), 1 / float(np.square(self.shares).sum())
        squares = np.square(np.bincount(numbers, by_clip - self.mean) / self.clips)
        self.between_clips = float(by_clip.var()) / self.clips
        self.between_groups = float(squares.sum())
        self.between_groups_cr2 = float((squares / (1 - self.shares)).sum()) if self.groups > 1 else 0.0
        draws = sum(outcomes.sum(1).var(ddof=1) / len(outcomes) for outcomes in distinct if len(outcomes) > 1)
        self.between_draws = float(draws) / self.clips**2

    @property
    def t_quantile(self) -> float:
        """On Bell and McCaffrey's degrees of freedom: one less than the number of groups if their sizes are equal."""
        if self.groups == 1:
            return math.inf
        from scipy.special import stdtrit  # imported late, so that planning a recipe starts quickly

        terms = np.square(self.shares) / (1 - self.shares)
        freedom = 1 / (np.square(self.shares).sum() + terms.sum() ** 2 - np.square(terms).sum())
        return float(stdtrit(freedom, 0.975))
