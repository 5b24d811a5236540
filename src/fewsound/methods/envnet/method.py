"""--model envnet2 and se-envnet2: supervised pre-training on generated classes, then fine-tuning."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import Draw
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.evaluation.results import Condition, Run
from fewsound.features.feature_set import FeatureSet
from fewsound.features.options import Waveform
from fewsound.hashing import derive_seed, fingerprint
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.envnet.settings import ENVNET_HIDDEN_LAYERS, BetweenClassSettings
from fewsound.methods.settings import MethodOptions, MethodSettings
from fewsound.synthesis.sources import PRETRAINING

if TYPE_CHECKING:
    import torch

    from fewsound.methods.envnet.between_class import BetweenClassTrainer
    from fewsound.methods.envnet.network import EnvNet

CPU_TIMING_BATCH = 16


class EnvNetMethod(Method):
    """The method of Inoue and Goto."""

    valid_sources = tuple(PRETRAINING)
    front_end: Waveform

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(name, options, settings)
        conf = self.conf = settings.envnet2
        self.front_end = Waveform(sample_frequency=conf.sample_rate)
        self.sources, self.pooling = conf.sources, conf.pooling
        self.sizes = [(conf.size, ENVNET_HIDDEN_LAYERS, conf.shape.dense)]
        self.shape = conf.shape.model_copy(update={"se_reduction": conf.se_reduction if name == "se-envnet2" else None})

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        name = f"{self.name}_{self.conf.size}_{run.condition.pretrain}"
        return [self.pretraining_job(name, partial(Pretrain, method=self, source=source))]

    def is_distributed(self, condition: Condition) -> bool:
        return condition.pretrain != "none"

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {"shape": self.shape, "training": self.conf.finetune}

    def fit(self, job: FineTune, context: JobContext) -> tuple[EnvNet, History]:
        start = job.needs[0].folder if job.needs else None
        return self.train(
            job.features, job.draw.train, self.conf.finetune, job.seed, context, start, job.trial.condition.frozen
        )

    def train(
        self,
        features: FeatureSet,
        clips: Sequence[Clip],
        settings: BetweenClassSettings,
        seed: int,
        context: JobContext,
        start: Path | None = None,
        frozen: int = 0,
    ) -> tuple[EnvNet, History]:
        """Train on `clips`, from the hidden layers of the model in `start` if there is one."""
        import torch

        from fewsound.backend.torch_setup import seeded
        from fewsound.methods.envnet.network import EnvNet
        from fewsound.model.network_model import NetworkModel

        with seeded(seed, "weights"):
            network = EnvNet(self.shape, len(classes_of(clips)))
        if start:
            network.hidden.load_state_dict(NetworkModel.load(start).network.get_submodule("hidden").state_dict())
        sounds = [torch.from_numpy(rows.read()[:, 0]) for rows in features.rows(clips)]
        trainer = self._trainer(
            network.to(context.device), sounds, class_numbers(clips, classes_of(clips)), settings, frozen
        )
        del sounds  # the trainer has its own copy
        return network, trainer.train(seed, context.checkpoint)

    def _trainer(
        self,
        network: EnvNet,
        sounds: Sequence[torch.Tensor],
        labels: Sequence[int],
        settings: BetweenClassSettings,
        frozen: int,
    ) -> BetweenClassTrainer:
        from fewsound.methods.envnet.between_class import BetweenClassTrainer
        from fewsound.methods.envnet.sampler import BetweenClassSampler

        sampler = BetweenClassSampler(sounds, labels, self.conf.sample_rate, self.shape.window, network.device)
        return BetweenClassTrainer(network, sampler, settings, frozen)

    def workload(self, job: FineTune) -> Workload:
        return self.training_load(len(job.draw.train), self.conf.finetune, job.trial.condition.frozen)

    def training_load(self, clips: int, settings: BetweenClassSettings, frozen: int, processes: int = 1) -> Workload:
        """The work of one of `processes`, which divide each batch among them."""
        batch = math.ceil(min(clips, settings.batch) / processes)

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.methods.envnet.network import EnvNet

            sounds = list(torch.randn(2, self.shape.window))
            size = min(batch, CPU_TIMING_BATCH) if device.type == "cpu" else batch
            trainer = self._trainer(EnvNet(self.shape, 2).to(device), sounds, [0, 1], settings, frozen)
            return partial(trainer.step, size), size

        return Workload((self.shape, frozen, batch), clips * settings.epochs // processes, make_step)


@dataclass(eq=False)
class Pretrain(Job):
    """Stage 2: a model folder for the classes of a generated set."""

    kind, distributed = "envnet-pretrain/1", True

    folder: Path
    method: EnvNetMethod
    source: FeatureSet

    def inputs(self) -> dict[str, Any]:
        return {
            "front_end": self.method.front_end,
            "shape": self.method.shape,
            "training": self.method.conf.pretrain,
            "seed": self.method.options.seed,
            "clips": [self.source.dataset.digest, fingerprint([clip.label for clip in self.source.dataset.clips])],
        }

    def run(self, context: JobContext) -> None:
        from fewsound.model.network_model import NetworkModel

        method, clips = self.method, self.source.dataset.clips
        seed = derive_seed(method.options.seed, "pretrain")
        network, history = method.train(self.source, clips, method.conf.pretrain, seed, context)
        NetworkModel(network, method.front_end, classes_of(clips)).save(context.out)
        write_history(context.out, history)

    def workload(self) -> Workload:
        return self.process_workload(1)

    def process_workload(self, processes: int) -> Workload:
        return self.method.training_load(len(self.source.dataset.clips), self.method.conf.pretrain, 0, processes)
