"""The procedural encoder's shape and training settings. conf/cnn.yaml has the values, and explains each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fewsound.config import Chance, Config
from fewsound.errors import FewsoundError, suggest
from fewsound.features.options import FbankOptions, Waveform
from fewsound.files import read_json
from fewsound.limits import HIGHEST_RATE, LOWEST_RATE
from fewsound.synthesis.procedural.listening import PROCEDURAL

ENCODER_DESCRIPTION = "encoder.json"
ENCODER_WEIGHTS = "encoder.safetensors"
SHIPPED_ENCODER = Path(__file__).parent / "shipped"
CNN_STAGES = 5
BLOCKS = 2 * CNN_STAGES + 1  # the mean and deviation of each stage, and the fine spectrum
BlockWeights = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=BLOCKS, max_length=BLOCKS)]


class EncoderShape(Config, frozen=True):
    bands: int = Field(ge=16, le=112)
    frame_length: float = Field(ge=20, le=128)
    range_db: float = Field(ge=20, le=120)
    channels: tuple[PositiveInt, ...] = Field(min_length=CNN_STAGES, max_length=CNN_STAGES)
    depths: tuple[Annotated[int, Field(ge=0, le=32)], ...] = Field(min_length=CNN_STAGES, max_length=CNN_STAGES)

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


class EmbeddingSettings(Config, frozen=True):
    """What an embedding depends on, besides the network's shape and weights.

    Encoders and models store these values. The defaults are those of folders that list none, so they must never
    change; a new encoder lists its own.
    """

    sample_rate: int = Field(default=16_000, ge=LOWEST_RATE, le=HIGHEST_RATE)
    remove_offset: bool = True
    low_freq: NonNegativeFloat = 30
    high_freq: PositiveFloat = 7600  # below half the rate, where resamplers differ
    frame_shift: PositiveFloat = 10  # ms
    decibels_per_unit: PositiveFloat = 20  # the network's input is its level above the floor in these units,
    input_centre: float = 1.5  # less this
    attention_power: NonNegativeFloat = 0.15  # in pooling, a frame's weight is its power raised to this
    active_db: PositiveFloat = 45  # frames further below the loudest are pooled only if
    near_frames: int = Field(default=40, ge=0, le=1000)  # they are this close to one that is not
    loud_db: PositiveFloat = 20  # the statistics call frames this near to the loudest "loud"
    spectrum_bands: PositiveInt = 256
    spectrum_frame_length: PositiveFloat = 128
    spectrum_frame_shift: PositiveFloat = 32
    coarse_weights: BlockWeights = (0, 0, 0, 0, 1, 1, 1, 1, 1.5, 1.5, 0)
    fine_weights: BlockWeights = (0.03, 0.03, 0.12, 0.12, 0, 0, 0, 0, 0, 0, 0.7)

    def mel_power(self, bands: int, frame_length: float, frame_shift: float) -> FbankOptions:
        """The options of a filterbank that gives mel power over the encoder's band."""
        return FbankOptions(
            sample_frequency=self.sample_rate,
            frame_length=frame_length,
            frame_shift=frame_shift,
            num_mel_bins=bands,
            low_freq=self.low_freq,
            high_freq=self.high_freq,
            window_type="hanning",
            dither=0,
            preemphasis_coefficient=0,
            use_log_fbank=False,
        )

    @property
    def spectrum(self) -> FbankOptions:
        return self.mel_power(self.spectrum_bands, self.spectrum_frame_length, self.spectrum_frame_shift)


class EncoderDescription(Config, frozen=True):
    """The content of encoder.json, which a model repeats in its model.json."""

    shape: EncoderShape
    embedding: EmbeddingSettings = Field(default_factory=EmbeddingSettings)

    @property
    def fbank(self) -> FbankOptions:
        """The network's input."""
        return self.embedding.mel_power(self.shape.bands, self.shape.frame_length, self.embedding.frame_shift)

    @property
    def front_end(self) -> Waveform:
        return Waveform(sample_frequency=self.embedding.sample_rate)

    @classmethod
    def within(cls, content: Mapping[str, Any], origin: Path) -> Self:
        """The description among the other content of a JSON file."""
        return cls.parse({name: content[name] for name in cls.model_fields if name in content}, origin)

    @classmethod
    def read(cls, folder: Path) -> Self:
        content = read_json(folder / ENCODER_DESCRIPTION)
        if "phones" in content:
            raise FewsoundError(f"{folder} holds a word network, which cannot replace the procedural encoder")
        if "shape" not in content or not (folder / ENCODER_WEIGHTS).is_file():
            raise FewsoundError(f"{folder} is not an encoder: it needs {ENCODER_DESCRIPTION} and {ENCODER_WEIGHTS}")
        return cls.within(content, folder)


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
        """What each process of a distributed run renders and trains on."""
        parts = {"batch": self.batch // processes, "pool": self.pool // processes, "fresh": self.fresh / processes}
        if self.batch % processes:
            raise FewsoundError(f"cnn.pretrain.batch is {self.batch}, which {processes} processes cannot share equally")
        return self.parse(self.model_dump() | parts, f"cnn.pretrain, shared among {processes} processes")


class CnnSettings(Config, frozen=True):
    shape: EncoderShape
    pretrain: ContrastiveSettings
    finetune: TuningSettings
