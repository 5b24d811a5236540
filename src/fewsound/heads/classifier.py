"""The linear classifier on top of the cnn's embeddings."""

import torch
from torch import Tensor, nn

from fewsound.encoders.procedural.encoder import Measures

VARIANTS = 3  # of a training clip: itself, in noise, and narrow


def familiarity(scores: Tensor, distances: Tensor) -> Tensor:
    """How much clips are like the class that they score best in, given their distance from each class's mean."""
    best, classes = scores.max(1, keepdim=True)
    return (best - 0.5 * distances.gather(1, classes).clamp_min(1e-3).log())[:, 0]


class Head(nn.Module):
    centre: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor
    means: Tensor  # [variants, classes, values], in 16 bits
    sharpness: Tensor  # turns scores into calibrated logits
    threshold: Tensor  # a clip that is less familiar than this is unknown

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        shapes = {"centre": [size], "scale": [size], "weight": [classes, size]}
        for name, shape in (shapes | {"bias": [classes], "sharpness": [], "threshold": []}).items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("means", torch.zeros(VARIANTS, classes, size, dtype=torch.float16))

    @property
    def usual(self) -> Measures:
        """The mean measures of each class's own clips."""
        return Measures(*(measure.float() for measure in Measures.of(self.means[0])))

    def placed(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre) * self.scale

    def _judged(self, embeddings: Tensor) -> Tensor:
        """Digital silence scores nothing in any class, unless one class was all silence."""
        return (Measures.of(embeddings).peak > 0) | (self.usual.peak.min() == 0)

    def scores(self, embeddings: Tensor) -> Tensor:
        audible = self._judged(embeddings)[:, None]
        return (nn.functional.normalize(self.placed(embeddings)) @ self.weight.T + self.bias) * audible

    def forward(self, embeddings: Tensor) -> Tensor:
        """Calibrated logits."""
        return self.sharpness * self.scores(embeddings)

    def familiarity(self, embeddings: Tensor) -> Tensor:
        distances = torch.cdist(self.placed(embeddings)[None], self.placed(self.means)).amin(0)
        return familiarity(self.scores(embeddings), distances).where(self._judged(embeddings), -torch.inf)
