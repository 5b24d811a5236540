"""Stage 2 for the cnn: an encoder, and the embeddings of the target's clips."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
from fewsound.features.feature_set import Shard
from fewsound.hashing import derive_seed, digest
from fewsound.methods.base import write_history

if TYPE_CHECKING:
    import torch

    from fewsound import audio
    from fewsound.data.clip import Clip
    from fewsound.encoders.embedding import Embedding
    from fewsound.encoders.procedural.contrastive import ContrastiveTrainer

EMBEDDINGS = "embeddings.safetensors"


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


@dataclass(eq=False)
class Embed(Job):
    """The embeddings of one shard of the target. Each depends on its own clip alone, and nothing is learnt here."""

    kind = "embed/3"

    folder: Path
    needs: Sequence[Job] = field()
    shard: Shard

    def inputs(self) -> dict[str, Any]:
        return {"features": self.shard.fingerprint}

    def run(self, context: JobContext) -> None:
        import torch

        from fewsound.backend.torch_setup import full_precision
        from fewsound.backend.weights import save_weights
        from fewsound.encoders.procedural.encoder import ProceduralEncoder

        encoder = ProceduralEncoder.load(self.needs[0].folder).to(context.device)

        def embed(clip: Clip, samples: audio.Samples) -> torch.Tensor:
            if self.shard.noise:  # such clips are only tested, so they need no augmented variants
                return encoder.embed(samples, encoder.rate).packed()[None]
            return encoder.embed_variants(samples, encoder.rate).packed()

        with full_precision():
            vectors = list(self.shard.analysed(embed))
        save_weights(context.out, {"embeddings": torch.stack(vectors)}, EMBEDDINGS)

    def read(self) -> dict[str, Embedding]:
        """The embeddings [variants] of each clip, by id."""
        from fewsound.backend.weights import load_weights
        from fewsound.encoders.embedding import Embedding

        vectors = load_weights(self.folder, EMBEDDINGS)["embeddings"]
        return {clip.id: Embedding.from_packed(vector) for clip, vector in zip(self.shard.clips, vectors, strict=True)}
