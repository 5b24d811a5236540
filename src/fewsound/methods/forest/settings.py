"""The size of the random forest."""

from pydantic import Field, PositiveInt

from fewsound.config import Config

FOREST_TREES = 200


class ForestShape(Config, frozen=True):
    trees: PositiveInt
    nodes: PositiveInt
    depth: int = Field(ge=0, le=100_000)
