"""What the stages need from a kind of network, and the jobs that every kind shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fewsound.data.clip import Clip
from fewsound.data.kaldi_dir import write_table
from fewsound.data.splits import Draw
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.evaluation.results import Condition, Run
from fewsound.features.feature_set import FeatureSet
from fewsound.features.options import FrontEnd
from fewsound.files import WEIGHTS, read_json, write_json
from fewsound.recipe.options import Count, Options
from fewsound.recipe.settings import Settings

if TYPE_CHECKING:
    from fewsound.model.network import Network

HISTORY = "history.json"
POSTERIORS = "posteriors.json"
History = list[dict[str, Any]]


def write_history(folder: Path, history: History) -> None:
    write_json(folder / HISTORY, {"epochs": history})


class Method:
    """One value of --model."""

    valid_sources: ClassVar[Sequence[str] | None] = None  # beside none; None for any source or folder
    reads_source: ClassVar[bool] = True  # whether pre-training hears a data set, rather than sound made on the way
    freeze: ClassVar[Count] = 0  # the default of --freeze

    front_end: FrontEnd
    sources: Sequence[str]  # the default of --pretrain
    sizes: Sequence[tuple[str, int, int]]  # name, hidden layers and units of each
    pooling: str
    valid_share = 0.0

    def __init__(self, name: str, options: Options, settings: Settings) -> None:
        self.name, self.options = name, options
        self.keep_bytes = settings.keep_megabytes * 2**20
        self._shared: dict[Path, Job] = {}

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        """The stage-2 jobs that a run starts from."""
        raise NotImplementedError

    def settings(self, job: FineTune) -> dict[str, Any]:
        """The settings that fine-tuning depends on."""
        raise NotImplementedError

    def fit(self, job: FineTune, context: JobContext) -> tuple[Network, History]:
        raise NotImplementedError

    def workload(self, job: FineTune) -> Workload | None:
        return None

    def can_share(self, condition: Condition) -> bool:
        """Whether a condition has pre-training that --nproc shares among processes."""
        return False

    def caches(self, job: FineTune) -> Sequence[Job]:
        """Stage-2 jobs that only save a run time, so that its fingerprint does not depend on them."""
        return ()

    def write_model(self, job: FineTune, context: JobContext) -> None:
        """Write a run's model folder."""
        from fewsound.model.network_model import NetworkModel

        network, history = self.fit(job, context)
        NetworkModel(network, self.front_end, job.draw.classes, self.pooling).save(context.out)
        write_history(context.out, history)

    def posteriors(self, job: FineTune, clips: Sequence[Clip], context: JobContext) -> list[list[float]]:
        """Class probabilities from a run's model folder."""
        import torch

        from fewsound.model.network_model import NetworkModel

        network = NetworkModel.load(job.folder).network.to(context.device)
        inputs = job.features.rows(clips)
        return [network.posterior(torch.from_numpy(rows.read()), self.pooling).tolist() for rows in inputs]

    def shared(self, name: str, make: Callable[[Path], Job]) -> Job:
        """The one job for a folder in exp/pretrain, however many runs ask for it."""
        folder = self.options.work / "exp" / "pretrain" / name
        if folder not in self._shared:
            self._shared[folder] = make(folder)
        return self._shared[folder]


@dataclass(eq=False)
class FineTune(Job):
    """Stage 3: one run's model folder.

    Large weights are dropped once the test clips are decoded, unless `pinned`; the job stays done
    for as long as that decoding does.
    """

    kind = "finetune/1"

    folder: Path
    needs: Sequence[Job] = field()
    method: Method
    trial: Run
    draw: Draw
    features: FeatureSet
    pinned: bool

    @property
    def seed(self) -> int:
        return self.trial.seed(self.method.options.seed)

    @cached_property
    def decode(self) -> Decode:
        return Decode(self)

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

    def run(self, context: JobContext) -> None:
        self.method.write_model(self, context)
        roles = {clip.id: "train" for clip in self.draw.train} | {clip.id: "valid" for clip in self.draw.valid}
        write_table(context.out / "utt2role", roles)

    def execute(self, device: str = "cpu") -> None:
        super().execute(device)
        if self._may_drop((self.folder / WEIGHTS).stat().st_size):
            self.decode.execute(device)
            (self.folder / WEIGHTS).unlink()

    def has(self, name: str, size: int) -> bool:
        return super().has(name, size) or (name == WEIGHTS and self._may_drop(size) and self.decode.state() == "done")

    def _may_drop(self, size: int) -> bool:
        return not self.pinned and size > self.method.keep_bytes


class Decode(Job):
    """Stage 4: class probabilities of a run's validation and test clips. It never sees a test label."""

    kind = "decode/1"

    def __init__(self, model: FineTune) -> None:
        self.model, self.folder, self.needs = model, model.folder.with_name("decode"), [model]

    def inputs(self) -> dict[str, Any]:
        return {"pooling": self.model.method.pooling, "clips": self.model.draw.digests["test_audio"]}

    def run(self, context: JobContext) -> None:
        job = self.model
        clips = [*job.draw.valid, *job.draw.test]
        posteriors = dict(zip((clip.id for clip in clips), job.method.posteriors(job, clips, context), strict=True))
        write_json(context.out / POSTERIORS, {"classes": job.draw.classes, "clips": posteriors})

    def posteriors(self) -> dict[str, list[float]]:
        return read_json(self.folder / POSTERIORS)["clips"]
