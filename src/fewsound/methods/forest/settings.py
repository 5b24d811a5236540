"""The size of the random forest."""

from pydantic import Field, PositiveInt

from fewsound.config import Config
from fewsound.features.options import Waveform

FOREST_TREES = 200
FRONT_END = Waveform(sample_frequency=16_000)


class ForestShape(Config, frozen=True):
    trees: PositiveInt
    nodes: PositiveInt
    depth: int = Field(ge=0, le=100_000)
