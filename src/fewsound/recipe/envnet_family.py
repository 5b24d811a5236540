"""--model envnet2 and se-envnet2: supervised pre-training on generated classes, then fine-tuning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import Draw
from fewsound.features.options import Waveform
from fewsound.hashing import derive_seed, fingerprint
from fewsound.models.settings import ENVNET_HIDDEN_LAYERS
from fewsound.recipe.family import Family, FineTune, History, write_history
from fewsound.recipe.feature_set import FeatureSet
from fewsound.recipe.job import Bench, Job, Workload
from fewsound.recipe.options import Options
from fewsound.recipe.settings import Settings
from fewsound.scoring.results import Cell, Run
from fewsound.synthesis.sources import PRETRAINING
from fewsound.training.settings import BetweenClassSettings

if TYPE_CHECKING:
    import torch

    from fewsound.models.envnet import EnvNet
    from fewsound.training.between_class import BetweenClassTrainer

CPU_REHEARSAL_BATCH = 16


class EnvNetFamily(Family):
    valid_sources = tuple(PRETRAINING)
    front_end: Waveform

    def __init__(self, name: str, options: Options, settings: Settings) -> None:
        super().__init__(name, options, settings)
        conf = self.conf = settings.envnet2
        self.front_end = Waveform(sample_frequency=conf.sample_rate)
        self.sources, self.pooling = conf.sources, conf.pooling
        self.sizes = [(conf.size, ENVNET_HIDDEN_LAYERS, conf.shape.dense)]
        self.shape = conf.shape.model_copy(update={"se_reduction": conf.se_reduction if name == "se-envnet2" else None})

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        name = f"{self.name}_{self.conf.size}_{run.cell.pretrain}"
        return [self.shared(name, partial(Pretrain, family=self, source=source))]

    def can_share(self, cell: Cell) -> bool:
        return cell.pretrain != "none"

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {"shape": self.shape, "training": self.conf.finetune}

    def fit(self, job: FineTune, bench: Bench) -> tuple[EnvNet, History]:
        start = job.needs[0].folder if job.needs else None
        return self.train(
            job.features, job.draw.train, self.conf.finetune, job.seed, bench, start, job.trial.cell.frozen
        )

    def train(
        self,
        features: FeatureSet,
        clips: Sequence[Clip],
        settings: BetweenClassSettings,
        seed: int,
        bench: Bench,
        start: Path | None = None,
        frozen: int = 0,
    ) -> tuple[EnvNet, History]:
        """Train on `clips`, from the hidden layers of the model in `start` if there is one."""
        import torch

        from fewsound.models.envnet import EnvNet
        from fewsound.models.store import Model
        from fewsound.training.torch_setup import seeded

        with seeded(seed, "weights"):
            network = EnvNet(self.shape, len(classes_of(clips)))
        if start:
            network.hidden.load_state_dict(Model.load(start).network.get_submodule("hidden").state_dict())
        sounds = [torch.from_numpy(rows.read()[:, 0]) for rows in features.rows(clips)]
        trainer = self._trainer(
            network.to(bench.device), sounds, class_numbers(clips, classes_of(clips)), settings, frozen
        )
        del sounds  # the trainer has its own copy
        return network, trainer.train(seed, bench.checkpoint)

    def _trainer(
        self,
        network: EnvNet,
        sounds: Sequence[torch.Tensor],
        labels: Sequence[int],
        settings: BetweenClassSettings,
        frozen: int,
    ) -> BetweenClassTrainer:
        from fewsound.training.augment import BetweenClassSampler
        from fewsound.training.between_class import BetweenClassTrainer

        sampler = BetweenClassSampler(sounds, labels, self.conf.sample_rate, self.shape.window, network.device)
        return BetweenClassTrainer(network, sampler, settings, frozen)

    def workload(self, job: FineTune) -> Workload:
        return self.training_load(len(job.draw.train), self.conf.finetune, job.trial.cell.frozen)

    def training_load(self, clips: int, settings: BetweenClassSettings, frozen: int) -> Workload:
        batch = min(clips, settings.batch)

        def rehearse(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.models.envnet import EnvNet

            sounds = list(torch.randn(2, self.shape.window))
            size = min(batch, CPU_REHEARSAL_BATCH) if device.type == "cpu" else batch
            trainer = self._trainer(EnvNet(self.shape, 2).to(device), sounds, [0, 1], settings, frozen)
            return partial(trainer.step, size), size

        return Workload((self.shape, frozen, batch), clips * settings.epochs, rehearse)


@dataclass(eq=False)
class Pretrain(Job):
    """Stage 2: a model folder for the classes of a generated set."""

    stage, kind, shareable = 2, "envnet-pretrain/1", True

    folder: Path
    family: EnvNetFamily
    source: FeatureSet

    def inputs(self) -> dict[str, Any]:
        return {
            "front_end": self.family.front_end,
            "shape": self.family.shape,
            "training": self.family.conf.pretrain,
            "seed": self.family.options.seed,
            "clips": [self.source.dataset.digest, fingerprint([clip.label for clip in self.source.dataset.clips])],
        }

    def run(self, bench: Bench) -> None:
        from fewsound.models.store import Model

        family, clips = self.family, self.source.dataset.clips
        seed = derive_seed(family.options.seed, "pretrain")
        network, history = family.train(self.source, clips, family.conf.pretrain, seed, bench)
        Model(network, family.front_end, classes_of(clips)).save(bench.out)
        write_history(bench.out, history)

    def workload(self) -> Workload:
        return self.family.training_load(len(self.source.dataset.clips), self.family.conf.pretrain, 0)
