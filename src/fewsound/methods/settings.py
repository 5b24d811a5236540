"""What a method is told about the experiment."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeFloat

from fewsound.config import Config
from fewsound.encoders.names import PROCEDURAL
from fewsound.encoders.procedural.settings import CnnSettings
from fewsound.methods.dbn.settings import DnnSettings
from fewsound.methods.envnet.settings import EnvNetSettings

DEFAULT_ENCODER, RETRAIN = ((PROCEDURAL,),), "retrain"  # values of --encoder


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
    encoder: tuple[tuple[str, ...], ...]  # the names of the encoders that are joined, for each model to compare
    layers: tuple[int, ...]
    units: tuple[int, ...]
    defaults: MethodSettings  # the settings as they would be without --config
