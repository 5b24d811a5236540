"""The word network: convolutions that name phones, and their means over successive parts of the word."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import as_image
from fewsound.encoders.procedural.network import JoinBands, Residual
from fewsound.encoders.words.settings import WordShape

PACE_POWER = 0.65  # a step's weight in the parts is its amplitude raised to this, if it is speech


class WordFeatures(NamedTuple):
    """The network's outputs for a batch of clips. A step is two frames."""

    scores: Tensor  # [clips, steps, phones], with silence first
    parts: Tensor  # [clips, parts, channels]
    spread: Tensor  # [clips]: the deviation of the speech over time, in steps

    def summary(self) -> Tensor:
        """[clips, 2 x channels]: the mean and deviation of the parts, which tell words from other sounds."""
        parts = nn.functional.normalize(self.parts.float(), dim=2)
        mean = parts.mean(1, keepdim=True)
        return torch.cat([mean[:, 0], (parts - mean).square().mean(1).sqrt()], 1)


def _layer(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class WordNetwork(nn.Module):
    """`whitening` and `probe` are fitted after the rest has been trained."""

    def __init__(self, shape: WordShape) -> None:
        super().__init__()
        self.shape = shape
        first, second, third, width = shape.channels
        self.entry = nn.Sequential(*_layer(1, first, (5, 5), (2, 2)))
        self.lower = nn.Sequential(
            *_layer(first, second, (3, 3), (2, 1)),
            *_layer(second, third, (3, 1), (2, 1)),
            JoinBands(),
            *_layer(third * shape.bands // 8, width, (1, 1), (1, 1)),
        )
        self.context = nn.Linear(width, width)
        self.middle = nn.Sequential(*(Residual(width, (1, 3)) for _ in range(shape.depth)))
        self.phones = nn.Linear(width, shape.phones)
        self.whitening = nn.Linear(width, width).requires_grad_(False)
        self.probe = nn.Linear(2 * width, 1).requires_grad_(False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, power: Tensor) -> WordFeatures:
        """From mel power [clips, frames, bands] at any level."""
        relative = power / power.amax((1, 2), keepdim=True).clamp_min(1e-20)
        levels = (relative * 10 ** (self.shape.range_db / 10) + 1).log10()
        maps = self.lower(self.entry(as_image(levels.mT / 2 - 1)))
        amplitude = nn.functional.avg_pool1d(relative.sum(2)[:, None], 2).sqrt().clamp_min(1e-12)
        voice = (amplitude / amplitude.sum(2, keepdim=True)) @ maps[:, :, 0].mT  # lets each step allow for the speaker
        features = self.middle(maps + self.context(voice).mT[..., None])[:, :, 0].mT
        scores = self.phones(features).float()
        speech = 1 - scores.detach().softmax(2)[..., 0]
        pace = (speech.square() * amplitude[:, 0] ** PACE_POWER).clamp_min(1e-12)
        weights, steps = pace / pace.sum(1, keepdim=True), torch.arange(pace.shape[1], device=pace.device)
        spread = (weights * (steps - (weights * steps).sum(1, keepdim=True)).square()).sum(1).sqrt()
        return WordFeatures(scores, self._shares(pace) @ features, spread)

    def _shares(self, pace: Tensor) -> Tensor:
        """[clips, parts, steps]: overlapping parts that hold equal shares of the weights `pace` [clips, steps]."""
        places = (pace.cumsum(1) - pace / 2) / pace.sum(1, keepdim=True) * self.shape.parts
        centres = torch.arange(self.shape.parts, device=pace.device)[:, None] + 0.5
        weights = (-(places[:, None] - centres).square()).clamp_min(-30).exp() * pace[:, None]
        return weights / weights.sum(2, keepdim=True)

    def whitened(self, parts: Tensor) -> Tensor:
        """Unit vectors, shrunk in the directions in which takes of one word differ."""
        return nn.functional.normalize(self.whitening(nn.functional.normalize(parts, dim=2)), dim=2)
