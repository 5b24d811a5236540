"""EnvNet-v2's shape and training settings. conf/envnet2.yaml has the values, and explains each."""

from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fewsound.config import Config, Fraction
from fewsound.limits import HIGHEST_RATE, LOWEST_RATE
from fewsound.model.settings import Pooling

ENVNET_HIDDEN_LAYERS = 12


class EnvNetShape(Config, frozen=True):
    window: int = Field(ge=1, le=2**22)
    filters: PositiveInt
    filter_length: PositiveInt
    bands: PositiveInt
    hop_pool: PositiveInt
    patch: PositiveInt
    band_pool: PositiveInt
    channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    dense: PositiveInt
    dropout: float = Field(ge=0, lt=1)
    se_reduction: PositiveInt | None = None

    @property
    def final_map(self) -> tuple[int, int]:
        """Height and width of the last convolution's pooled output."""
        width = (((self.window - self.filter_length) // 2 + 1 - 16) // 2 + 1) // self.hop_pool
        lost = 2 * (self.patch - 1)
        width = (width - lost) // 3
        for kernel in (4, 2, 2):
            width = (width - 2 * (kernel - 1)) // 2
        return (self.bands - lost) // self.band_pool, width

    @model_validator(mode="after")
    def _something_is_left(self) -> Self:
        if min(self.final_map) < 1:
            raise ValueError("nothing is left after the convolutions: raise window or bands, or pool less")
        return self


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


class EnvNetSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    size: str = Field(pattern=r"^[\w-]+$")
    sample_rate: int = Field(ge=LOWEST_RATE, le=HIGHEST_RATE)
    shape: EnvNetShape
    se_reduction: PositiveInt
    pooling: Pooling
    pretrain: BetweenClassSettings
    finetune: BetweenClassSettings
