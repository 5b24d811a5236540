"""The sigmoid DNN of Lim, Kim and Kim, which classifies spliced filterbank frames."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import linear
from fewsound.features.frames import spliced, with_edges
from fewsound.hashing import derive_seed
from fewsound.methods.dbn.settings import DnnShape
from fewsound.model.network import Network

Layer = tuple[Tensor, Tensor]  # weights [outputs, inputs], and biases
BLOCK_FRAMES = 2048


def random_weights(outputs: int, inputs: int, seed: int) -> Tensor:
    """PDNN's initial weights for a layer of sigmoid units."""
    limit = 4 * math.sqrt(6 / (inputs + outputs))
    return torch.empty(outputs, inputs).uniform_(-limit, limit, generator=torch.Generator().manual_seed(seed))


def propagate(x: Tensor, layers: Iterable[Layer]) -> Tensor:
    """The activations at the top of a stack of sigmoid layers."""
    for weight, bias in layers:
        x = linear(x, weight, bias).sigmoid_()
    return x


class Dnn(Network):
    """All weights start at zero; `initialise` sets the hidden ones."""

    kind = "dnn"
    shape_type = DnnShape
    shape: DnnShape
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: DnnShape, classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.zeros(shape.bands))
        self.register_buffer("scale", torch.ones(shape.bands))
        self.hidden = nn.ModuleList(nn.Linear(inputs, shape.units) for inputs in shape.widths)
        self.output = nn.Linear(shape.units, classes)
        for parameter in self.requires_grad_(False).parameters():
            parameter.zero_()

    @property
    def layers(self) -> list[Layer]:
        """The hidden layers, then the output layer."""
        return [(layer.weight, layer.bias) for layer in self.modules() if isinstance(layer, nn.Linear)]

    def random_layers(self, seed: int) -> list[Layer]:
        """Hidden layers for a network without pre-training."""
        units, widths = self.shape.units, enumerate(self.shape.widths)
        return [(random_weights(units, width, derive_seed(seed, n)), torch.zeros(units)) for n, width in widths]

    def initialise(self, hidden: Iterable[Layer], mean: Tensor, scale: Tensor) -> None:
        for mine, theirs in zip([*self.layers[:-1], (self.mean, self.scale)], [*hidden, (mean, scale)], strict=True):
            mine[0].copy_(theirs[0])
            mine[1].copy_(theirs[1])

    def forward(self, windows: Tensor) -> Tensor:
        """Logits for frames that are already normalised and spliced."""
        return self.output(propagate(windows, self.layers[:-1]))

    def piece_logits(self, clip: Tensor) -> Tensor:
        context = self.shape.context
        windows = spliced(with_edges((clip - self.mean) * self.scale, context), context)
        return torch.cat([self(block.contiguous()) for block in windows.split(BLOCK_FRAMES)])
