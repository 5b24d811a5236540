"""The random parameters of a batch of sounds."""

import math

import torch
from torch import Tensor


class Knobs:
    """Settings for `patches` sounds, each played `takes` times. Row `patch * takes + take` is one take.

    A knob is drawn once for a patch, and each take moves it by about `spread` of its range.
    What `fresh` and `noise` return is new in every take. A knob's `name` is there for the reader of a voice.
    """

    def __init__(self, patches: int, takes: int, spread: float, generator: torch.Generator) -> None:
        self.takes, self.spread, self.generator = takes, spread, generator
        self.device = generator.device
        self.rows = patches * takes

    def fresh(self, *shape: int) -> Tensor:
        return torch.rand(self.rows, *shape or (1,), generator=self.generator, device=self.device)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(self.rows, *shape or (1,), generator=self.generator, device=self.device)

    def fixed(self, count: int = 1) -> Tensor:
        """Uniform values that all takes of a patch share."""
        return self.fresh(count)[:: self.takes].repeat_interleave(self.takes, 0)

    def chance(self, name: str, probability: float) -> Tensor:
        """A switch: 1 or 0 for all takes of a patch."""
        return (self.fixed() < probability).float()

    def linear(self, name: str, low: float, high: float, count: int = 1) -> Tensor:
        moved = self.fixed(count) + self.spread * self.noise(count)
        return low + (high - low) * (1 - (1 - moved.abs()).abs())  # reflected at both ends of the range

    def log(self, name: str, low: float, high: float, count: int = 1) -> Tensor:
        return self.linear(name, math.log(low), math.log(high), count).exp()

    def sometimes(self, name: str, probability: float, low: float, high: float) -> Tensor:
        """An amount that is 0 in the other patches."""
        return self.chance(name, probability) * self.linear(name, low, high)
