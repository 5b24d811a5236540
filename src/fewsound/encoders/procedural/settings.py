"""The procedural encoder's shape and training settings. conf/cnn.yaml has the values, and explains each."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fewsound.config import Chance, Config
from fewsound.errors import FewsoundError, suggest
from fewsound.features.options import FbankOptions, Waveform
from fewsound.files import read_json
from fewsound.synthesis.procedural.listening import PROCEDURAL

ENCODER_DESCRIPTION = "encoder.json"


ENCODER_WEIGHTS = "encoder.safetensors"


CNN_STAGES = 5


CNN_RATE = 16_000


CNN_FRONT_END = Waveform(sample_frequency=CNN_RATE)


SHIPPED_ENCODER = Path(__file__).parent / "shipped"


class EncoderShape(Config, frozen=True):
    bands: int = Field(ge=16, le=112)
    frame_length: float = Field(ge=20, le=128)
    range_db: float = Field(ge=20, le=120)
    channels: tuple[PositiveInt, ...] = Field(min_length=CNN_STAGES, max_length=CNN_STAGES)
    depths: tuple[Annotated[int, Field(ge=0, le=32)], ...] = Field(min_length=CNN_STAGES, max_length=CNN_STAGES)

    @property
    def fbank(self) -> FbankOptions:
        return power_bands(self.bands, self.frame_length)

    @property
    def strides(self) -> list[int]:
        """The frames in one time step of each stage."""
        return [2 ** min(number, CNN_STAGES - 1) for number in range(1, CNN_STAGES + 1)]

    @property
    def reach(self) -> int:
        """The frames on either side of its own that a step of the last stage sees."""
        entries = 2 + sum(self.strides[:-2])
        return entries + sum(depth * stride for depth, stride in zip(self.depths, self.strides, strict=True))

    @property
    def widths(self) -> list[int]:
        """The values in one time step of each stage."""
        bands = [-(-self.bands // stride) for stride in self.strides[:-1]] + [1]
        return [count * channels for count, channels in zip(bands, self.channels, strict=True)]


def encoder_shape(folder: Path) -> EncoderShape:
    description = read_json(folder / ENCODER_DESCRIPTION)
    if "shape" not in description or not (folder / ENCODER_WEIGHTS).is_file():
        raise FewsoundError(f"{folder} is not an encoder: it needs {ENCODER_DESCRIPTION} and {ENCODER_WEIGHTS}")
    return EncoderShape.parse(description["shape"], folder)


def power_bands(bands: int, frame_length: float, frame_shift: float = 10) -> FbankOptions:
    """The cnn's filterbanks stop short of half the rate, where resamplers differ."""
    return FbankOptions(
        sample_frequency=CNN_RATE,
        frame_length=frame_length,
        frame_shift=frame_shift,
        num_mel_bins=bands,
        low_freq=30,
        high_freq=7600,
        window_type="hanning",
        dither=0,
        preemphasis_coefficient=0,
        use_log_fbank=False,
    )


class Augmentation(Config, frozen=True):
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
    disturbance: Augmentation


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
    disturbance: Augmentation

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


class CnnSettings(Config, frozen=True):
    shape: EncoderShape
    pretrain: ContrastiveSettings
    finetune: TuningSettings
