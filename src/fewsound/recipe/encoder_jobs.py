"""Stage 2 for the cnn: an encoder, and the embeddings of the target's clips."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.hashing import derive_seed
from fewsound.models.settings import EncoderShape
from fewsound.recipe.family import write_history
from fewsound.recipe.job import Bench, Job, Workload
from fewsound.training.settings import ContrastiveSettings

if TYPE_CHECKING:
    import torch

    from fewsound.training.contrastive import ContrastiveTrainer


@dataclass(eq=False)
class TrainEncoder(Job):
    """Learns from procedural sound alone."""

    stage, kind = 2, "encoder/1"

    folder: Path
    shape: EncoderShape
    settings: ContrastiveSettings
    seed: int

    def inputs(self) -> dict[str, Any]:
        return {"shape": self.shape, "training": self.settings, "seed": self.seed}

    def _trainer(self, settings: ContrastiveSettings, device: torch.device) -> ContrastiveTrainer:
        from fewsound.models.encoder import Encoder
        from fewsound.training.contrastive import ContrastiveTrainer
        from fewsound.training.scenes import Scenes
        from fewsound.training.torch_setup import seeded

        with seeded(self.seed, "encoder"):
            return ContrastiveTrainer(
                Encoder(self.shape), Scenes(self.shape.fbank, settings, self.seed, device), settings
            )

    def run(self, bench: Bench) -> None:
        trainer = self._trainer(self.settings, bench.device)
        write_history(bench.out, trainer.train(derive_seed(self.seed, "steps"), bench.checkpoint))
        trainer.encoder.save(bench.out)

    def workload(self) -> Workload:
        def rehearse(device: torch.device) -> tuple[Callable[[], object], int]:
            batch = self.settings.batch
            trainer = self._trainer(self.settings.model_copy(update={"pool": batch, "chunk": batch}), device)
            trainer.scenes.advance(0)
            return trainer.step, 1

        return Workload((self.shape, self.settings.batch), self.settings.steps, rehearse)
