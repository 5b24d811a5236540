"""What jobs request from Slurm. conf/slurm.yaml has the values, and explains each."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fewsound.config import Config

Sbatch = dict[
    Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], bool | int | Annotated[str, Field(pattern=r"^[^\n]+$")]
]


class Request(Config, frozen=True):
    cpus: PositiveInt
    memory_gb: PositiveFloat
    gpus: NonNegativeInt | None
    hours: PositiveFloat
    sbatch: Sbatch


class SlurmSettings(Config, frozen=True):
    workers: PositiveInt
    sbatch: Sbatch
    features: Request
    training: Request
    scoring: Request
