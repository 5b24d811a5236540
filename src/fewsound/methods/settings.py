"""What a method is told about the experiment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat

from fewsound.config import Config
from fewsound.encoders.procedural.settings import CnnSettings
from fewsound.methods.dbn.settings import DnnSettings
from fewsound.methods.envnet.settings import EnvNetSettings


class MethodSettings(Config, frozen=True):
    """The methods' part of the YAML settings. The files in conf/ have the values, and explain each."""

    keep_megabytes: NonNegativeFloat
    cnn: CnnSettings
    dnn: DnnSettings
    envnet2: EnvNetSettings


@dataclass(frozen=True)
class MethodOptions:
    """The methods' part of the command line: --seed, --nproc, --encoder, --layers and --units."""

    pretrain_dir: Path  # where pre-training jobs put their folders
    seed: int
    nproc: int
    encoder: Literal["shipped", "retrain"] | Path
    layers: tuple[int, ...]
    units: tuple[int, ...]
    defaults: MethodSettings  # the settings as they would be without --config
