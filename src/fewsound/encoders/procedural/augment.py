"""Changes to mel power that leave a sound what it is: pace, pitch, noise, rumble and the microphone."""

import math

import torch
from torch import Tensor

from fewsound.encoders.procedural.settings import Augmentation
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions

NOISE_FRAMES = 20_000


def uniform(low: float, high: float, count: int, device: torch.device) -> Tensor:
    """A value for each of `count` spectrograms."""
    return low + (high - low) * torch.rand(count, 1, 1, device=device)


def gain(decibels: Tensor) -> Tensor:
    return (decibels.clamp_min(-120) * (math.log(10) / 10)).exp()


class Augmenter:
    """Works on spectrograms [count, frames, bands] whose peaks are about one."""

    def __init__(self, fbank: FbankOptions, settings: Augmentation, device: torch.device) -> None:
        self.settings, self.device = settings, device
        noise = filterbank(fbank)(torch.randn(NOISE_FRAMES * fbank.shift, generator=torch.Generator().manual_seed(0)))
        self.noise = (noise / noise.mean(0)).to(device)
        self.frames = torch.arange(settings.frames, device=device)
        self.bands = torch.arange(fbank.columns, device=device)
        self.height = self.bands / (fbank.columns - 1)

    def moved(self, loops: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
        """A crop of each of these rows of `loops`, at another pace and pitch."""
        pace, shift = torch.randn(2, len(rows), 1, device=self.device)
        frames = (self.frames * (self.settings.pace * pace).clamp(-0.4, 0.28).exp()).long() + starts[:, None]
        crops = loops[rows[:, None], frames % loops.shape[1]].float()
        # On the mel scale, a change of pitch moves the low bands less.
        bands = self.settings.pitch * shift * len(self.bands) * (1 - (-2.4 * self.height).exp())
        source = (self.bands - bands).clamp(0, len(self.bands) - 1)
        return crops @ (1 - (source[:, None] - self.bands[:, None]).abs()).relu()

    def recorded(self, power: Tensor) -> Tensor:
        """With coloured noise, maybe a rumble, an uneven response, and maybe the top cut off as at a lower rate."""
        settings, count = self.settings, len(power)

        def between(low: float, high: float) -> Tensor:
            return uniform(low, high, count, self.device)

        colour = 5 * self._curve(count, len(self.bands)) + between(-35, 5) * self.height
        hiss = gain(colour - colour.amax(2, keepdim=True) + between(-85, settings.noise_db))
        rumble = gain(between(-50, 10) - between(80, 500) * self.height) * (between(0, 1) < settings.rumble)
        gusts = gain(between(0, 6) * self._curve(count, len(self.frames)).mT)
        starts = torch.randint(len(self.noise) - len(self.frames), (count, 1), device=self.device)
        power = power + self.noise[starts + self.frames] * (hiss + rumble * gusts)
        cut = (500 * (self.height - between(0.68, 1)).relu()).clamp_max(80) * (between(0, 1) < settings.low_pass)
        return power * gain(settings.response_db * between(0, 1.5) * self._curve(count, len(self.bands)) - cut)

    def _curve(self, count: int, points: int) -> Tensor:
        knots = torch.randn(count, 1, 6, device=self.device)
        return torch.nn.functional.interpolate(knots, points, mode="linear", align_corners=True)
