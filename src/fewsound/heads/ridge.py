"""Fitting the classifier head: ridge regression on embeddings, tuned and calibrated on held-out training clips.

Embeddings are centred, and each block is scaled to a total variance of (1 - f) coarse_weight + f fine_weight.
With Z their directions, Y the one-hot labels, and D the clip weights that balance the classes,

    weight = Y' (Z Z' + penalty D^-1)^-1 Z.

One setting, the detail d, gives f and the penalty. It and the logit scale a are posterior means on a grid.
Cross-validation gives scores s_i(d) for clips with labels y_i, and

    log p(d, a) = sum_i log softmax(a s_i(d))[y_i]
                  - |d - d0| / DETAIL_SPREAD - (log(a / a0) / LOGIT_SCALE_SPREAD)^2 / 2.

The prior's d0 follows from the clips' length, and a0 from the number of classes. The labels are smoothed, as in
Platt (1999), "Probabilistic outputs for support vector machines". The threshold for "unknown" lies
THRESHOLD_DEVIATIONS below the mean of the held-out in-distribution scores, whose moments are shrunk to priors.

If the blocks come from several encoders, the weight of each of these parts is then multiplied by exp(b), with b the
posterior mean under the same likelihood and a prior of -|b| / BOOST_SPREAD, one part after another.
The same held-out scores decide whether any classes need their level: see `heads.level`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsound.backend.fast_paths import gram, linear
from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import inner_folds, merge_related_groups
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.variants import MILD, WEIGHTS
from fewsound.heads.classifier import ClassifierHead, in_distribution_score
from fewsound.heads.level import LevelRule, fit_level_rule

# Detail runs from 0, for classes that are kinds of sound, to 4, for classes that are particular objects.
# It moves the blocks from their coarse weights to their fine ones, and lowers the penalty.
DETAILS = torch.arange(5.0)
FINE_SHARES = (0.03, 0.15, 0.35, 0.6, 0.8)
PENALTIES = (0.3, 0.2, 0.1, 0.05, 0.05)
BOOSTS = torch.tensor([-4.5, -3, -1.5, 0, 1.5, 3, 4.5])  # logs of the factors on a part's weight that are tried
LEAST_SHARE = 0.06  # a part with less weight is left out, so that classifying need not compute it
SCARCITY = 0.1  # a class's bias is this, divided by its number of clips
THRESHOLD_DEVIATIONS = 1.3  # one held-out clip in ten falls below
LOGIT_SCALES = torch.logspace(0, 2, 61)
MOST_HELD_OUT, MOST_VARIED, FEWEST = 1500, 500, 10  # clips that choose the settings, and that bring their variants

# Priors, from the development sets. With one clip a class, nothing can be held out, and these decide.
DETAIL_BY_SECONDS, DETAIL_SPREAD = {0.25: 3, 1.5: -1}, 0.7
BOOST_SPREAD = 1.0
LOGIT_SCALE, LOGIT_SCALE_GROWTH, LOGIT_SCALE_SPREAD = 7.0, 0.28, 0.35  # it grows as this power of the number of classes
SCORE_MEAN, SCORE_SPREAD, SCORE_PRIOR_CLIPS = 0.35, 0.2, 4
SCORE_GAIN = 0.3  # with n clips a class, the mean score is its limit minus SCORE_GAIN / n


@dataclass(frozen=True)
class Choice:
    detail: float
    logit_scale: float = 1.0
    threshold: float = 0.0
    level: LevelRule | None = None
    shares: Tensor | None = None  # of the parts, instead of their prior ones


class HeldOut(NamedTuple):
    """The scores and distances of clips, from classifiers that were fitted without their fold."""

    scores: Tensor
    distances: Tensor
    labels: Tensor
    numbers: Tensor  # among the sampled clips


class Ridge:
    """The embeddings [clips, variants] of training clips. The variants take part only in the final fit."""

    def __init__(self, variants: Embedding, clips: Sequence[Clip], blocks: Sequence[Block]) -> None:
        self.variants, self.embeddings = variants.values, variants.values[:, 0]
        self.statistics: Statistics = variants[:, 0].statistics
        self.sizes = torch.tensor([block.size for block in blocks])
        self.parts = torch.tensor([block.part for block in blocks])
        weights = torch.tensor([(block.coarse_weight, block.fine_weight) for block in blocks], dtype=torch.float32).T
        self.prior_shares = self.parts.bincount(weights[0]).float()
        self.coarse_weights, self.fine_weights = weights / self.prior_shares[self.parts].clamp_min(1e-20)  # in a part
        self.labels = torch.tensor(class_numbers(clips, classes_of(clips)))
        self.folds = torch.tensor(inner_folds(clips))
        self.groups = torch.tensor(
            np.unique([c.group for c in merge_related_groups(clips, [])], return_inverse=True)[1]
        )
        self.classes = int(self.labels.max()) + 1
        self.centre = self.embeddings.mean(0)
        variances = (self.embeddings - self.centre).square_().mean(0).split(self.sizes.tolist())
        self.units = torch.stack([block.sum() for block in variances]).clamp_min(1e-8).rsqrt()
        self.sampled = self._subsample(MOST_HELD_OUT)

    @cached_property
    def _products(self) -> Tensor:
        """Inner products [2, clips, clips, parts] of the sampled clips, under the coarse weights and the fine ones."""
        centred = self.embeddings[self.sampled] - self.centre

        def products(scale: Tensor) -> Tensor:
            scaled = centred[:, scale > 0] * scale[scale > 0]
            return linear(scaled, scaled) if scale.any() else centred.new_zeros(len(centred), len(centred))

        parts = [self.parts == part for part in range(len(self.prior_shares))]
        both = (self.coarse_weights, self.fine_weights)
        return torch.stack(
            [torch.stack([products(self._scale(weights * own)) for own in parts], 2) for weights in both]
        )

    def _scale(self, weights: Tensor) -> Tensor:
        return (self.units * weights.sqrt()).repeat_interleave(self.sizes)

    def _members(self, labels: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(labels, self.classes).float()

    def _averaging(self, labels: Tensor) -> Tensor:
        return torch.nn.functional.normalize(self._members(labels), 1, 0)

    def _solve(self, cosines: Tensor, labels: Tensor, weights: Tensor, detail: float) -> Tensor:
        """The coefficient of each row for each class."""
        return torch.linalg.solve(cosines + (_at(detail, PENALTIES) / weights).diag(), self._members(labels))

    def _weights(self, rows: Tensor, labels: Tensor, weights: Tensor, detail: float) -> Tensor:
        """[classes, values], from the smaller of two equal systems, so that time grows linearly with many rows."""
        if len(rows) <= rows.shape[1]:
            return gram(self._solve(linear(rows, rows), labels, weights, detail), rows)
        weighted = rows * weights[:, None]
        scatter = gram(weighted, rows)
        scatter.diagonal().add_(_at(detail, PENALTIES))
        return torch.linalg.solve(scatter, gram(weighted, self._members(labels))).T

    def _bias(self, labels: Tensor) -> Tensor:
        """Raises the classes with fewer clips, whose scores on new clips are lower."""
        scarcity = 1 / labels.bincount(minlength=self.classes).clamp_min(1)
        return SCARCITY * (scarcity - scarcity.mean())

    def _subsample(self, most: int) -> Tensor:
        """Picks about `most` clips, evenly from each class, but never fewer than FEWEST of one."""
        members = self._members(self.labels).long()
        reached = members.cumsum(0) * max(FEWEST, most // self.classes) // members.sum(0)
        return (reached.diff(dim=0, prepend=0 * reached[:1]) > 0).any(1)

    def _splits(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Training and held-out clips of each fold, numbered among the sampled ones."""
        folds, labels = self.folds[self.sampled], self.labels[self.sampled]
        for fold in folds[folds >= 0].unique():
            train = (folds != fold).nonzero()[:, 0]
            held = ((folds == fold) & torch.isin(labels, labels[train])).nonzero()[:, 0]
            if len(held):
                yield train, held

    def _held_out(self, detail: float, shares: Tensor) -> HeldOut:
        """Each fold is centred anew: a centre that holds the held-out clips would give their classes away."""
        (coarse, fine), sampled = self._products @ shares, self.labels[self.sampled]
        products = torch.lerp(coarse, fine, _at(detail, FINE_SHARES))
        parts = [HeldOut(torch.empty(0, self.classes), torch.empty(0, self.classes), self.labels[:0], self.labels[:0])]
        for train, held in self._splits():
            labels, columns = sampled[train], products[:, train]
            towards = columns.mean(1)
            own = towards[train].mean()
            lengths = (products.diag() - 2 * towards + own).clamp_min(1e-8).sqrt()
            cosines = (columns - towards[:, None] - towards[train] + own) / lengths[:, None] / lengths[train]
            means = self._averaging(labels)
            squares = products.diag()[held, None] - 2 * columns[held] @ means + (columns[train] @ means * means).sum(0)
            scores = cosines[held] @ self._solve(cosines[train], labels, _balance(labels), detail)
            parts.append(HeldOut(scores + self._bias(labels), squares.relu().sqrt(), sampled[held], held))
        return HeldOut(*map(torch.cat, zip(*parts, strict=True)))

    def _evidence(self, held: HeldOut) -> Tensor:
        """The log posterior of each logit scale, up to a constant."""
        right, mean = held.scores.gather(1, held.labels[:, None]).sum(), held.scores.mean(1).sum()
        parts = LOGIT_SCALES.split(max(1, 2**24 // max(1, held.scores.numel())))
        totals = torch.cat([(part[:, None, None] * held.scores).logsumexp(2).sum(1) for part in parts])
        fit = LOGIT_SCALES * torch.lerp(right, mean, 0.3 / (len(held.labels) + 2)) - totals
        expected = LOGIT_SCALE * self.classes**LOGIT_SCALE_GROWTH
        return fit - 0.5 * ((LOGIT_SCALES / expected).log() / LOGIT_SCALE_SPREAD) ** 2

    def _posterior_mean(self, grid: Tensor, log_prior: Tensor, trials: Iterable[HeldOut]) -> float:
        evidence = torch.stack([self._evidence(held).logsumexp(0) for held in trials])
        return float((evidence + log_prior).softmax(0) @ grid)

    def _choose_detail(self, shares: Tensor) -> float:
        seconds = float(self.statistics.loud_seconds.median())
        expected = np.interp(math.log(seconds), np.log(list(DETAIL_BY_SECONDS)), list(DETAIL_BY_SECONDS.values()))
        trials = (self._held_out(detail, shares) for detail in DETAILS.tolist())
        return self._posterior_mean(DETAILS, -(DETAILS - expected).abs() / DETAIL_SPREAD, trials)

    def _choose_shares(self, detail: float) -> Tensor:
        """The heaviest part needs no turn, as only the ratios count."""
        shares = self.prior_shares
        for part in shares.argsort(descending=True, stable=True)[1 : int(shares.count_nonzero())].tolist():
            trials = (self._held_out(detail, _boosted(shares, part, boost)) for boost in BOOSTS.tolist())
            shares = _boosted(shares, part, self._posterior_mean(BOOSTS, -BOOSTS.abs() / BOOST_SPREAD, trials))
        return torch.nn.functional.normalize(shares * (shares >= min(LEAST_SHARE, float(shares.max()))), 1, 0)

    def choose(self) -> Choice:
        """Posterior means, given the held-out clips."""
        detail = self._choose_detail(self.prior_shares)
        shares = self._choose_shares(detail)
        held = self._held_out(detail, shares)
        typical = in_distribution_score(held.scores, held.distances)
        mean = (typical.sum() + SCORE_MEAN) / (len(typical) + 1)
        squares = (typical - mean).square().sum() + SCORE_PRIOR_CLIPS * SCORE_SPREAD**2
        folds, usual = int(self.folds.max()) + 1, float(self.labels.bincount().median())
        gain = SCORE_GAIN / usual / (folds - 1) if folds > 1 else 0  # the final fit has one more fold's clips
        threshold = float(mean) + gain - THRESHOLD_DEVIATIONS * math.sqrt(squares / (len(typical) + SCORE_PRIOR_CLIPS))
        about = (part[self.sampled][held.numbers] for part in (self.statistics.level_db, self.folds, self.groups))
        level = fit_level_rule(held.scores, held.labels, *about)
        return Choice(detail, math.exp(self._evidence(held).softmax(0) @ LOGIT_SCALES.log()), threshold, level, shares)

    def fit(self, choice: Choice | None = None) -> ClassifierHead:
        choice = choice or self.choose()
        share, head = _at(choice.detail, FINE_SHARES), ClassifierHead(len(self.centre), self.classes)
        shares = (self.prior_shares if choice.shares is None else choice.shares)[self.parts]
        head.centre = self.centre
        head.scale = self._scale(shares * torch.lerp(self.coarse_weights, self.fine_weights, share))
        used = self._subsample(MOST_VARIED)[:, None] | (torch.arange(self.variants.shape[1]) == 0)
        clips, kinds = used.nonzero().T
        weights = _balance(self.labels)[clips] * torch.tensor(WEIGHTS)[kinds]
        rows = torch.nn.functional.normalize(head.standardised(self.variants[used]))
        head.weight = self._weights(rows, self.labels[clips], weights, choice.detail)
        head.bias = self._bias(self.labels)
        head.means = self._averaging(self.labels).T.matmul(self.variants[:, :MILD].transpose(0, 1)).half()
        head.class_statistics = self._averaging(self.labels).T @ self.statistics.matrix()
        head.logit_scale, head.threshold = torch.tensor(choice.logit_scale), torch.tensor(choice.threshold)
        head.level = choice.level or head.level
        return head


def _boosted(shares: Tensor, part: int, boost: float) -> Tensor:
    boosted = shares.clone()
    boosted[part] *= math.exp(boost)
    return boosted / boosted.sum()


def _at(detail: float, values: Sequence[float]) -> float:
    return float(np.interp(detail, DETAILS.tolist(), values))


def _balance(labels: Tensor) -> Tensor:
    """Weights of clips that average one, and have the same sum in every class."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()
