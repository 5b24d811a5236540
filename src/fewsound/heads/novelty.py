"""The novelty score: how unlike its training clips a model finds a sound. `heads.novelty_fit` fits it.

The raw score of an embedding x is

    distance_weight * log distance(x) - match(x),

where `distance` is that from the nearest class, and `match` says how much more x is like one class than like the
others and like generated sounds. With one class there is no match. The raw score is standardised by its mean and
spread on held-out training clips, and a logistic curve turns that into the novelty: about the share of known sound
that scores lower.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from fewsound.backend.weights import restored
from fewsound.encoders.embedding import Embedding

UNKNOWN = "unknown"  # the label of a sound whose novelty is above the threshold
LOGISTIC_SLOPE = 1.7  # sigmoid(1.7 z) is within 0.01 of the normal distribution function
LARGEST_LOG_ODDS = 1000.0
NORM = 2.5  # above 2, so that a large change in a few values, such as a new tone, outweighs small changes in many
LEVEL_ALLOWANCE = 1.0  # deviations of level that are free, so that the level adds few false alarms


class ClassDistance(nn.Module):
    """The log distance from the nearest of `means`, leaving out the directions in which a class's own clips vary."""

    centre: Tensor
    scale: Tensor
    means: Tensor  # standardised, in 16 bits
    directions: Tensor  # orthogonal, in 16 bits; a squared length is the share of that direction that is left out

    def __init__(self, size: int, means: int, directions: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.zeros(size))
        self.register_buffer("means", torch.zeros(means, size, dtype=torch.float16))
        self.register_buffer("directions", torch.zeros(directions, size, dtype=torch.float16))

    def forward(self, values: Tensor) -> Tensor:
        """[clips, size] to [clips]."""
        points, means, directions = (values - self.centre) * self.scale, self.means.float(), self.directions.float()
        offsets = points - means[(means.square().sum(1) - 2 * points @ means.T).argmin(1)]
        residuals = offsets - offsets @ directions.T @ directions
        return residuals.abs().pow(NORM).sum(1).clamp_min(1e-12).log() / NORM


class ClassMatch(nn.Module):
    """The best class's score: high for that class's clips, and near 0 for other sounds.

    It sums linear scores over views of the embedding, each centred, scaled and normalised in its own way.
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor

    def __init__(self, size: int, views: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(views, 1, size))
        self.register_buffer("scale", torch.zeros(views, 1, size))
        self.register_buffer("weight", torch.zeros(views, classes, size))

    def forward(self, values: Tensor) -> Tensor:
        """[clips, size] to [clips]."""
        directions = nn.functional.normalize((values - self.centre) * self.scale, dim=2)
        return (directions @ self.weight.mT).sum(0).amax(1)


class NoveltyHead(nn.Module):
    """Maps embeddings to novelties between 0 and 1. A clip whose novelty is above `threshold` is unknown.

    A threshold of 0.9 keeps about 90% of new clips of the known classes, and one of 0.99 about 99%.
    """

    distance_weight: Tensor
    score_mean: Tensor  # of the raw score on held-out clips
    score_spread: Tensor
    level_db: Tensor  # the mean level of normal sound
    level_precision: Tensor  # one over its spread in dB; zero if the level is not used
    knows_silence: Tensor  # 1 if digital silence was among the training clips; otherwise it is always unknown
    threshold: Tensor

    def __init__(self, distance: ClassDistance, match: ClassMatch) -> None:
        super().__init__()
        self.distance, self.match = distance, match
        for name in ("distance_weight", "score_spread"):
            self.register_buffer(name, torch.ones(()))
        for name in ("score_mean", "level_db", "level_precision", "knows_silence", "threshold"):
            self.register_buffer(name, torch.zeros(()))

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], origin: Path = Path("the novelty head")) -> Self:
        """The head whose `state_dict` this is. `origin` names the file in the error for tensors that do not fit."""
        names = ("distance.means", "distance.directions", "match.weight")
        shapes = [(*tensors.get(name, torch.empty(1, 1)).shape, 1, 1)[:2] for name in names]
        (means, size), (directions, _), match = shapes
        return restored(lambda: cls(ClassDistance(size, means, directions), ClassMatch(size, *match)), tensors, origin)

    @property
    def uses_level(self) -> bool:
        """Whether a change of level alone can make a clip unknown."""
        return bool(self.level_precision > 0)

    @property
    def level_tolerance_db(self) -> float:
        """The change of level at which the novelty reaches `threshold`; infinite if the level is not used."""
        return float((self.threshold.logit() / LOGISTIC_SLOPE + LEVEL_ALLOWANCE) / self.level_precision)

    def raw_scores(self, values: Tensor) -> Tensor:
        """[clips, size] to [clips], before calibration."""
        return self.distance_weight * self.distance(values) - self.match(values)

    def calibrated(self, raw_scores: Tensor, level_db: Tensor) -> Tensor:
        """The log odds of the novelty, from the raw score or the level, whichever is the more unusual."""
        deviations = (raw_scores - self.score_mean) / self.score_spread
        by_level = (level_db - self.level_db).abs() * self.level_precision - LEVEL_ALLOWANCE
        return LOGISTIC_SLOPE * torch.maximum(deviations, by_level).where(self.level_precision > 0, deviations)

    def log_odds(self, embeddings: Embedding) -> Tensor:
        """The logit of the novelty [clips]. It still ranks clips whose novelty rounds to 1."""
        log_odds = self.calibrated(self.raw_scores(embeddings.values), embeddings.statistics.level_db)
        return log_odds.where((embeddings.statistics.peak > 0) | (self.knows_silence > 0), LARGEST_LOG_ODDS)

    def forward(self, embeddings: Embedding) -> Tensor:
        """The novelty [clips]."""
        return self.log_odds(embeddings).sigmoid()
