"""A source-filter model: from takes of words to the spectra of their voiced and noisy parts, every 10 ms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fewsound.synthesis.words.articulation import Segment

FRAME_SECONDS = 0.01
LOWEST_PITCH, HIGHEST_PITCH = 45, 450
UPPER_FORMANTS = (3450, 4450, 5500)
BANDWIDTHS = (75, 100, 150, 220, 300, 400)
TUBE_PERIOD = 12_000  # Hz. The six resonances repeat, mirrored, as those of a tube do; this stands for all higher ones


class Speech(NamedTuple):
    voiced: Tensor  # [takes, frames, frequencies]: power density, to be filled with harmonics
    noisy: Tensor  # the same, to be filled with noise
    pitch: Tensor  # [takes, frames, 1]
    phones: Tensor  # [takes, frames]: numbers in PHONES


def power_of(decibels: Tensor) -> Tensor:
    return (decibels * (math.log(10) / 10)).exp()


class Speakers:
    """A random voice for each take. A take that is too long for `frames` is hurried."""

    def __init__(
        self, takes: Sequence[Sequence[Segment]], frames: int, hertz: Tensor, generator: torch.Generator | None = None
    ) -> None:
        self.count, self.frames, self.hertz = len(takes), frames, hertz
        self.generator = generator
        longest = max(map(len, takes))
        table = np.array([[*take, *[take[-1]] * (longest - len(take))] for take in takes], np.float32)
        self.targets = dict(zip(Segment._fields, torch.from_numpy(table).split(1, 2), strict=True))
        seconds, room = self.targets["seconds"], frames * FRAME_SECONDS - 0.06
        seconds = seconds * (room * self._uniform(0.85, 1) / seconds.sum(1, keepdim=True)).clamp_max(1)
        start = 0.02 + (room - seconds.sum(1, keepdim=True)) * self._uniform(0, 1)
        self.seconds, borders = seconds, start + seconds.cumsum(1)[:, :-1]
        self.since = (torch.arange(frames) * FRAME_SECONDS)[:, None] - borders.mT  # [takes, frames, borders]
        self.progress = (self.since[..., :1] / seconds.sum(1, keepdim=True)).clamp(0, 1)
        height = self._uniform(0, 1)  # from a large man to a small woman or a child
        self.scale = (-0.08 + 0.3 * height + self._normal(0.035)).exp()
        self.mean_pitch = 92 * (0.95 * height + self._normal(0.16)).exp()
        self.creak = self.progress > self._uniform(0.45, 2.2)
        self.slow, self.fast = self._formant_ramps(), self._source_ramps()

    def _uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1, 1, generator=self.generator)

    def _gaussian(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator)

    def _normal(self, deviation: float, size: int = 1) -> Tensor:
        return deviation * self._gaussian(1, size)

    def _wander(self, deviation: float, frames_apart: int, size: int = 1) -> Tensor:
        """Smooth random curves [takes, frames, size]."""
        knots = deviation * self._gaussian(size, self.frames // frames_apart + 2)
        return nn.functional.interpolate(knots, self.frames, mode="linear", align_corners=True).mT

    def _formant_ramps(self) -> Tensor:
        openness, glide = self.targets["openness"], self.targets["glide"]
        opening = openness.diff(dim=1)
        width = torch.where(opening > 0, glide[:, :-1], glide[:, 1:]) * self._uniform(0.9, 1.6)
        return _ramp(self.since / width.mT - 0.35 * opening.mT)

    def _source_ramps(self) -> Tensor:
        edge, silent = self.targets["edge"], self.targets["seconds"] == 0
        width = torch.minimum(edge[:, :-1], edge[:, 1:]) * self._uniform(0.8, 1.8)
        width = torch.where(silent[:, 1:], edge[:, 1:].minimum(2 * self.seconds[:, :-1]), width)
        width[:, 0] = edge[:, 0].clamp_max(0.06)
        return _ramp(self.since / width.clamp_min(0.008).mT)

    def _level(self, decibels: Tensor) -> Tensor:
        """Power over time. It moves along its fourth root, which is near to loudness."""
        return _path(power_of(decibels / 4), self.fast).square().square()

    def _formants(self, nasal: Tensor) -> Tensor:
        lower = _path(torch.cat([self.targets[name] for name in ("f1", "f2", "f3")], 2), self.slow)
        neutral = torch.tensor([480.0, 1450, 2500])
        lower = neutral * (lower / neutral) ** (1 + self._normal(0.12, 3))  # some speak more clearly than others
        lower[..., :1] += (self._normal(45) + 20) * (1 - lower[..., :1] / 900)  # and some never close the jaw
        upper = torch.tensor(UPPER_FORMANTS) + (lower[..., 2:] - 2500) * torch.tensor([0.3, 0.1, 0])
        murmur = torch.tensor([250.0, 1150, 2300]) * self._normal(0.12, 3).exp()
        lower = torch.lerp(lower, murmur, (2 * nasal - 1).relu() * torch.tensor([1, 0.5, 0.5]))
        own = self._normal(1, 6) * torch.tensor([0.07, 0.04, 0.045, 0.06, 0.04, 0.03]) + self._wander(0.028, 6, 6)
        return torch.cat([lower, upper], 2) * own.exp()

    def _resonances(self, formants: Tensor, bandwidths: Tensor) -> Tensor:
        """The power gain of resonators in cascade."""
        cosines = (self.hertz / self.scale * (math.tau / TUBE_PERIOD)).cos()
        angles = formants * (math.tau / TUBE_PERIOD)
        centres, widths = angles.cos(), (bandwidths * (math.pi / TUBE_PERIOD) * angles.sin()).square()
        product = torch.ones(())
        for centre, width in zip(centres.split(1, 2), widths.split(1, 2), strict=True):
            product = (cosines - centre).square_().add_(width).mul_(product)
        return product.reciprocal_()

    def _bump(self, centre: Tensor, width: float) -> Tensor:
        return 1 / (1 + ((self.hertz - centre) / width).square())

    def _pitch(self) -> Tensor:
        slope, arch = self._normal(0.25) - 0.18, self._normal(0.12) + 0.05
        contour = slope * (self.progress - 0.4) + arch * (math.pi * self.progress).sin() + self._wander(0.025, 5)
        creak = self.creak * (0.25 * self._gaussian(self.frames, 1) - 0.6)
        return (self.mean_pitch * (contour + creak).exp()).clamp(LOWEST_PITCH, HIGHEST_PITCH)

    def _friction(self, tract: Tensor) -> Tensor:
        targets = self.targets
        octaves = (self.hertz / (targets["peak"] * self.scale)).log2()
        slopes = torch.where(octaves < 0, targets["rise"] * octaves, -targets["fall"] * octaves)
        spectra = _normalised(power_of(slopes) + power_of(targets["floor"]), self.hertz)
        spectra = _path((spectra * power_of(targets["friction"])).sqrt().sqrt(), self.fast).square().square()
        colour = (tract.log() * self._uniform(0.05, 0.35)).exp()
        return spectra * colour / colour.mean(2, keepdim=True) * power_of(self._wander(2, 3))

    def _texture(self) -> Tensor:
        """What the formulas leave out of a real tract, as random gains that drift over time and frequency."""
        knots = self._gaussian(1, self.frames // 8 + 2, 14) * self._uniform(1, 4.5)[..., None]
        knots = knots + self._gaussian(1, 1, 14) * 3
        size = (self.frames, len(self.hertz))
        return power_of(nn.functional.interpolate(knots, size, mode="bilinear", align_corners=True)[:, 0])

    def speak(self) -> Speech:
        targets, hertz = self.targets, self.hertz
        nasal, muffled = (_path(targets[name], self.fast) for name in ("nasal", "muffled"))
        voicing, aspiration = self._level(targets["voicing"]), self._level(targets["aspiration"])
        voicing = voicing * power_of(self._uniform(-12, 2) * (self.progress - 0.3).relu())
        formants = self._formants(nasal)
        bandwidths = (
            torch.tensor(BANDWIDTHS) * (self._normal(0.25) + self._normal(0.25, 6) + self._wander(0.2, 10, 6)).exp()
        )
        bandwidths = bandwidths + nasal * self._uniform(0.3, 2) * torch.tensor([90, 150, 120, 100, 0, 0])
        tract = self._resonances(formants, bandwidths)

        # A softer voice has weaker high harmonics.
        corner = 3000 * self._normal(0.8).exp() * (voicing + 1e-3) ** self._uniform(0, 0.35) * (-3 * muffled).exp()
        low = self.mean_pitch * self._uniform(0.8, 2.2)
        source = hertz.square() / (hertz.square() + low.square()).square() * (hertz / 500) ** self._uniform(-0.3, 0.9)
        nose = 1 + nasal * self._uniform(0, 6) * self._bump(260 * self.scale, 90)
        nose = nose * (1 - nasal * self._uniform(0.4, 0.97) * self._bump(self._uniform(550, 1300), 350))
        side = self._bump(self._uniform(800, 2400) * self.scale, 130)  # a resonance of the nose or the windpipe
        nose = nose * (1 + (nasal.clamp_max(0.5) + 0.1) * self._uniform(0, 4).square() * side)
        voiced = _normalised(tract * source * nose / (1 + (hertz / corner).square()), hertz)
        voiced = voiced * voicing * power_of(self._wander(1.2, 4) + self._wander(1, 1) * (1 + 3 * self.creak))
        breath = (hertz / (2800 * self._normal(0.5).exp())) ** 3
        breath = (breath / (1 + breath) + power_of(self._uniform(-32, -12))).clamp_max(1)

        above_first = ((hertz - formants[..., :1]).square() + 80**2) / (hertz.square() + 700**2)
        whisper = _normalised(tract * above_first / (1 + (hertz / self._uniform(1000, 5000)).square()), hertz)
        noisy = voiced * breath + whisper * aspiration + self._friction(tract)
        texture, numbers = self._texture(), (self.since >= 0).sum(2)
        phones = targets["phone"][..., 0].long().gather(1, numbers)
        return Speech(voiced * (1 - breath) * texture, noisy * texture, self._pitch(), phones)


def _ramp(place: Tensor) -> Tensor:
    """A smooth step from 0 at -0.5 to 1 at 0.5."""
    share = (place + 0.5).clamp(0, 1)
    return share.square() * (3 - 2 * share)


def _path(targets: Tensor, ramps: Tensor) -> Tensor:
    """[takes, frames, values], from targets [takes, segments, values]. A short segment falls short of its target."""
    return torch.baddbmm(targets[:, :1], ramps, targets.diff(dim=1)).clamp(targets.amin(1, True), targets.amax(1, True))


def _normalised(density: Tensor, hertz: Tensor) -> Tensor:
    """With a total power of one."""
    return density / (density @ torch.gradient(hertz)[0])[..., None]
