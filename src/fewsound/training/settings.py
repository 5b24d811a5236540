"""Hyper-parameters. The values, and what each means, are in conf/."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fewsound.config import Config
from fewsound.errors import FewsoundError, suggest
from fewsound.models.settings import CNN_STAGES
from fewsound.synthesis.procedural.listening import PROCEDURAL

Fraction = Annotated[float, Field(ge=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]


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


class BetweenClassSettings(Config, frozen=True):
    epochs: PositiveInt
    rate: PositiveFloat
    warmup_epochs: NonNegativeInt
    drops: tuple[Fraction, ...]
    batch: PositiveInt
    momentum: float = Field(gt=0, lt=1)
    weight_decay: NonNegativeFloat
    stretch: float = Field(ge=1, le=4)
    gain_db: NonNegativeFloat

    def rate_at(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 1."""
        drops = 1 if epoch <= self.warmup_epochs else sum(epoch > share * self.epochs for share in self.drops)
        return self.rate * 0.1**drops


class Disturbance(Config, frozen=True):
    frames: int = Field(ge=32, le=1024)
    pace: NonNegativeFloat
    pitch: NonNegativeFloat
    noise_db: float
    rumble: Chance
    response_db: NonNegativeFloat
    low_pass: Chance


class TuningSettings(Config, frozen=True):
    steps: PositiveInt
    batch: int = Field(ge=2)
    rate: PositiveFloat
    scratch_rate: PositiveFloat
    disturbance: Disturbance


class ContrastiveSettings(Config, frozen=True):
    steps: PositiveInt
    batch: int = Field(ge=2)
    rate: PositiveFloat
    muon_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    temperature: PositiveFloat
    losses: dict[Annotated[int, Field(ge=1, le=CNN_STAGES)], NonNegativeFloat]
    voices: dict[str, NonNegativeInt]
    spread: float = Field(ge=0, le=0.25)
    pool: PositiveInt
    chunk: PositiveInt
    fresh: NonNegativeFloat
    layered: Chance
    backgrounds: Chance
    background_db: float
    disturbance: Disturbance

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for voice in set(self.voices) - set(PROCEDURAL.classes):
            raise ValueError(f"unknown voice '{voice}'. {suggest(voice, PROCEDURAL.classes)}")
        if not (any(self.voices.values()) and any(self.losses.values())):
            raise ValueError("voices and losses each need a share above 0")
        if self.pool // self.chunk * self.chunk < self.batch:
            raise ValueError("the pool's whole chunks must hold at least one batch")
        return self

    def divided(self, processes: int) -> Self:
        """What each process of a team renders and trains on."""
        parts = {"batch": self.batch // processes, "pool": self.pool // processes, "fresh": self.fresh / processes}
        if self.batch % processes:
            raise FewsoundError(f"cnn.pretrain.batch is {self.batch}, which {processes} processes cannot share equally")
        return self.parse(self.model_dump() | parts, f"cnn.pretrain, shared among {processes} processes")

    def share_at(self, step: int) -> float:
        """The share of the full rates: a short rise, a plateau, and a straight fall over the last 70% of the steps."""
        return min((step + 1) / 25, 1, (1 - step / self.steps) / 0.7)
