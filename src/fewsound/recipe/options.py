"""The options that run.sh and the scripts in steps/ take."""

import os
import re
import shlex
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from fewsound.config import Config
from fewsound.encoders.names import PROCEDURAL, portable_name
from fewsound.evaluation.results import NO_UNLABELLED, TEST_CLIPS, TRAINING_CLIPS
from fewsound.methods.dbn.settings import Layers, Units
from fewsound.methods.settings import DEFAULT_ENCODER, RETRAIN

UNLABELLED_WORDS = {"none": NO_UNLABELLED, "train": TRAINING_CLIPS, "test": TEST_CLIPS}


def _words(value: Any) -> Any:
    """Split a list as the shell would, unless the whole value is the path of a folder, which may have blanks."""
    return [value] if isinstance(value, str) and value and Path(value).expanduser().is_dir() else _shell_words(value)


def _shell_words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _encoders(value: Any) -> Any:
    """Blanks separate the encoders that one model joins, and commas the models. Paths are made absolute."""
    if not isinstance(value, str):
        return value
    lexer = shlex.shlex(value, posix=True, punctuation_chars=",")
    lexer.whitespace_split, lexer.commenters = True, ""
    words = [value] if value and os.path.isdir(os.path.expanduser(value)) else list(lexer)  # noqa: PTH111, PTH112
    models = [tuple(names) for is_comma, names in groupby(words, lambda word: set(word) == {","}) if not is_comma]
    keywords = {"shipped": PROCEDURAL, RETRAIN: RETRAIN}
    return [[keywords.get(name) or portable_name(name) for name in names] for names in models] or DEFAULT_ENCODER


def _pool(word: str) -> str:
    return word if word in UNLABELLED_WORDS else str(Path(word).expanduser().resolve())


def _count_or_all(least: int) -> BeforeValidator:
    def convert(value: Any) -> Any:
        if value != "all" and not (str(value).isdecimal() and int(value) >= least):
            raise ValueError(f"'{value}' should be 'all' or a whole number from {least}")
        return value

    return BeforeValidator(convert)


def _decibels(value: float) -> float:
    """One spelling for each value, as it names folders and rows: two decimals at most, and 10 for 10.0."""
    value = round(value, 2)
    return int(value) if value.is_integer() else value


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
OptionalPath = Annotated[Absolute | None, Blank]
Names = Annotated[tuple[str, ...], Words, Unique]
EncoderChoice = Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_encoders), Unique]
PoolList = Annotated[tuple[Annotated[str, AfterValidator(_pool)], ...], Words, Unique]
FreezeList = Annotated[tuple[Annotated[Count, _count_or_all(0)], ...], Words, Unique]
ShotsList = Annotated[tuple[Annotated[Count, _count_or_all(1)], ...], Words, Unique]
SnrList = Annotated[tuple[Annotated[float, Field(ge=-60, le=120), AfterValidator(_decibels)], ...], Words, Unique]
Command = Annotated[tuple[str, ...], BeforeValidator(_shell_words), Field(min_length=1)]

DEFAULT_SNRS = (20, 10, 0)
_EXPERIMENT = "corpus data speech config model pretrain encoder unlabelled layers units freeze shots folds repeats seed"
_EXPERIMENT += " noise snr"


def as_typed(value: Any) -> str:
    """The text that gives an option this value."""
    if not isinstance(value, tuple):
        return str(value)
    if value and isinstance(value[0], tuple):
        return ", ".join(" ".join(_quoted(name) for name in names) for names in value)
    return shlex.join(map(str, value))


def _quoted(name: str) -> str:
    return f"'{name}'" if "," in name and shlex.quote(name) == name else shlex.quote(name)


def _option(default: Any, text: str, **limits: Any) -> Any:
    return Field(default, description=text, **limits)


