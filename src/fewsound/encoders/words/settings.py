"""The word network's shape and training settings. conf/words.yaml has the values, and explains each."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fewsound.config import Chance, Config
from fewsound.encoders.procedural.settings import EmbeddingSettings
from fewsound.features.options import FbankOptions
from fewsound.synthesis.words.phones import PHONES

SHIPPED_WORDS = Path(__file__).parent / "shipped"


class WordShape(Config, frozen=True):
    """All that the embedding depends on, apart from the weights."""

    bands: int = Field(ge=16, le=80, multiple_of=8)
    range_db: float = Field(ge=20, le=120)
    channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    depth: int = Field(ge=0, le=32)
    phones: int = Field(ge=2)
    parts: int = Field(ge=2, le=32)
    frames: int = Field(ge=32, le=1024, multiple_of=2)

    @property
    def fbank(self) -> FbankOptions:
        return EmbeddingSettings(low_freq=60).mel_power(self.bands, frame_length=25, frame_shift=10)


class WordTraining(Config, frozen=True):
    steps: PositiveInt
    batch: int = Field(ge=2, le=1024)
    rate: PositiveFloat
    muon_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    temperature: PositiveFloat
    phone_loss: NonNegativeFloat
    syllables: dict[Annotated[int, Field(ge=1, le=8)], PositiveFloat] = Field(min_length=1)
    near_misses: Chance
    accent: Chance
    rooms: Chance
    narrow: Chance
    trimmed: Chance
    noise_db: tuple[float, float]
    response_db: NonNegativeFloat
    finishing_batches: PositiveInt


class WordSettings(Config, frozen=True):
    shape: WordShape
    training: WordTraining

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shape.phones != len(PHONES):
            raise ValueError(f"shape.phones must be {len(PHONES)}, the number that the generator has")
        return self
