"""The closed-form classifier: ridge regression on embeddings, set and calibrated on held-out training clips."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsound.backend.fast_paths import gram, linear
from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import inner_folds
from fewsound.encoders.procedural.encoder import Measures, view_sizes
from fewsound.encoders.procedural.settings import EncoderShape
from fewsound.encoders.variants import WEIGHTS
from fewsound.heads.classifier import Head, familiarity

# Detail runs from 0, for classes that are kinds of sound, to 4, for classes that are particular objects.
# It moves weight from the upper stages to the lower ones and the fine spectrum, and lightens the penalty.
DETAILS = torch.arange(5.0)
FINE_SHARES = (0.03, 0.15, 0.35, 0.6, 0.8)
PENALTIES = (0.3, 0.2, 0.1, 0.05, 0.05)
COARSE_VIEWS = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 1.5, 1.5, 0, 0]) / 7
FINE_VIEWS = torch.tensor([0.03, 0.03, 0.12, 0.12, 0, 0, 0, 0, 0, 0, 0.7, 0])
SCARCITY = 0.1
STRANGE = 1.3  # deviations of familiarity below its mean, which one held-out clip in ten passes
SHARPNESSES = torch.logspace(0, 2, 61)
MOST_HELD_OUT, MOST_VARIED, FEWEST = 1500, 500, 10  # clips that choose the settings, and that bring their variants

# What the development sets lead one to expect. With one clip a class, nothing can be held out, and these decide.
DETAIL_BY_SECONDS, DETAIL_SPREAD = {0.25: 3, 1.5: -1}, 0.7
SHARPNESS, SHARPNESS_GROWTH, SHARPNESS_SPREAD = 7.0, 0.28, 0.35  # it grows as this power of the number of classes
FAMILIARITY, FAMILIARITY_SPREAD, FAMILIARITY_CLIPS = 0.35, 0.2, 4
FAMILIARITY_GAIN = 0.3  # familiarity falls short of its limit by this, divided by the clips in a class


@dataclass(frozen=True)
class Choice:
    detail: float
    sharpness: float = 1.0
    threshold: float = 0.0


class HeldOut(NamedTuple):
    """What classifiers that were fitted without their fold make of clips."""

    scores: Tensor
    distances: Tensor
    labels: Tensor


class Ridge:
    """The embeddings [clips, variants, values] of training clips. The variants take part only in the final fit."""

    def __init__(self, variants: Tensor, clips: Sequence[Clip], shape: EncoderShape) -> None:
        self.variants, self.embeddings, self.sizes = variants, variants[:, 0], torch.tensor(view_sizes(shape))
        self.labels = torch.tensor(class_numbers(clips, classes_of(clips)))
        self.folds = torch.tensor(inner_folds(clips))
        self.classes = int(self.labels.max()) + 1
        self.centre = self.embeddings.mean(0)
        variances = (self.embeddings - self.centre).square_().mean(0).split(view_sizes(shape))
        self.units = torch.stack([view.sum() for view in variances]).clamp_min(1e-8).rsqrt()
        self.sampled = self._thinned(MOST_HELD_OUT)

    @cached_property
    def _products(self) -> list[Tensor]:
        """Between the sampled clips, in the coarse views and in the fine ones."""
        centred = self.embeddings[self.sampled] - self.centre
        scales = [self._scale(views) for views in (COARSE_VIEWS, FINE_VIEWS)]
        return [linear(part := centred[:, scale > 0] * scale[scale > 0], part) for scale in scales]

    def _scale(self, views: Tensor) -> Tensor:
        return (self.units * views.sqrt()).repeat_interleave(self.sizes)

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
        """A class with fewer clips than the others covers less of its own ground, and would lose ties to them."""
        scarcity = 1 / labels.bincount(minlength=self.classes).clamp_min(1)
        return SCARCITY * (scarcity - scarcity.mean())

    def _thinned(self, most: int) -> Tensor:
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

    def _held_out(self, detail: float) -> HeldOut:
        """Each fold is centred anew: a centre that holds the held-out clips would give their classes away."""
        (coarse, fine), sampled = self._products, self.labels[self.sampled]
        products = torch.lerp(coarse, fine, _at(detail, FINE_SHARES))
        parts = [HeldOut(torch.empty(0, self.classes), torch.empty(0, self.classes), self.labels[:0])]
        for train, held in self._splits():
            labels, columns = sampled[train], products[:, train]
            towards = columns.mean(1)
            own = towards[train].mean()
            lengths = (products.diag() - 2 * towards + own).clamp_min(1e-8).sqrt()
            cosines = (columns - towards[:, None] - towards[train] + own) / lengths[:, None] / lengths[train]
            means = self._averaging(labels)
            squares = products.diag()[held, None] - 2 * columns[held] @ means + (columns[train] @ means * means).sum(0)
            scores = cosines[held] @ self._solve(cosines[train], labels, _balance(labels), detail)
            parts.append(HeldOut(scores + self._bias(labels), squares.relu().sqrt(), sampled[held]))
        return HeldOut(*map(torch.cat, zip(*parts, strict=True)))

    def _evidence(self, held: HeldOut) -> Tensor:
        """The log posterior of each sharpness. As in Platt's method, a perfect record leaves room for an error."""
        right, mean = held.scores.gather(1, held.labels[:, None]).sum(), held.scores.mean(1).sum()
        parts = SHARPNESSES.split(max(1, 2**24 // max(1, held.scores.numel())))
        totals = torch.cat([(part[:, None, None] * held.scores).logsumexp(2).sum(1) for part in parts])
        fit = SHARPNESSES * torch.lerp(right, mean, 0.3 / (len(held.labels) + 2)) - totals
        expected = SHARPNESS * self.classes**SHARPNESS_GROWTH
        return fit - 0.5 * ((SHARPNESSES / expected).log() / SHARPNESS_SPREAD) ** 2

    def choose(self) -> Choice:
        """Posterior means, given the held-out clips."""
        seconds = float(Measures.of(self.embeddings).loud_seconds.median())
        expected = np.interp(math.log(seconds), np.log(list(DETAIL_BY_SECONDS)), list(DETAIL_BY_SECONDS.values()))
        evidence = torch.stack([self._evidence(self._held_out(detail)).logsumexp(0) for detail in DETAILS.tolist()])
        detail = float((evidence - (DETAILS - expected).abs() / DETAIL_SPREAD).softmax(0) @ DETAILS)
        held = self._held_out(detail)
        seen = familiarity(held.scores, held.distances)
        mean = (seen.sum() + FAMILIARITY) / (len(seen) + 1)
        squares = (seen - mean).square().sum() + FAMILIARITY_CLIPS * FAMILIARITY_SPREAD**2
        folds, usual = int(self.folds.max()) + 1, float(self.labels.bincount().median())
        gain = FAMILIARITY_GAIN / usual / (folds - 1) if folds > 1 else 0  # the final fit has one more fold's clips
        threshold = float(mean) + gain - STRANGE * math.sqrt(squares / (len(seen) + FAMILIARITY_CLIPS))
        return Choice(detail, math.exp(self._evidence(held).softmax(0) @ SHARPNESSES.log()), threshold)

    def fit(self, choice: Choice | None = None) -> Head:
        choice = choice or self.choose()
        share, head = _at(choice.detail, FINE_SHARES), Head(len(self.centre), self.classes)
        head.centre, head.scale = self.centre, self._scale(torch.lerp(COARSE_VIEWS, FINE_VIEWS, share))
        used = self._thinned(MOST_VARIED)[:, None] | (torch.arange(len(WEIGHTS)) == 0)
        clips, kinds = used.nonzero().T
        weights = _balance(self.labels)[clips] * torch.tensor(WEIGHTS)[kinds]
        rows = torch.nn.functional.normalize(head.placed(self.variants[used]))
        head.weight = self._weights(rows, self.labels[clips], weights, choice.detail)
        head.bias = self._bias(self.labels)
        head.means = self._averaging(self.labels).T.matmul(self.variants.transpose(0, 1)).half()
        head.sharpness, head.threshold = torch.tensor(choice.sharpness), torch.tensor(choice.threshold)
        return head


def _at(detail: float, values: Sequence[float]) -> float:
    return float(np.interp(detail, DETAILS.tolist(), values))


def _balance(labels: Tensor) -> Tensor:
    """Weights of clips that average one, and have the same sum in every class."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()
