"""The DNN's shape and training settings. conf/dnn.yaml has the values, and explains each."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fewsound.config import Config, Fraction
from fewsound.model.settings import Pooling

Layers = Annotated[int, Field(ge=1, le=16)]


Units = Annotated[int, Field(ge=1, le=16384)]


class DnnShape(Config, frozen=True):
    bands: PositiveInt
    context: NonNegativeInt
    layers: int = Field(ge=1, le=100)
    units: PositiveInt

    @property
    def inputs(self) -> int:
        return self.bands * (2 * self.context + 1)

    @property
    def widths(self) -> list[int]:
        """The number of inputs of each hidden layer."""
        return [self.inputs] + [self.units] * (self.layers - 1)


class FrameSampling(Config, frozen=True):
    batch: PositiveInt
    stride: PositiveInt
    min_steps: PositiveInt
    buffer_frames: int = Field(ge=10_000)

    def epoch_frames(self, frames: int) -> int:
        """How many frames an epoch draws from a corpus of `frames`."""
        return max(frames // self.stride, self.min_steps * self.batch)


class RbmSettings(FrameSampling, frozen=True):
    epochs: PositiveInt
    gaussian_rate: PositiveFloat
    rate: PositiveFloat
    momentum: Fraction
    final_momentum: Fraction
    final_momentum_from: PositiveInt
    weight_decay: NonNegativeFloat


class BackpropSettings(FrameSampling, frozen=True):
    rate: PositiveFloat
    momentum: Fraction
    hold_epochs: NonNegativeInt
    min_gain: NonNegativeFloat
    blind_halvings: PositiveInt
    max_epochs: PositiveInt


class DnnSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    fbank: Path
    context: int = Field(ge=0, le=100)
    layers: Layers
    units: Units
    valid_share: float = Field(ge=0, le=0.5)
    pooling: Pooling
    pretrain: RbmSettings
    finetune: BackpropSettings
