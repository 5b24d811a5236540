"""The data sets behind the options: the target, each name that --pretrain takes, --noise and --unlabelled."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fewsound.errors import FewsoundError, suggest
from fewsound.methods.base import Method
from fewsound.recipe.corpus import load_corpus
from fewsound.recipe.dataset import Dataset, Generate
from fewsound.recipe.options import UNLABELLED_WORDS, Options
from fewsound.recipe.settings import Settings
from fewsound.synthesis.demo import DEMO
from fewsound.synthesis.sources import PRETRAINING

SPEECH = ("rm", "wsj", "librispeech")
UNLABELLED = ("self", *SPEECH)
DEMO_RATE = 16000


def source_names(words: Sequence[str], method: Method) -> dict[str, Path | None]:
    """The name that each word of --pretrain has in results and, for a folder, its path. Refuses a bad pairing."""
    known = ["none", *UNLABELLED, *PRETRAINING]
    sources: dict[str, Path | None] = {}
    for word in words:
        folder = None if word in known else Path(word).expanduser().resolve()
        if folder and not folder.is_dir():
            raise FewsoundError(f"--pretrain: '{word}' is neither a source nor a folder. {suggest(word, known)}")
        if method.valid_sources is not None and word not in ("none", *method.valid_sources):
            raise FewsoundError(
                f"--model {method.name} pre-trains on generated sound, and cannot use --pretrain {word}. "
                f"Valid pairings:\n  {method.name}: none {' '.join(method.valid_sources)}\n"
                f"  dnn: {' '.join(known)}, or a folder of audio"
            )
        name = _folder_name("folder", folder) if folder else word
        if sources.setdefault(name, folder) != folder:
            raise FewsoundError(f"--pretrain: {sources[name]} and {folder} would both be called {name}; rename one")
    return sources


def target_dataset(options: Options, settings: Settings) -> Dataset:
    """The labelled clips of the recipe. Refuses a work directory that another recipe has used."""
    name = options.recipe
    for draws in options.work.glob("data/*/draws"):
        if (other := draws.parent.name) != name:
            origin = "--data" if other == "own" else f"egs/{other}/run.sh"
            raise FewsoundError(f"{options.work} holds the results of {origin}; use that, or another --work")
    dataset = Dataset(name, load_corpus(options.root, name), options.corpus or options.data, options, settings.corpora)
    if name == DEMO.name:
        dataset.generate = Generate(dataset.folder / "audio", DEMO, DEMO_RATE, settings.demo, options.seed)
    if options.data:
        _refuse_nested(options.data, dataset)
    return dataset


def source_dataset(name: str, folder: Path | None, rate: int, target: Dataset, settings: Settings) -> Dataset:
    """The set for a source other than none and self. Noise is generated at the model's `rate`."""
    options = target.options

    def dataset(title: str, script: str, given: Path | None) -> Dataset:
        return Dataset(title, load_corpus(options.root, script), given, options, settings.corpora, target)

    if folder:
        return _refuse_nested(folder, dataset(name, "folder", folder))
    if name in SPEECH:
        return dataset(name, name, _speech_root(name, options))
    noise = dataset(f"{name}_{rate}", "noise", None)
    noise.generate = Generate(noise.folder / "audio", PRETRAINING[name], rate, settings.synthesis, options.seed)
    return noise


def noise_dataset(target: Dataset, settings: Settings) -> Dataset | None:
    """The recordings of --noise. As with any source, stage 0 leaves out those that are copies of target clips."""
    options = target.options
    if options.noise is None:
        return None
    if not options.noise.is_dir():
        raise FewsoundError(f"--noise: {options.noise} is not a folder")
    name, corpus = _folder_name("noise", options.noise), load_corpus(options.root, "folder")
    return _refuse_nested(options.noise, Dataset(name, corpus, options.noise, options, settings.corpora, target))


def unlabelled_datasets(target: Dataset, settings: Settings) -> dict[str, Dataset | None]:
    """The name that each word of --unlabelled has in results and, for a folder, its data set."""
    options, found = target.options, dict[str, Dataset | None]()
    for word in options.unlabelled or ["none"]:
        if word in UNLABELLED_WORDS:
            found[UNLABELLED_WORDS[word]] = None
            continue
        if not (folder := Path(word)).is_dir():
            raise FewsoundError(f"--unlabelled: {word} is not a folder. {suggest(folder.name, UNLABELLED_WORDS)}")
        if other := found.get(name := _folder_name("folder", folder)):
            raise FewsoundError(f"--unlabelled: {other.given} and {folder} would both be called {name}; rename one")
        corpus, title = load_corpus(options.root, "folder"), _folder_name("unlabelled", folder)
        dataset = Dataset(title, corpus, folder, options, settings.corpora, target, keeps_target=True)
        found[name] = _refuse_nested(folder, dataset)
    return found


def _folder_name(prefix: str, folder: Path) -> str:
    return prefix + "_" + re.sub(r"\W", "_", folder.name)


def _speech_root(name: str, options: Options) -> Path | None:
    """The folder of a speech corpus: --speech, or NAME_ROOT if that is absent or several corpora are used."""
    variable = os.environ.get(f"{name.upper()}_ROOT")
    several = sum(source in SPEECH for source in options.pretrain) > 1
    return Path(variable).resolve() if variable and (several or not options.speech) else options.speech


def _refuse_nested(audio: Path, dataset: Dataset) -> Dataset:
    if dataset.folder.is_relative_to(audio) or audio.is_relative_to(dataset.folder):
        raise FewsoundError(f"{dataset.folder} would be written among the recordings in {audio}; choose another --work")
    return dataset
