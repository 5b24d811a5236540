"""A small network that says, for every frame, which classes sound and whether an event starts."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fewsound.backend.fast_paths import conv2d

ANY, ONSET, FIRST_CLASS = range(3)  # the outputs: an event of any class, the start of one, and then each class
HIDDEN = 48
GAPS = (1, 3)  # steps between the taps of each convolution
BATCH = 4  # stretches in a step of the fit
LEARNING_RATE, WARMUP_STEPS, WEIGHT_DECAY, MOMENTA = 0.01, 8, 0.3, (0.9, 0.98)
INPUT_DEVIATION = 0.3


def interpolation(steps: int, finer: int) -> Tensor:
    """The matrix [finer, steps] that interpolates linearly between steps. The first of both coincide."""
    return torch.from_numpy(_interpolation(steps, finer))


@lru_cache(maxsize=256)
def _interpolation(steps: int, finer: int) -> NDArray[np.float32]:
    """An array, because a cached tensor could be one of the ONNX exporter's stand-ins."""
    places = (np.arange(finer) * (steps / finer)).clip(max=steps - 1)
    return (1 - np.abs(places[:, None] - np.arange(steps))).clip(min=0).astype(np.float32)


class FrameHead(nn.Module):
    """Projects inputs of several time resolutions to one hidden layer, then looks along time with two convolutions.

    The first input has a step for every two frames, and the others have fewer steps.
    """

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        with torch.device("meta"):  # the usual initialisation would draw from the caller's random generator
            self.inputs = nn.ModuleList(nn.Linear(width, HIDDEN) for width in widths)
            self.context = nn.ModuleList(nn.Conv1d(HIDDEN, HIDDEN, 3, padding=gap, dilation=gap) for gap in GAPS)
            self.output = nn.Linear(HIDDEN, 2 * (FIRST_CLASS + classes))
        self.load_state_dict({key: torch.zeros(like.shape) for key, like in self.state_dict().items()}, assign=True)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Logits [stretches, frames, outputs] from inputs [stretches, steps, width]. No stretch affects another."""
        pairs = zip(self.inputs, inputs, strict=True)
        return self.from_projections([_stepwise(values, *layer.parameters()) for layer, values in pairs], _stepwise)

    def from_projections(self, projections: Sequence[Tensor], linear: Callable[..., Tensor]) -> Tensor:
        first, *coarser = projections
        hidden = sum((interpolation(part.shape[1], first.shape[1]) @ part for part in coarser), first).relu()
        for layer, gap in zip(self.context, GAPS, strict=True):
            weight, bias = layer.parameters()
            padded = nn.functional.pad(hidden, (0, 0, gap, gap))
            neighbours = torch.cat([padded[:, : -2 * gap], hidden, padded[:, 2 * gap :]], 2)
            hidden = hidden + linear(neighbours, weight.mT.flatten(1), bias).relu()
        return linear(hidden, *self.output.parameters()).unflatten(2, (2, -1)).flatten(1, 2)


def _stepwise(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer as a convolution, whose rounding, unlike a matrix product's, does not depend on the batch."""
    return conv2d(values[:, None].permute(0, 3, 1, 2), weight[..., None, None], bias, (1, 1), (0, 0))[:, :, 0].mT


class _AdamW:
    """torch.optim imports the compiler on first use, which takes longer than the whole fit."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters, self.steps = parameters, 0
        self.moments = [(torch.zeros_like(parameter), torch.zeros_like(parameter)) for parameter in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        first_bias, second_bias = (1 - momentum**self.steps for momentum in MOMENTA)
        for parameter, gradient, (mean, square) in zip(self.parameters, gradients, self.moments, strict=True):
            mean.lerp_(gradient, 1 - MOMENTA[0])
            square.lerp_(gradient.square(), 1 - MOMENTA[1])
            parameter.mul_(1 - rate * WEIGHT_DECAY)
            parameter.addcmul_(mean, (square + 1e-16).rsqrt_(), value=-rate * second_bias**0.5 / first_bias)


@torch.enable_grad()
def fit_frame_head(inputs: Sequence[Tensor], targets: Tensor, weights: Tensor, steps: int) -> FrameHead:
    """Minimise the weighted cross-entropy with `targets` [stretches, frames, outputs], from a fixed seed.

    The inputs are standardised inside the first layer's weights, which is cheaper than standardising them.
    """
    generator = torch.Generator().manual_seed(0)
    head = FrameHead([values.shape[2] for values in inputs], targets.shape[2] - FIRST_CLASS)
    parameters = list(head.parameters())
    for weight in (parameter for parameter in parameters if parameter.ndim > 1):
        weight.data.normal_(0, 0.5 * weight[0].numel() ** -0.5, generator=generator)
    head.output.bias.data.copy_(targets.mean((0, 1)).logit(1e-3).repeat(2))
    means = [values[::4].mean((0, 1)) for values in inputs]
    variances = [(values[::4] - mean).square().mean((0, 1)) for values, mean in zip(inputs, means, strict=True)]
    scales = [INPUT_DEVIATION * (variance + variance.mean() + 1e-6).rsqrt() for variance in variances]

    def first_layer(number: int) -> dict[str, Tensor]:
        weight = head.get_parameter(f"inputs.{number}.weight") * scales[number]
        return {"weight": weight, "bias": head.get_parameter(f"inputs.{number}.bias") - weight @ means[number]}

    optimiser, batches = _AdamW(parameters), len(targets) // BATCH
    order = torch.cat([torch.randperm(batches, generator=generator) for _ in range(-(-steps // batches))])
    for step, batch in enumerate(order[:steps].tolist()):
        rows = slice(batch * BATCH, (batch + 1) * BATCH)
        projections = [nn.functional.linear(values[rows], **first_layer(n)) for n, values in enumerate(inputs)]
        logits = head.from_projections(projections, nn.functional.linear)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets[rows], weights[rows])
        share = min((step + 1) / WARMUP_STEPS, 1, 2 * (1 - step / steps))
        optimiser.step(torch.autograd.grad(loss, parameters), LEARNING_RATE * share)
    for number, layer in enumerate(head.inputs):
        layer.load_state_dict(first_layer(number))
    return head.requires_grad_(False)
