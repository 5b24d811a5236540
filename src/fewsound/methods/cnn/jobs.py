"""Stage 2 for the cnn: the folder of a procedural encoder."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.encoders.procedural.settings import (
    ENCODER_DESCRIPTION,
    ENCODER_WEIGHTS,
    ContrastiveSettings,
    EncoderDescription,
    EncoderShape,
)
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.hashing import derive_seed, digest
from fewsound.methods.base import write_history

if TYPE_CHECKING:
    import torch

    from fewsound.encoders.procedural.contrastive import ContrastiveTrainer


@dataclass(eq=False)
class TrainEncoder(Job):
    """Trains a new encoder on procedural sound alone."""

    kind, distributed = "encoder/1", True

    folder: Path
    shape: EncoderShape
    settings: ContrastiveSettings
    seed: int

    def inputs(self) -> dict[str, Any]:
        return {"shape": self.shape, "training": self.settings, "seed": self.seed}

    def _trainer(self, settings: ContrastiveSettings, device: torch.device) -> ContrastiveTrainer:
        from fewsound.backend import distributed
        from fewsound.backend.torch_setup import seeded
        from fewsound.encoders.procedural.contrastive import ContrastiveTrainer
        from fewsound.encoders.procedural.network import ConvNetwork
        from fewsound.encoders.procedural.scenes import Scenes

        seed = derive_seed(self.seed, distributed.rank()) if distributed.rank() else self.seed
        with seeded(self.seed, "encoder"):
            encoder = ConvNetwork(EncoderDescription(shape=self.shape))
            return ContrastiveTrainer(
                encoder, Scenes(encoder.description.fbank, settings.divided(distributed.size()), seed, device), settings
            )

    def run(self, context: JobContext) -> None:
        trainer = self._trainer(self.settings, context.device)
        write_history(context.out, trainer.train(derive_seed(self.seed, "steps"), context.checkpoint))
        trainer.network.save(context.out)

    def workload(self) -> Workload:
        return self.process_workload(1)

    def process_workload(self, processes: int) -> Workload:
        batch = self.settings.batch // processes

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            one_batch = self.settings.divided(processes).model_copy(update={"pool": batch, "chunk": batch})
            trainer = self._trainer(one_batch, device)
            trainer.scenes.advance(0)
            return trainer.step, 1

        return Workload((self.shape, batch), self.settings.steps, make_step)


@dataclass(eq=False)
class CopyEncoder(Job):
    """Copies a finished encoder into the work directory."""

    kind, inline = "encoder-copy/1", True

    folder: Path
    source: Path

    def inputs(self) -> dict[str, Any]:
        with (self.source / ENCODER_WEIGHTS).open("rb") as weights:
            return EncoderDescription.read(self.source).model_dump(exclude_defaults=True) | {"weights": digest(weights)}

    def run(self, context: JobContext) -> None:
        for name in (ENCODER_DESCRIPTION, ENCODER_WEIGHTS):
            shutil.copyfile(self.source / name, context.out / name)
