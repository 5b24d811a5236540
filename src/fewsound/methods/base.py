"""The interface of a method, and the training and decoding jobs that all methods share."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from fewsound.data.clip import Clip
from fewsound.data.kaldi_dir import write_table
from fewsound.data.splits import Draw
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.evaluation.results import CLEAN, Condition, Run, Snr
from fewsound.features.feature_set import ClipSet, FeatureSet, NoisyFeatureSet
from fewsound.features.options import FrontEnd
from fewsound.files import WEIGHTS, read_json, write_json
from fewsound.methods.settings import MethodOptions, MethodSettings
from fewsound.model.settings import DESCRIPTION

if TYPE_CHECKING:
    from fewsound.evaluation.summary import Summary
    from fewsound.model.network import Network

HISTORY = "history.json"
POSTERIORS = "posteriors.json"
History = list[dict[str, Any]]


def write_history(folder: Path, history: History) -> None:
    write_json(folder / HISTORY, {"epochs": history})


class Method:
    """One value of --model: how to pre-train, fine-tune and apply one kind of classifier.

    A subclass sets the attributes below, and defines `settings` and either `fit` or both `write_model` and
    `posteriors`. Its constructor runs during planning, so it must not import torch or read audio.
    """

    valid_sources: ClassVar[Sequence[str] | None] = None  # apart from "none"; None allows any source or folder
    reads_source: ClassVar[bool] = True  # whether pre-training reads a data set, or generates its sound as it goes
    freeze: ClassVar[int | Literal["all"]] = 0  # the default of --freeze
    takes_unlabelled: ClassVar[bool] = False

    front_end: FrontEnd
    sources: Sequence[str]  # the default of --pretrain
    sizes: Sequence[tuple[str, int, int]]  # name, hidden layers and units of each
    pooling: str
    valid_share = 0.0  # the fraction of the training clips that is held out for validation

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        self.name, self.options = name, options
        self.keep_bytes = settings.keep_megabytes * 2**20
        self._pretraining_jobs: dict[Path, Job] = {}

    @classmethod
    def implied_by(cls, options: MethodOptions) -> bool:
        """Whether the options choose this method when neither --model nor --pretrain is given."""
        return False

    @classmethod
    def refuse_options(cls, options: MethodOptions) -> None:
        """Called when this method is not in the experiment. Raises FewsoundError for options that only it takes."""

    def check_size(self, clips: int) -> None:
        """Raise FewsoundError if a target corpus of this many clips is too large for the method."""

    def conditions(self, sources: Sequence[str]) -> list[Condition]:
        """What to compare, given the sources of pre-training. The plan sets `freeze` and `shots`."""
        return [Condition(self.name, *size, source, self.freeze, "all") for size in self.sizes for source in sources]

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        """The stage-2 jobs that a run starts from."""
        raise NotImplementedError

    def settings(self, job: FineTune) -> dict[str, Any]:
        """The settings that fine-tuning depends on."""
        raise NotImplementedError

    def fit(self, job: FineTune, context: JobContext) -> tuple[Network, History]:
        """Train a run's network, and return it with a record of each epoch."""
        raise NotImplementedError

    def workload(self, job: FineTune) -> Workload | None:
        """The size of a run's training, if it trains in steps."""
        return None

    def uses_gpu(self, job: FineTune) -> bool:
        """Whether a run's training and decoding happen on --device."""
        return True

    def learning_curve(self, job: FineTune, clips: Sequence[Clip]) -> list[Summary]:
        """Scores with fewer training clips, for the report. Empty unless the method can refit in closed form."""
        return []

    def facts(self, job: FineTune) -> list[str]:
        """Lines for the report about a finished run's condition."""
        return []

    def is_distributed(self, condition: Condition) -> bool:
        """Whether a condition has pre-training that --nproc shares among processes."""
        return False

    def caches(self, job: FineTune) -> Sequence[Job]:
        """Stage-2 jobs that only cache results for a run. They are not part of its fingerprint."""
        return ()

    def write_model(self, job: FineTune, context: JobContext) -> None:
        """Write a run's model folder."""
        from fewsound.model.network_model import NetworkModel

        network, history = self.fit(job, context)
        NetworkModel(network, self.front_end, job.draw.classes, self.pooling).save(context.out)
        write_history(context.out, history)

    def posteriors(
        self, job: FineTune, features: FeatureSet, clips: Sequence[Clip], context: JobContext
    ) -> list[list[float]]:
        """Class probabilities from a run's model folder. `features` are the target's, clean or with noise."""
        import torch

        from fewsound.model.network_model import NetworkModel

        network = NetworkModel.load(job.folder).network.to(context.device)
        inputs = features.rows(clips)
        return [network.posterior(torch.from_numpy(rows.read()), self.pooling).tolist() for rows in inputs]

    def pretraining_job(self, name: str, make: Callable[[Path], Job]) -> Job:
        """The job that writes exp/pretrain/`name`. It is made once, and shared by all the runs that need it."""
        folder = self.options.pretrain_dir / name
        if folder not in self._pretraining_jobs:
            self._pretraining_jobs[folder] = make(folder)
        return self._pretraining_jobs[folder]


