"""The linear classifier on embeddings. `heads.ridge` fits it."""

import torch
from torch import Tensor, nn

from fewsound.encoders.embedding import Embedding, Statistics
from fewsound.encoders.variants import MILD
from fewsound.heads.level import LevelRule

NOVELTY_THRESHOLD = 0.9  # the novelty of a clip whose in-distribution score is at the head's threshold
NOVELTY_SLOPE = 8.5  # log odds of novelty for a unit of that score


def in_distribution_score(scores: Tensor, distances: Tensor) -> Tensor:
    """The best class score, less half the log of the distance from that class's mean. Both are [clips, classes]."""
    best, classes = scores.max(1, keepdim=True)
    return (best - 0.5 * distances.gather(1, classes).clamp_min(1e-3).log())[:, 0]


class ClassifierHead(nn.Module):
    """For an embedding x, z = (x - centre) * scale, and the logits are logit_scale * (weight @ z / |z| + bias).

    `level` then adjusts them, if there are classes that differ in level alone.
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor
    logit_scale: Tensor  # turns scores into calibrated logits
    threshold: Tensor  # a clip whose in-distribution score is lower is unknown
    means: Tensor  # [mild variants, classes, values], in 16 bits
    class_statistics: Tensor  # [classes, statistics]

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.level = LevelRule(classes)
        shapes = {"centre": [size], "scale": [size], "weight": [classes, size], "bias": [classes]}
        shapes |= {"logit_scale": [], "threshold": [], "class_statistics": [classes, len(Statistics._fields)]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("means", torch.zeros(MILD, classes, size, dtype=torch.float16))

    @property
    def usual(self) -> Statistics:
        """The mean statistics of each class's training clips."""
        return Statistics.from_matrix(self.class_statistics)

    def standardised(self, values: Tensor) -> Tensor:
        return (values - self.centre) * self.scale

    def _scorable(self, embeddings: Embedding) -> Tensor:
        """False for digital silence, unless one class was all silence."""
        return (embeddings.statistics.peak > 0) | (self.usual.peak.min() == 0)

    def scores(self, embeddings: Embedding) -> Tensor:
        """[clips, classes], near 1 for the right class and near 0 for the others."""
        directions = nn.functional.normalize(self.standardised(embeddings.values))
        return (directions @ self.weight.T + self.bias) * self._scorable(embeddings)[:, None]

    def forward(self, embeddings: Embedding) -> Tensor:
        """Calibrated logits [clips, classes]."""
        return self.level(self.logit_scale * self.scores(embeddings), embeddings.statistics.level_db)

    def in_distribution_score(self, embeddings: Embedding) -> Tensor:
        """[clips]; higher is more like the training clips."""
        points, means = self.standardised(embeddings.values), self.standardised(self.means)
        if torch.compiler.is_exporting():  # ONNX has no cdist
            distances = (points[:, None, None] - means).square().sum(3).amin(1).sqrt()
        else:
            distances = torch.cdist(points[None], means).amin(0)
        return in_distribution_score(self.scores(embeddings), distances).where(self._scorable(embeddings), -torch.inf)

    def novelty(self, embeddings: Embedding) -> Tensor:
        """[clips], for a model without a `NoveltyHead`: above NOVELTY_THRESHOLD exactly where the score is too low."""
        shortfall, limit = self.threshold - self.in_distribution_score(embeddings), torch.tensor(NOVELTY_THRESHOLD)
        novelty = (limit.logit() + NOVELTY_SLOPE * shortfall).sigmoid()
        return torch.where(shortfall > 0, novelty.clamp_min(limit + 1e-6), novelty.clamp_max(limit))
