"""The YAML settings: conf/'s defaults, then the recipe's, then the user's."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from fewsound.config import Config
from fewsound.errors import FewsoundError
from fewsound.files import read_text
from fewsound.models.settings import EncoderShape, EnvNetShape
from fewsound.synthesis.generator import SynthesisSettings
from fewsound.training.settings import (
    BackpropSettings,
    BetweenClassSettings,
    ContrastiveSettings,
    RbmSettings,
    TuningSettings,
)

DEFAULTS = ("common.yaml", "cnn.yaml", "dnn.yaml", "envnet2.yaml")
PATHS = ("fbank", "rwcp_classes")  # keys whose values count from the folder of the file that sets them
Pooling = Literal["mean", "log", "vote"]


class CorpusSettings(Config, frozen=True):
    rwcp_classes: Path
    wsj_set: Literal["si84", "si284"]
    librispeech_part: str | None


class DnnSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    fbank: Path
    context: NonNegativeInt
    layers: PositiveInt
    units: PositiveInt
    valid_share: float = Field(ge=0, le=0.5)
    pooling: Pooling
    pretrain: RbmSettings
    finetune: BackpropSettings


class EnvNetSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    size: str = Field(pattern=r"^[\w-]+$")
    sample_rate: int = Field(ge=1000)
    shape: EnvNetShape
    se_reduction: PositiveInt
    pooling: Pooling
    pretrain: BetweenClassSettings
    finetune: BetweenClassSettings


class CnnSettings(Config, frozen=True):
    shape: EncoderShape
    pretrain: ContrastiveSettings
    finetune: TuningSettings


class Settings(Config, frozen=True):
    models: tuple[str, ...] = Field(min_length=1)
    keep_megabytes: NonNegativeFloat
    corpora: CorpusSettings
    synthesis: SynthesisSettings
    demo: SynthesisSettings
    cnn: CnnSettings
    dnn: DnnSettings
    envnet2: EnvNetSettings

    @classmethod
    def load(cls, root: Path, recipe: str, config: Path | None) -> Self:
        files = [root / "conf" / name for name in DEFAULTS]
        if (own := root / "conf" / "recipes" / f"{recipe}.yaml").exists():
            files.append(own)
        values: dict[str, Any] = {}
        for path in [*files, config] if config else files:
            _merge(values, read_yaml(path), path.parent)
        return cls.parse(values, config or root / "conf")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise FewsoundError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise FewsoundError(f"{path} must hold YAML settings, like those in conf/dnn.yaml")
    return content


def _merge(values: dict[str, Any], changes: dict[str, Any], folder: Path) -> None:
    for key, change in changes.items():
        if isinstance(change, dict) and isinstance(values.setdefault(key, {}), dict):
            _merge(values[key], change, folder)
        else:
            values[key] = folder / Path(change).expanduser() if key in PATHS and isinstance(change, str) else change
