"""The linear classifier on top of the cnn's embeddings."""

import torch
from torch import Tensor, nn

from fewsound.models.embedding import Measures


def familiarity(scores: Tensor, distances: Tensor) -> Tensor:
    """How much clips are like the class that they score best in, given their distance from each class's mean."""
    best, classes = scores.max(1, keepdim=True)
    return (best - 0.5 * distances.gather(1, classes).clamp_min(1e-3).log())[:, 0]


class Head(nn.Module):
    centre: Tensor
    scale: Tensor
    weight: Tensor
    means: Tensor  # of each class's embeddings
    sharpness: Tensor  # turns scores into calibrated logits
    usual_familiarity: Tensor  # its mean and deviation on held-out clips

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        shapes = {"centre": [size], "scale": [size], "weight": [classes, size], "means": [classes, size]}
        for name, shape in (shapes | {"sharpness": [], "usual_familiarity": [2]}).items():
            self.register_buffer(name, torch.zeros(shape))

    def placed(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre) * self.scale

    def scores(self, embeddings: Tensor) -> Tensor:
        """Digital silence scores nothing in any class."""
        audible = Measures.of(embeddings).peak[:, None] > 0
        return nn.functional.normalize(self.placed(embeddings)) @ self.weight.T * audible

    def forward(self, embeddings: Tensor) -> Tensor:
        """Calibrated logits."""
        return self.sharpness * self.scores(embeddings)

    def strangeness(self, embeddings: Tensor) -> Tensor:
        """By how many deviations each clip is less familiar than a held-out clip of a known class usually is."""
        distances = torch.cdist(self.placed(embeddings), self.placed(self.means))
        mean, deviation = self.usual_familiarity
        strangeness = (mean - familiarity(self.scores(embeddings), distances)) / deviation
        return strangeness.where(Measures.of(embeddings).peak > 0, torch.inf)
