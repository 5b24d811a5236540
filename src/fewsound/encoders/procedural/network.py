"""The convolutional stages of the procedural encoder."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import as_image, conv2d
from fewsound.backend.weights import Module, load_weights, restored, save_weights
from fewsound.encoders.procedural.settings import ENCODER_DESCRIPTION, ENCODER_WEIGHTS, EncoderDescription
from fewsound.files import write_json


class Residual(nn.Module):
    def __init__(self, channels: int, kernel: tuple[int, int]) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, kernel, padding=(kernel[0] // 2, kernel[1] // 2), bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.conv(maps)).add_(maps).relu_()


class Folded(nn.Module):
    """A convolution with its batch norm folded in."""

    weight: Tensor
    bias: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        fused = nn.utils.fuse_conv_bn_eval(conv, norm).state_dict()
        self.register_buffer("weight", fused["weight"].contiguous(memory_format=torch.channels_last))
        self.register_buffer("bias", fused["bias"])
        self.stride, self.padding = conv.stride, [size // 2 for size in conv.kernel_size]

    def forward(self, maps: Tensor) -> Tensor:
        return conv2d(maps, self.weight, self.bias, self.stride, self.padding)


def folded(network: Module) -> Module:
    """A copy that only runs forward, and does so faster."""
    copy = deepcopy(network).eval()
    for parent in list(copy.modules()):
        for (name, conv), (following, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(name, Folded(conv, norm))
                parent.add_module(following, nn.Identity())
    return copy


class JoinBands(nn.Module):
    """Makes the bands into channels."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 3, 2, 1).flatten(2)[:, None].permute(0, 3, 1, 2)


class ConvNetwork(nn.Module):
    """Each stage but the last halves time and frequency; the last joins the bands and looks along time."""

    def __init__(self, description: EncoderDescription) -> None:
        super().__init__()
        self.description, self.stages = description, nn.ModuleList()
        shape = self.shape = description.shape
        for number, (channels, depth) in enumerate(zip(shape.channels, shape.depths, strict=True)):
            if number == len(shape.channels) - 1:
                entry, kernel = [JoinBands(), nn.Conv2d(shape.widths[-2], channels, 1, bias=False)], (1, 3)
            else:
                inputs, size = (shape.channels[number - 1], 3) if number else (1, 5)
                entry, kernel = [nn.Conv2d(inputs, channels, size, 2, size // 2, bias=False)], (3, 3)
            blocks = [Residual(channels, kernel) for _ in range(depth)]
            self.stages.append(nn.Sequential(*entry, nn.BatchNorm2d(channels), nn.ReLU(inplace=True), *blocks))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def untrained(self) -> bool:
        return not self.get_buffer("stages.0.1.num_batches_tracked")

    def stored(self) -> dict[str, Tensor]:
        """The state as it is saved, with the convolutions in 16 bits."""
        return {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in self.state_dict().items()}

    def save(self, folder: Path) -> None:
        """Write an encoder folder."""
        save_weights(folder, self.stored(), ENCODER_WEIGHTS)
        write_json(folder / ENCODER_DESCRIPTION, self.description.model_dump())

    @classmethod
    def load(cls, folder: Path) -> "ConvNetwork":
        description = EncoderDescription.read(folder)
        return restored(
            lambda: cls(description), load_weights(folder, ENCODER_WEIGHTS), folder / ENCODER_WEIGHTS
        ).eval()

    def relative(self, power: Tensor) -> Tensor:
        """Mel power [clips, frames, bands] as a share of each clip's peak, over a floor."""
        return power / power.amax((1, 2), keepdim=True).clamp_min(1e-20) + 10 ** (-self.shape.range_db / 10)

    def image(self, relative: Tensor) -> Tensor:
        """The input [clips, 1, bands, frames] of the first stage."""
        settings = self.description.embedding
        levels = (10 * relative.log10() + self.shape.range_db) / settings.decibels_per_unit - settings.input_centre
        return as_image(levels.mT)

    def maps(self, relative: Tensor) -> Iterator[tuple[Tensor, int]]:
        """The output [clips, channels, bands, steps] of each stage, and the frames in one of its steps."""
        maps = self.image(relative)
        for stage, stride in zip(self.stages, self.shape.strides, strict=True):
            maps = stage(maps)
            yield maps, stride

    def forward(self, power: Tensor, stages: tuple[int, ...]) -> list[Tensor]:
        """The pooled mean and deviation of some stages, which count from 1."""
        relative = self.relative(power)
        energy = relative.sum(2)
        return [
            torch.cat(weighted_moments(maps, self.attention(energy, stride)), 1)
            for number, (maps, stride) in enumerate(self.maps(relative), 1)
            if number in stages
        ]

    def attention(self, energy: Tensor, stride: int) -> Tensor:
        """The weight of each step in pooling, from the energy [clips, frames] around it."""
        smoothed = nn.functional.avg_pool1d(energy[:, None], stride + 1, stride, stride // 2)[:, 0]
        return smoothed**self.description.embedding.attention_power


def weighted_moments(maps: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean and deviation over time of each channel in each band: two of [clips, bands x channels]."""
    values = maps.permute(0, 2, 3, 1)
    weights = (weights / weights.sum(1, keepdim=True))[:, None, None].to(values.dtype)
    mean = weights @ values
    variance = weights @ (values - mean).square()
    return mean.flatten(1).float(), (variance.flatten(1).float() + 1e-5).sqrt()