@dataclass(eq=False)
class FineTune(Job):
    """Stage 3: one run's model folder.

    Unless `keep_weights` is set, large weights are deleted once the test clips are decoded at every noise level.
    The job then counts as done for as long as all those decodings are.
    """

    kind = "finetune/1"

    folder: Path
    needs: Sequence[Job] = field()
    method: Method
    trial: Run
    draw: Draw
    features: FeatureSet
    noisy_features: Sequence[NoisyFeatureSet]
    keep_weights: bool
    unlabelled: ClipSet | None = None  # the recordings of a folder that --unlabelled names

    @property
    def seed(self) -> int:
        return self.trial.seed(self.method.options.seed)

    @cached_property
    def decodes(self) -> Mapping[Snr, Decode]:
        return {CLEAN: Decode(self), **{noisy.snr: Decode(self, noisy) for noisy in self.noisy_features}}

    def inputs(self) -> dict[str, Any]:
        return {
            "front_end": self.method.front_end,
            **self.method.settings(self),
            "frozen": self.trial.condition.frozen,
            "seed": [self.method.options.seed, self.trial.fold, self.trial.repeat],
            "clips": [self.draw.digests["train_audio"], self.draw.digests["train_labels"]],
        }

    def workload(self) -> Workload | None:
        return self.method.workload(self)

    def uses_gpu(self) -> bool:
        return self.method.uses_gpu(self)

    def run(self, context: JobContext) -> None:
        self.method.write_model(self, context)
        roles = {clip.id: "train" for clip in self.draw.train} | {clip.id: "valid" for clip in self.draw.valid}
        write_table(context.out / "utt2role", roles)

    def execute(self, device: str = "cpu") -> None:
        super().execute(device)
        if self._may_drop((self.folder / WEIGHTS).stat().st_size):
            for decode in self.decodes.values():
                decode.execute(device)
            (self.folder / WEIGHTS).unlink()

    def store_pooling(self) -> None:
        """Write the current pooling rule into a finished model, as changing the rule needs no training."""
        description = json.loads((self.folder / DESCRIPTION).read_bytes())
        if description.get("pooling", "mean") != self.method.pooling:
            self.amend(DESCRIPTION, json.dumps(description | {"pooling": self.method.pooling}, indent=1).encode())

    def has(self, name: str, size: int) -> bool:
        if super().has(name, size):
            return True
        return name == WEIGHTS and self._may_drop(size) and all(job.state() == "done" for job in self.decodes.values())

    def lost_weights(self) -> bool:
        """Whether the run was finished, but must be trained again because its weights were deleted."""
        finished = self.record.get("fingerprint") == self.fingerprint
        return finished and not (self.folder / WEIGHTS).exists() and self.state() != "done"

    def _may_drop(self, size: int) -> bool:
        return not self.keep_weights and size > self.method.keep_bytes


class Decode(Job):
    """Stage 4: class probabilities of a run's validation and test clips, or of its test clips with noise.

    It never sees a test label.
    """

    kind = "decode/1"

    def __init__(self, model: FineTune, noisy: NoisyFeatureSet | None = None) -> None:
        self.model, self.noisy, self.needs = model, noisy, [model]
        self.folder = model.folder.with_name(f"decode_{noisy.level}" if noisy else "decode")

    def inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {"pooling": self.model.method.pooling, "clips": self.model.draw.digests["test_audio"]}
        return inputs | {"noise": self.noisy.added.inputs} if self.noisy else inputs

    def uses_gpu(self) -> bool:
        return self.model.uses_gpu()

    def run(self, context: JobContext) -> None:
        from fewsound.backend.torch_setup import full_precision

        job = self.model
        clips = job.draw.test if self.noisy else [*job.draw.valid, *job.draw.test]
        with full_precision():
            rows = job.method.posteriors(job, self.noisy or job.features, clips, context)
        posteriors = dict(zip((clip.id for clip in clips), rows, strict=True))
        write_json(context.out / POSTERIORS, {"classes": job.draw.classes, "clips": posteriors})

    def posteriors(self) -> dict[str, list[float]]:
        return read_json(self.folder / POSTERIORS)["clips"]
