"""What jobs request from Slurm. Recipes take the values from conf/slurm.yaml, which explains each."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fewsound.config import Config

Sbatch = dict[
    Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], bool | int | Annotated[str, Field(pattern=r"^[^\n]+$")]
]


class Request(Config, frozen=True):
    """The resources of one worker. With `gpus` None, it gets a GPU only under --device cuda."""

    cpus: PositiveInt = 1
    memory_gb: PositiveFloat = 4
    gpus: NonNegativeInt | None = None
    hours: PositiveFloat = 24
    sbatch: Sbatch = Field(default_factory=dict)


class SlurmSettings(Config, frozen=True):
    """Jobs that have a workload make the `training` request, and others the one that `Job.request` names."""

    workers: PositiveInt = 16
    sbatch: Sbatch = Field(default_factory=dict)
    features: Request = Field(default_factory=Request)
    training: Request = Field(default_factory=Request)
    scoring: Request = Field(default_factory=Request)
