"""The YAML settings: conf/'s defaults, then the recipe's, then the user's."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fewsound.config import Config
from fewsound.errors import FewsoundError
from fewsound.files import read_text
from fewsound.limits import HIGHEST_RATE, LOWEST_RATE
from fewsound.models.settings import EncoderShape, EnvNetShape
from fewsound.recipe.options import Layers, Units
from fewsound.synthesis.generator import SynthesisSettings
from fewsound.training.settings import (
    BackpropSettings,
    BetweenClassSettings,
    ContrastiveSettings,
    RbmSettings,
    TuningSettings,
)

DEFAULTS = ("common.yaml", "cnn.yaml", "dnn.yaml", "envnet2.yaml", "slurm.yaml")
PATHS = ("fbank", "rwcp_classes")  # keys whose values count from the folder of the file that sets them
Pooling = Literal["mean", "log", "vote"]
Sbatch = dict[
    Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], bool | int | Annotated[str, Field(pattern=r"^[^\n]+$")]
]


class CorpusSettings(Config, frozen=True):
    rwcp_classes: Path
    wsj_set: Literal["si84", "si284"]
    librispeech_part: str | None


class DnnSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    fbank: Path
    context: int = Field(ge=0, le=100)
    layers: Layers
    units: Units
    valid_share: float = Field(ge=0, le=0.5)
    pooling: Pooling
    pretrain: RbmSettings
    finetune: BackpropSettings


class EnvNetSettings(Config, frozen=True):
    sources: tuple[str, ...] = Field(min_length=1)
    size: str = Field(pattern=r"^[\w-]+$")
    sample_rate: int = Field(ge=LOWEST_RATE, le=HIGHEST_RATE)
    shape: EnvNetShape
    se_reduction: PositiveInt
    pooling: Pooling
    pretrain: BetweenClassSettings
    finetune: BetweenClassSettings


class CnnSettings(Config, frozen=True):
    shape: EncoderShape
    pretrain: ContrastiveSettings
    finetune: TuningSettings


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


class Settings(Config, frozen=True):
    models: tuple[str, ...] = Field(min_length=1)
    keep_megabytes: NonNegativeFloat
    corpora: CorpusSettings
    synthesis: SynthesisSettings
    demo: SynthesisSettings
    cnn: CnnSettings
    dnn: DnnSettings
    envnet2: EnvNetSettings
    slurm: SlurmSettings

    @classmethod
    def load(cls, root: Path, recipe: str, config: Path | None) -> Self:
        files = [root / "conf" / name for name in DEFAULTS]
        if (own := root / "conf" / "recipes" / f"{recipe}.yaml").exists():
            files.append(own)
        values: dict[str, Any] = {}
        for path in [*files, config] if config else files:
            _merge(values, read_yaml(path), path.parent)
        return cls.parse(values, config or root / "conf")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Refuses a key that is given twice, whose first value YAML would drop."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = yaml.load(text, _Loader) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise FewsoundError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise FewsoundError(f"{path} must hold YAML settings, like those in conf/dnn.yaml")
    return content


def _merge(values: dict[str, Any], changes: dict[str, Any], folder: Path, depth: int = 8) -> None:
    for key, change in changes.items():
        if isinstance(change, dict) and depth and isinstance(values.setdefault(key, {}), dict):
            _merge(values[key], change, folder, depth - 1)
        else:
            values[key] = folder / Path(change).expanduser() if key in PATHS and isinstance(change, str) else change
