"""What planning must know of the networks, without importing torch: their shapes and file names."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fewsound.config import Config
from fewsound.errors import FewsoundError
from fewsound.features.options import FbankOptions, Waveform
from fewsound.files import read_json

DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
ENCODER_DESCRIPTION = "encoder.json"
ENCODER_WEIGHTS = "encoder.safetensors"
ENVNET_HIDDEN_LAYERS = 12
CNN_STAGES = 5
CNN_RATE = 16_000
CNN_FRONT_END = Waveform(sample_frequency=CNN_RATE)
SHIPPED_ENCODER = Path(__file__).parents[1] / "encoder"
FOREST_TREES = 200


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


class ForestShape(Config, frozen=True):
    trees: PositiveInt
    nodes: PositiveInt
    depth: int = Field(ge=0, le=100_000)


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
