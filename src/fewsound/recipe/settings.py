"""The YAML settings: conf/'s defaults, then the recipe's, then the user's."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field

from fewsound.config import Config
from fewsound.engine.launchers.settings import SlurmSettings
from fewsound.errors import FewsoundError
from fewsound.files import read_text
from fewsound.methods.settings import MethodSettings
from fewsound.synthesis.generator import SynthesisSettings

DEFAULTS = ("common.yaml", "cnn.yaml", "dnn.yaml", "envnet2.yaml", "slurm.yaml")
PATHS = ("fbank", "rwcp_classes")  # keys whose values are relative to the folder of the file that sets them


class CorpusSettings(Config, frozen=True):
    rwcp_classes: Path
    wsj_set: Literal["si84", "si284"]
    librispeech_part: str | None


class Settings(MethodSettings, frozen=True):
    """All the settings of a recipe."""

    models: tuple[str, ...] = Field(min_length=1)
    corpora: CorpusSettings
    synthesis: SynthesisSettings
    demo: SynthesisSettings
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