class Options(Config, frozen=True):
    """The options of a recipe. An empty list leaves the choice to the settings in conf/."""

    root: Absolute  # the checkout
    recipe: str = _option("", "the name of a folder in egs/, such as esc10 (demo, or own with --data)")
    stage: Stage = _option(0, "first stage to run")
    stop_stage: Stage = _option(5, "last stage to run")
    work: Absolute = _option("", "folder in which to write data/ and exp/ (the folder of the recipe)")
    corpus: OptionalPath = _option(None, "folder of the corpus to train and test on; downloaded if not given")
    data: OptionalPath = _option(None, "your own clips: class folders, a CSV file or a Kaldi data directory")
    speech: OptionalPath = _option(None, "folder of the speech corpus for pre-training: RM, WSJ or LibriSpeech")
    config: OptionalPath = _option(None, "YAML file that overrides settings in conf/")
    pretrain: Names = _option((), "pre-training sources to compare, or folders of unlabelled audio")
    model: Names = _option((), "models to compare: any of cnn, dnn, envnet2 and se-envnet2")
    encoder: EncoderChoice = _option(DEFAULT_ENCODER, "the cnn's encoders: spaces join them, commas separate models")
    unlabelled: PoolList = _option((), "unlabelled sound for the cnn: a folder, train, test or none")
    layers: Annotated[tuple[Layers, ...], Words, Unique] = _option((), "number of hidden layers of the dnn")
    units: Annotated[tuple[Units, ...], Words, Unique] = _option((), "units in each hidden layer of the dnn")
    freeze: FreezeList = _option((), "number of lowest hidden layers that fine-tuning leaves unchanged")
    shots: ShotsList = _option(("all",), "training clips per class")
    folds: Names = _option((), "folds to test on (all)")
    repeats: int = _option(1, "number of random draws of training clips in each fold", ge=1, le=1000)
    seed: NonNegativeInt = _option(0, "random seed of the splits, draws and training")
    noise: OptionalPath = _option(None, "also test with added noise, taken from this folder")
    snr: SnrList = _option((), "signal-to-noise ratios in dB, for --noise (20 10 0)")
    skip_bad: bool = _option(False, "list and skip unreadable clips instead of stopping")
    allow_leaks: bool = _option(False, "accept your folds even if they share a recording or group")
    keep_models: bool = _option(False, "keep the weights of every run; by default most large ones are deleted")
    nj: Annotated[PositiveInt | None, Blank] = _option(None, "number of parallel jobs")
    nproc: int = _option(1, "number of processes or GPUs for each pre-training job", ge=1, le=64)
    cmd: Command = _option(("local",), "job launcher: local, slurm, or a Kaldi launcher such as run.pl")
    device: Annotated[str, AfterValidator(_device)] = _option("auto", "auto, cpu, cuda or cuda:N")
    dry_run: bool = _option(False, "list the jobs without running them")

    @model_validator(mode="before")
    @classmethod
    def _derived_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Choose the recipe and work directory, and look in the checkout for a --config that is not found here."""
        root, config = Path(values["root"]), values.get("config")
        recipe = values.get("recipe") or ("own" if values.get("data") else "demo")
        if config and not Path(config).exists() and (root / config).exists():
            config = root / config
        return values | {"recipe": recipe, "work": values.get("work") or root / "egs" / recipe, "config": config}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stage > self.stop_stage:
            raise ValueError(f"--stage {self.stage} comes after --stop-stage {self.stop_stage}")
        if self.nproc > 1 and ":" in self.device:
            raise ValueError(
                "--nproc takes a GPU for each process: give --device cuda, and choose with CUDA_VISIBLE_DEVICES"
            )
        if self.snr and not self.noise:
            raise ValueError("--snr needs --noise, the folder of noise to add")
        if not self.shots:
            raise ValueError("--shots needs at least one value")
        if (self.recipe == "own") != bool(self.data):
            raise ValueError("--data belongs to the top run.sh; a recipe in egs/ takes --corpus")
        if self.corpus and self.recipe in ("own", "demo"):
            raise ValueError("--corpus belongs to a recipe such as egs/esc10/run.sh; for your own clips use --data")
        return self

    @classmethod
    def _name(cls, path: list[str]) -> str:
        return "--" + path[0].replace("_", "-") if path else ""

    @property
    def snrs(self) -> tuple[float, ...]:
        """The noise levels to test at, beside the clean clips."""
        return (self.snr or DEFAULT_SNRS) if self.noise else ()

    @property
    def downloads(self) -> Path:
        return Path(os.environ.get("FEWSOUND_DOWNLOADS") or self.root / "downloads").resolve()

    @property
    def command(self) -> str:
        """A command, run in the checkout, that repeats this experiment."""
        words = ["./run.sh" if self.data else f"egs/{self.recipe}/run.sh"]
        for name in _EXPERIMENT.split():
            value = getattr(self, name)
            if isinstance(value, Path) and value.is_relative_to(self.root):
                value = value.relative_to(self.root)
            if value not in (None, (), DEFAULT_ENCODER):
                words += [self._name([name]), as_typed(value)]
        return shlex.join(words + ["--skip-bad"] * self.skip_bad + ["--allow-leaks"] * self.allow_leaks)
