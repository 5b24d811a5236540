"""The baseline: a random forest on MFCC statistics, held as plain arrays."""

import math

import torch
from torch import Tensor

from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions
from fewsound.methods.forest.settings import FRONT_END, ForestShape
from fewsound.model.network import Network

FBANK = FbankOptions(sample_frequency=FRONT_END.sample_frequency, num_mel_bins=40, dither=0)
COEFFICIENTS = 20


def mfcc_statistics(samples: Tensor) -> Tensor:
    """The mean and deviation of each coefficient, and of its change from frame to frame."""
    samples = torch.nn.functional.pad(samples, (0, max(0, FBANK.length + FBANK.shift - len(samples))))
    angles = torch.outer(torch.arange(FBANK.columns) + 0.5, torch.arange(COEFFICIENTS)) * (math.pi / FBANK.columns)
    cepstra = filterbank(FBANK)(samples) @ angles.cos().to(samples.device)
    (changes,) = torch.gradient(cepstra, dim=0)
    return torch.cat([*torch.std_mean(cepstra, 0), *torch.std_mean(changes, 0)])


class Forest(Network):
    """The nodes of all trees in one list. A leaf's children are itself."""

    kind, shape_type = "forest", ForestShape
    shape: ForestShape
    roots: Tensor
    children_of: Tensor
    feature: Tensor
    threshold: Tensor
    answer: Tensor

    def __init__(self, shape: ForestShape, classes: int) -> None:
        super().__init__()
        self.shape, self.classes = shape, classes
        sizes = {"roots": [shape.trees], "children_of": [shape.nodes, 2], "feature": [shape.nodes]}
        for name, size in (sizes | {"answer": [shape.nodes]}).items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(shape.nodes, dtype=torch.float64))

    def forward(self, statistics: Tensor) -> Tensor:
        """The share of the trees that vote for each class."""
        nodes = self.roots.expand(len(statistics), -1)
        for _ in range(self.shape.depth):
            above = statistics.gather(1, self.feature[nodes].long()) > self.threshold[nodes]
            nodes = self.children_of[nodes, above.int()]
        votes = statistics.new_zeros(len(statistics), self.classes)
        return votes.scatter_add_(1, self.answer[nodes].long(), votes.new_ones(nodes.shape)) / len(self.roots)

    def piece_logits(self, clip: Tensor) -> Tensor:
        return self(mfcc_statistics(clip[:, 0])[None]).log()
