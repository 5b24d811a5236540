"""What planning must know of the networks, without importing torch: their shapes and file names."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fewsound.config import Config

DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
ENVNET_HIDDEN_LAYERS = 12


class DnnShape(Config, frozen=True):
    bands: PositiveInt
    context: NonNegativeInt
    layers: PositiveInt
    units: PositiveInt

    @property
    def inputs(self) -> int:
        return self.bands * (2 * self.context + 1)

    @property
    def widths(self) -> list[int]:
        """The number of inputs of each hidden layer."""
        return [self.inputs] + [self.units] * (self.layers - 1)


class EnvNetShape(Config, frozen=True):
    window: PositiveInt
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
