"""From options and settings to the data sets, runs and jobs of an experiment."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TypeVar, cast

from fewsound.data import splits
from fewsound.data.kaldi_dir import write_table
from fewsound.engine.job import Job
from fewsound.engine.options import LaunchOptions
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import CLEAN, NO_UNLABELLED, Condition, Run, Snr, folder_name
from fewsound.features.feature_set import FeatureSet, NoisyFeatureSet
from fewsound.features.options import Waveform
from fewsound.files import read_json, write_json
from fewsound.hashing import fingerprint
from fewsound.methods.base import FineTune, Method
from fewsound.methods.forest.method import ForestMethod
from fewsound.methods.settings import MethodOptions
from fewsound.recipe.dataset import Dataset
from fewsound.recipe.options import Options
from fewsound.recipe.registry import METHODS, requested_methods
from fewsound.recipe.score import ScoreRun
from fewsound.recipe.settings import Settings
from fewsound.recipe.sources import noise_dataset, source_dataset, source_names, target_dataset, unlabelled_datasets

Features = TypeVar("Features", bound=FeatureSet)

ORIGIN = ".origin.json"  # in draws/: a fingerprint of the seed and the clips that the draws came from


class Plan:
    """The data sets, conditions, runs and jobs of an experiment.

    The constructor checks the options and reads no audio. The runs and jobs need stage 0's output.
    """

    def __init__(self, options: Options) -> None:
        self.options, self.exp = options, options.work / "exp"
        self.settings = Settings.load(options.root, options.recipe, options.config)
        self.target = target_dataset(options, self.settings)
        self.noise = noise_dataset(self.target, self.settings)
        self.unlabelled = unlabelled_datasets(self.target, self.settings)
        self.datasets = {one.name: one for one in (self.target, self.noise, *self.unlabelled.values()) if one}
        self.methods: dict[str, Method] = {}
        self.conditions: list[Condition] = []  # to train; each is tested at all the noise levels
        self.prepared = True
        self._features: dict[Path, FeatureSet] = {}
        self._source_features: dict[tuple[str, str], FeatureSet] = {}  # by model and source
        self._noisy_features: dict[str, list[NoisyFeatureSet]] = {}  # by model
        self._draws: dict[tuple[str, int | None, int, float], splits.Draw] = {}

        method_options = self._method_options()
        forest = ForestMethod(method_options, self.settings)
        self.waveforms = self._add_features(FeatureSet(self.target, forest.front_end))
        self._add_method(forest)
        for name, sources in requested_methods(options, method_options, self.settings.models).items():
            method = METHODS[name](name, method_options, self.settings)
            self._add_method(method)
            self._add_conditions(method, sources or method.sources)
        self.conditions += dict.fromkeys(condition.baseline for condition in self.conditions)
        if options.unlabelled and not any(method.takes_unlabelled for method in self.methods.values()):
            raise FewsoundError("--unlabelled belongs to the cnn; a dnn learns from a folder with --pretrain FOLDER")
        if options.nproc > 1 and not any(self.methods[c.model].is_distributed(c) for c in self.conditions):
            raise FewsoundError("--nproc is for pre-training an EnvNet, or the cnn with --encoder retrain; use --nj")

    def _method_options(self) -> MethodOptions:
        given = self.options
        defaults = Settings.load(given.root, given.recipe, None) if given.config else self.settings
        folder = self.exp / "pretrain"
        return MethodOptions(folder, given.seed, given.nproc, given.encoder, given.layers, given.units, defaults)

    def _add_features(self, features: Features) -> Features:
        """Register a feature set, or return the one that already has its folder.

        If its clips are also stored as waveforms at its sample rate, it is computed from those.
        """
        for known in self._features.values():
            same_rate = known.front_end.sample_frequency == features.front_end.sample_frequency
            if same_rate and isinstance(known.front_end, Waveform) and known.folder.parent == features.folder.parent:
                features.decoded = known
        return cast(Features, self._features.setdefault(features.folder, features))

    def _add_method(self, method: Method) -> None:
        """Register a method, and the clean and noisy features of the target that it reads."""
        self.methods[method.name], front_end, seed = method, method.front_end, self.options.seed
        self._source_features[method.name, "self"] = self._add_features(FeatureSet(self.target, front_end))
        self._noisy_features[method.name] = [
            self._add_features(NoisyFeatureSet(self.target, front_end, noise=self.noise, snr=snr, seed=seed))
            for snr in self.options.snrs
            if self.noise
        ]

    def _add_conditions(self, method: Method, words: Sequence[str]) -> None:
        """Add the method's conditions to the grid, and register the data sets and features of its sources."""
        options, sources = self.options, source_names(words, method)
        for name, folder in sources.items():
            dataset, rate = self.target, int(method.front_end.sample_frequency)
            if name not in ("none", "self") and method.reads_source:
                dataset = source_dataset(name, folder, rate, self.target, self.settings)
                dataset = self.datasets.setdefault(dataset.name, dataset)
            self._source_features[method.name, name] = self._add_features(FeatureSet(dataset, method.front_end))
        pools = self.unlabelled if method.takes_unlabelled else [NO_UNLABELLED]
        grid = product(method.conditions(list(sources)), pools, options.freeze or [method.freeze], options.shots)
        for base, pool, freeze, shots in grid:
            condition = replace(base, unlabelled=pool, freeze=freeze, shots=shots)
            if not condition.layers and freeze != "all":
                raise FewsoundError(f"--freeze {freeze}: {condition.pretrain} is never tuned, so it needs --freeze all")
            if condition.frozen > condition.layers:
                raise FewsoundError(f"--freeze {freeze}: {condition.network} has only {condition.layers} hidden layers")
            self.conditions.append(condition)

    @property
    def launch_options(self) -> LaunchOptions:
        given = self.options
        return LaunchOptions(given.cmd, given.nj, given.nproc, given.device, self.settings.slurm, given.root / "conf")

    @property
    def feature_sets(self) -> Iterable[FeatureSet]:
        return self._features.values()

    @cached_property
    def all_folds(self) -> list[str]:
        return splits.tested_folds(self.target.clips)

    @cached_property
    def runs(self) -> list[Run]:
        """The runs to train, by repeat and fold, so that an interrupted grid has results for every condition."""
        for fold in self.options.folds:
            if fold not in self.all_folds:
                raise FewsoundError(f"--folds: there is no fold {fold}; the folds are {' '.join(self.all_folds)}")
        if not self.all_folds:
            splits.require_folds(self.target.clips)
        order = product(range(1, self.options.repeats + 1), self.options.folds or self.all_folds, self.conditions)
        return [Run(condition, fold, repeat) for repeat, fold, condition in order]

    @property
    def noise_levels(self) -> list[Snr]:
        return [CLEAN, *self.options.snrs]

    @cached_property
    def scored_runs(self) -> list[Run]:
        """Every run at every noise level."""
        return [run.at(snr) for snr in self.noise_levels for run in self.runs]

    def _draw_key(self, run: Run) -> tuple[str, int | None, int, float]:
        """The arguments of `splits.draw` that differ between runs."""
        shots = None if run.condition.shots == "all" else run.condition.shots
        return run.fold, shots, run.repeat, self.methods[run.condition.model].valid_share

    def draw(self, run: Run) -> splits.Draw:
        key = self._draw_key(run)
        if key not in self._draws:
            self._draws[key] = splits.draw(self.target.clips, *key, self.options.seed)
        return self._draws[key]

    def save_draws(self) -> None:
        """Write each draw's training and test clips. Validation clips differ by method, and are in its utt2role."""
        draws = {f"fold{run.fold}_shots{run.condition.shots}_repeat{run.repeat}": self.draw(run) for run in self.runs}
        folder = self.target.folder / "draws"
        origin = fingerprint(self.options.seed, [(clip.id, clip.label, clip.fold) for clip in self.target.clips])
        if read_json(folder / ORIGIN).get("fingerprint", origin) != origin:
            shutil.rmtree(folder)  # draws from other clips or another seed
        write_json(folder / ORIGIN, {"fingerprint": origin})
        for name, draw in draws.items():
            sides = {clip.id: "train" for clip in draw.train} | {clip.id: "test" for clip in draw.test}
            write_table(folder / name, sides)

    @cached_property
    def models(self) -> dict[Run, FineTune]:
        return {run: self._model(run) for run in self.runs}

    @cached_property
    def scorers(self) -> dict[Run, ScoreRun]:
        return {run: ScoreRun(self.models[run.at(CLEAN)], run.condition.snr) for run in self.scored_runs}

    def _model(self, run: Run) -> FineTune:
        condition, draw, method = run.condition, self.draw(run), self.methods[run.condition.model]
        features, noisy = self._source_features[method.name, "self"], self._noisy_features[method.name]
        source = self._source_features.get((method.name, condition.pretrain), features)
        needs = [] if condition.pretrain == "none" else method.pretraining(run, source, draw)
        network = f"{condition.model}_{condition.size}"
        training = f"{folder_name(condition.pretrain)}_freeze{condition.freeze}_shots{condition.shots}"
        training += "" if condition.unlabelled == NO_UNLABELLED else f"_unlabelled_{condition.unlabelled}"
        folder = self.exp / network / training / f"fold{run.fold}_repeat{run.repeat}" / "model"
        keep_weights = self.options.keep_models or (run.fold, run.repeat) == (self.all_folds[0], 1)
        unlabelled = self.unlabelled.get(condition.unlabelled)
        return FineTune(folder, needs, method, run, draw, features, noisy, keep_weights, unlabelled)

    def jobs(self, stage: int) -> list[Job]:
        """The jobs of one of the stages 0 to 4."""
        if stage == 0:
            return [dataset.generate for dataset in self.datasets.values() if dataset.generate]
        if stage == 1:
            return [shard for features in self.feature_sets for shard in features.shards]
        if stage == 2:
            needs = [job for model in self.models.values() for job in model.needs]
            return [*dict.fromkeys(needs), *self.caches(self.runs if self.prepared else [])]
        if stage == 3:
            return list(self.models.values())
        return [*(job for model in self.models.values() for job in model.decodes.values()), *self.scorers.values()]

    def caches(self, runs: Iterable[Run]) -> list[Job]:
        """The stage-2 jobs whose outputs these runs read, apart from their pre-training."""
        models = [self.models[run] for run in runs]
        return list(dict.fromkeys(job for model in models for job in model.method.caches(model)))

    def assume_unprepared(self) -> None:
        """For a dry run before stage 0: name the jobs without knowing their clips."""
        self.prepared, self.all_folds = False, self.target.folds()
        self._draws = {self._draw_key(run): splits.Draw([], [], []) for run in self.runs}

    @property
    def stale_datasets(self) -> list[Dataset]:
        """The data sets that stage 0 would change. All depend on the target, so a stale target is listed alone."""
        if not self.target.is_current():
            return [self.target]
        return [dataset for dataset in self.datasets.values() if dataset.target and not dataset.is_current()]
