"""The options of run.sh, which hands them to each step as name=value."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from fewsound.config import Config
from fewsound.methods.dbn.settings import Layers, Units


def _words(value: Any) -> Any:
    """A list is split as the shell would, but the path of a folder stands whole, blanks and all."""
    return [value] if isinstance(value, str) and value and Path(value).expanduser().is_dir() else _shell_words(value)


def _shell_words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _count_or_all(least: int) -> BeforeValidator:
    def convert(value: Any) -> Any:
        if value != "all" and not (str(value).isdecimal() and int(value) >= least):
            raise ValueError(f"'{value}' should be 'all' or a whole number from {least}")
        return value

    return BeforeValidator(convert)


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", value):
        raise ValueError(f"'{value}' should be auto, cpu, cuda or cuda:N")
    return value


Words = BeforeValidator(_words)
Unique = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Blank = BeforeValidator(lambda value: value or None)
Absolute = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Stage = Annotated[int, Field(ge=0, le=5)]
Count = int | Literal["all"]

_DEFINE_THE_EXPERIMENT = "corpus data speech config model pretrain encoder layers units freeze shots folds repeats seed"


class Options(Config, frozen=True):
    """An empty list leaves the choice to the settings in conf/."""

    root: Absolute
    recipe: str
    stage: Stage
    stop_stage: Stage
    work: Absolute
    corpus: Annotated[Absolute | None, Blank]
    data: Annotated[Absolute | None, Blank]
    speech: Annotated[Absolute | None, Blank]
    config: Annotated[Absolute | None, Blank]
    pretrain: Annotated[tuple[str, ...], Words, Unique]
    model: Annotated[tuple[str, ...], Words, Unique]
    encoder: Annotated[Literal["shipped", "retrain"] | Absolute, Field(union_mode="left_to_right")]
    layers: Annotated[tuple[Layers, ...], Words, Unique]
    units: Annotated[tuple[Units, ...], Words, Unique]
    freeze: Annotated[tuple[Annotated[Count, _count_or_all(0)], ...], Words, Unique]
    shots: Annotated[tuple[Annotated[Count, _count_or_all(1)], ...], Words, Unique]
    folds: Annotated[tuple[str, ...], Words, Unique]
    repeats: int = Field(ge=1, le=1000)
    seed: NonNegativeInt
    keep_models: bool
    nj: Annotated[PositiveInt | None, Blank]
    nproc: int = Field(1, ge=1, le=64)
    skip_bad: bool = False
    allow_leaks: bool = False
    cmd: Annotated[tuple[str, ...], BeforeValidator(_shell_words), Field(min_length=1)]
    device: Annotated[str, AfterValidator(_device)]
    dry_run: bool

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stage > self.stop_stage:
            raise ValueError(f"--stage {self.stage} comes after --stop-stage {self.stop_stage}")
        if self.nproc > 1 and ":" in self.device:
            raise ValueError(
                "--nproc takes a GPU for each process: give --device cuda, and choose with CUDA_VISIBLE_DEVICES"
            )
        if not self.shots:
            raise ValueError("--shots needs at least one value")
        if (self.recipe == "own") != bool(self.data):
            raise ValueError("--data belongs to the top run.sh; a recipe in egs/ takes --corpus")
        if self.corpus and self.recipe in ("own", "demo"):
            raise ValueError("--corpus belongs to a recipe such as egs/esc10/run.sh; for your own clips use --data")
        return self

    @classmethod
    def from_arguments(cls, arguments: Sequence[str]) -> Self:
        return cls.parse({name: value for name, _, value in (word.partition("=") for word in arguments)}, "run.sh")

    @classmethod
    def _name(cls, path: list[str]) -> str:
        return "--" + path[0].replace("_", "-") if path else ""

    @property
    def local(self) -> bool:
        return self.cmd == ("local",)

    @property
    def downloads(self) -> Path:
        return Path(os.environ.get("FEWSOUND_DOWNLOADS") or self.root / "downloads").resolve()

    @property
    def command(self) -> str:
        """A command, run in the checkout, that repeats this experiment."""
        words = ["./run.sh" if self.data else f"egs/{self.recipe}/run.sh"]
        for name in _DEFINE_THE_EXPERIMENT.split():
            value = getattr(self, name)
            if isinstance(value, Path) and value.is_relative_to(self.root):
                value = value.relative_to(self.root)
            if value not in (None, (), "shipped"):
                words += [self._name([name]), shlex.join(map(str, value)) if isinstance(value, tuple) else str(value)]
        return shlex.join(words + ["--skip-bad"] * self.skip_bad + ["--allow-leaks"] * self.allow_leaks)
