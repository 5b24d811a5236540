"""From options and settings to the data sets, runs and jobs of an experiment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

from fewsound.data import splits
from fewsound.data.kaldi_dir import write_table
from fewsound.engine.job import Job
from fewsound.engine.options import LaunchOptions
from fewsound.errors import FewsoundError, suggest
from fewsound.evaluation.results import BASELINE, Condition, Run
from fewsound.features.feature_set import FeatureSet
from fewsound.features.options import FbankOptions, FrontEnd
from fewsound.methods.base import FineTune, Method
from fewsound.methods.cnn.method import CnnMethod
from fewsound.methods.dbn.method import DnnMethod
from fewsound.methods.envnet.method import EnvNetMethod
from fewsound.methods.forest.method import ForestMethod
from fewsound.recipe.dataset import Dataset
from fewsound.recipe.options import Options
from fewsound.recipe.score import ScoreRun
from fewsound.recipe.settings import Settings
from fewsound.recipe.sources import source_dataset, source_names, target_dataset

METHODS: dict[str, type[Method]] = {
    "cnn": CnnMethod,
    "dnn": DnnMethod,
    "envnet2": EnvNetMethod,
    "se-envnet2": EnvNetMethod,
}


class Plan:
    """Making one checks the options and reads no audio. Its runs and jobs need stage 0's output."""

    def __init__(self, options: Options) -> None:
        self.options, self.exp = options, options.work / "exp"
        self.settings = Settings.load(options.root, options.recipe, options.config)
        self.target = target_dataset(options, self.settings)
        requests = self._requests()
        self.methods = {name: self._method(name) for name in requests}
        if options.encoder != "shipped" and "cnn" not in self.methods:
            raise FewsoundError("--encoder belongs to the cnn: add --pretrain procedural")
        if (options.layers or options.units) and "dnn" not in self.methods:
            raise FewsoundError("--layers and --units size the dnn; other networks take their size from --config")
        self.datasets = {self.target.name: self.target}
        self.conditions: list[Condition] = []
        self._features: dict[Path, FeatureSet] = {}
        self._heard: dict[tuple[str, str], FeatureSet] = {}  # by model and source
        self._draws: dict[tuple[str, int | None, int, float], splits.Draw] = {}
        self.prepared = True
        fbank = self._feature_set(self.target, FbankOptions.read(self.settings.dnn.fbank))  # for every model
        for name, sources in requests.items():
            self._add(self.methods[name], sources)
        self._add_baseline()
        if fbank.front_end.sample_frequency == self.waveforms.front_end.sample_frequency:
            fbank.decoded = self.waveforms
        if options.nproc > 1 and not any(self.methods[c.model].can_share(c) for c in self.conditions):
            raise FewsoundError("--nproc is for pre-training an EnvNet, or the cnn with --encoder retrain; use --nj")

    def _method(self, name: str) -> Method:
        if name not in METHODS:
            raise FewsoundError(f"--model: unknown model '{name}'. {suggest(name, METHODS)}")
        return METHODS[name](name, self.options, self.settings)

    def _requests(self) -> dict[str, Sequence[str]]:
        """The sources of each model; none stands for the model's own default."""
        options = self.options
        if options.model or not options.pretrain:
            models = options.model or (["dnn"] if options.layers or options.units else self.settings.models)
            return dict.fromkeys(models, options.pretrain)
        requests = defaultdict(list)
        for source in options.pretrain:
            requests["cnn" if source in CnnMethod.sources else "dnn"].append(source)
        return dict(requests)

    def _feature_set(self, dataset: Dataset, front_end: FrontEnd) -> FeatureSet:
        features = FeatureSet(self.datasets.setdefault(dataset.name, dataset), front_end)
        return self._features.setdefault(features.folder, features)

    def _add(self, method: Method, words: Sequence[str]) -> None:
        options = self.options
        sources = source_names(words or method.sources, method)
        for name, folder in ({"self": None} | sources).items():
            dataset, rate = self.target, int(method.front_end.sample_frequency)
            if name not in ("none", "self") and method.reads_source:
                dataset = source_dataset(name, folder, rate, self.target, self.settings)
            self._heard[method.name, name] = self._feature_set(dataset, method.front_end)
        for size, source, freeze, shots in product(
            method.sizes, sources, options.freeze or [method.freeze], options.shots
        ):
            condition = Condition(method.name, *size, source, freeze, shots)
            if condition.frozen > condition.layers:
                raise FewsoundError(f"--freeze {freeze}: {condition.network} has only {condition.layers} hidden layers")
            self.conditions.append(condition)

    def _add_baseline(self) -> None:
        forest = self.methods[BASELINE.model] = ForestMethod(self.options, self.settings)
        self.waveforms = self._heard[forest.name, "self"] = self._feature_set(self.target, forest.front_end)
        self.conditions += dict.fromkeys(condition.baseline for condition in self.conditions)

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
        """By repeat and fold, so that an interrupted grid has results for every condition."""
        for fold in self.options.folds:
            if fold not in self.all_folds:
                raise FewsoundError(f"--folds: there is no fold {fold}; the folds are {' '.join(self.all_folds)}")
        if not self.all_folds:
            splits.require_folds(self.target.clips)
        order = product(range(1, self.options.repeats + 1), self.options.folds or self.all_folds, self.conditions)
        return [Run(condition, fold, repeat) for repeat, fold, condition in order]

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
        """One file for all methods. Only a model folder says which training clips it held out for validation."""
        draws = {f"fold{run.fold}_shots{run.condition.shots}_repeat{run.repeat}": self.draw(run) for run in self.runs}
        for name, draw in draws.items():
            sides = {clip.id: "train" for clip in draw.train} | {clip.id: "test" for clip in draw.test}
            write_table(self.target.folder / "draws" / name, sides)

    @cached_property
    def models(self) -> dict[Run, FineTune]:
        return {run: self._model(run) for run in self.runs}

    @cached_property
    def scorers(self) -> dict[Run, ScoreRun]:
        return {run: ScoreRun(model) for run, model in self.models.items()}

    def _model(self, run: Run) -> FineTune:
        condition, draw, method = run.condition, self.draw(run), self.methods[run.condition.model]
        needs = (
            []
            if condition.pretrain == "none"
            else method.pretraining(run, self._heard[condition.model, condition.pretrain], draw)
        )
        runs = (
            self.exp
            / f"{condition.model}_{condition.size}"
            / f"{condition.pretrain}_freeze{condition.freeze}_shots{condition.shots}"
        )
        folder = runs / f"fold{run.fold}_repeat{run.repeat}" / "model"
        pinned = self.options.keep_models or (run.fold, run.repeat) == (self.all_folds[0], 1)
        return FineTune(folder, needs, method, run, draw, self._heard[condition.model, "self"], pinned)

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
        return [*(model.decode for model in self.models.values()), *self.scorers.values()]

    def caches(self, runs: Iterable[Run]) -> list[Job]:
        models = [self.models[run] for run in runs]
        return list(dict.fromkeys(job for model in models for job in model.method.caches(model)))

    def assume_unprepared(self) -> None:
        """For a dry run before stage 0: name the jobs without knowing their clips."""
        self.prepared, self.all_folds = False, self.target.folds()
        self._draws = {self._draw_key(run): splits.Draw([], [], []) for run in self.runs}

    @property
    def stale_datasets(self) -> list[Dataset]:
        if not self.target.is_current():
            return [self.target]
        return [dataset for dataset in self.datasets.values() if dataset.target and not dataset.is_current()]
