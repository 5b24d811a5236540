"""--model cnn: a closed-form head on an encoder's embeddings, after any tuning of its upper stages."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.encoders.procedural.settings import (
    CNN_FRONT_END,
    CNN_STAGES,
    ENCODER_WEIGHTS,
    SHIPPED_ENCODER,
    encoder_shape,
)
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import Condition, Run
from fewsound.features.feature_set import FeatureSet
from fewsound.hashing import fingerprint
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.cnn.jobs import CopyEncoder, Embed, TrainEncoder
from fewsound.recipe.options import Options
from fewsound.recipe.settings import Settings
from fewsound.synthesis.procedural.listening import PROCEDURAL

if TYPE_CHECKING:
    import torch

    from fewsound.model.cnn import Cnn


class CnnMethod(Method):
    valid_sources, reads_source, freeze = (PROCEDURAL.name,), False, "all"
    front_end, sources, pooling = CNN_FRONT_END, valid_sources, "mean"

    def __init__(self, name: str, options: Options, settings: Settings) -> None:
        super().__init__(name, options, settings)
        self.conf, folder = settings.cnn, options.work / "exp" / "pretrain" / f"cnn_{PROCEDURAL.name}"
        self.encoder: Job
        if options.encoder == "retrain":
            self.shape, size = self.conf.shape, "retrained"
            self.encoder = TrainEncoder(folder / size, self.shape, self.conf.pretrain, options.seed)
            self.conf.pretrain.divided(options.nproc)
        else:
            default = Settings.load(options.root, options.recipe, None).cnn if options.config else self.conf
            if (self.conf.shape, self.conf.pretrain) != (default.shape, default.pretrain):
                raise FewsoundError(
                    "cnn.shape and cnn.pretrain are the settings of a new encoder: add --encoder retrain"
                )
            given, size = (SHIPPED_ENCODER, "shipped") if options.encoder == "shipped" else (options.encoder, "given")
            self.shape, self.encoder = encoder_shape(given), CopyEncoder(folder / size, given)
        self.sizes = [(size, CNN_STAGES, self.shape.channels[-1])]
        self._embeds: list[Embed] = []
        self._embedded: dict[str, torch.Tensor] = {}

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        return [self.encoder]

    def can_share(self, condition: Condition) -> bool:
        return self.encoder.shareable and condition.pretrain != "none"

    def caches(self, job: FineTune) -> Sequence[Embed]:
        """The embeddings by the pre-trained encoder, for each run that starts from it."""
        if not job.needs:
            return []
        if not self._embeds:
            folder = self.encoder.folder.with_name(f"{self.encoder.folder.name}_embeddings")
            self._embeds = [Embed(folder / shard.folder.name, [self.encoder], shard) for shard in job.features.shards]
        return self._embeds

    def is_closed_form(self, job: FineTune) -> bool:
        """Whether the run needs nothing but the cached embeddings."""
        return bool(job.needs) and job.trial.condition.frozen == CNN_STAGES

    def embeddings(self, job: FineTune, clips: Sequence[Clip]) -> torch.Tensor:
        import torch

        if not self._embedded:
            self._embedded = {key: vector for cache in self.caches(job) for key, vector in cache.read().items()}
        return torch.stack([self._embedded[clip.id] for clip in clips])

    def settings(self, job: FineTune) -> dict[str, Any]:
        tuning = self.conf.finetune if job.trial.condition.frozen < CNN_STAGES else None
        return {"shape": self.shape, "training": tuning, "groups": fingerprint([c.group for c in job.draw.train])}

    def write_model(self, job: FineTune, context: JobContext) -> None:
        if not self.is_closed_form(job):
            return super().write_model(job, context)
        from fewsound.backend.weights import save_weights
        from fewsound.heads.ridge import Ridge
        from fewsound.model.store import describe

        clips = job.draw.train
        save_weights(context.out, Ridge(self.embeddings(job, clips), clips, self.shape).fit().state_dict())
        _share(self.encoder.folder / ENCODER_WEIGHTS, context.out / ENCODER_WEIGHTS)
        describe(context.out, "cnn", self.shape, self.front_end, job.draw.classes)
        return write_history(context.out, [])

    def posteriors(self, job: FineTune, clips: Sequence[Clip], context: JobContext) -> list[list[float]]:
        from fewsound.model.cnn import load_head

        if not self.is_closed_form(job):
            return super().posteriors(job, clips, context)
        head = load_head(job.folder, self.shape, len(job.draw.classes))
        return head(self.embeddings(job, clips)[:, 0]).softmax(1).tolist()

    def fit(self, job: FineTune, context: JobContext) -> tuple[Cnn, History]:
        """The head's settings are chosen before tuning: a tuned encoder has seen the clips that they hold out."""
        import torch

        from fewsound.backend.torch_setup import seeded
        from fewsound.encoders.procedural.encoder import Embedder
        from fewsound.encoders.procedural.network import Encoder
        from fewsound.encoders.procedural.tuning import Tuner
        from fewsound.encoders.variants import embed_variants
        from fewsound.heads.ridge import Ridge
        from fewsound.model.cnn import Cnn

        clips, frozen, history = job.draw.train, job.trial.condition.frozen, []
        sounds = [rows.whole().read()[:, 0] for rows in job.features.rows(clips)]
        tuned = frozen < CNN_STAGES
        choice = Ridge(self.embeddings(job, clips), clips, self.shape).choose() if job.needs and tuned else None
        with seeded(job.seed, "weights"):
            encoder = Encoder.load(self.encoder.folder) if job.needs else Encoder(self.shape).eval()
            encoder.to(context.device)
            if tuned:
                labels = class_numbers(clips, job.draw.classes)
                tuner = Tuner(encoder, list(map(torch.from_numpy, sounds)), labels, self.conf.finetune, frozen)
                history = tuner.train(job.seed)
        encoder.load_state_dict(encoder.stored())
        embedder = Embedder(encoder).to(context.device)
        variants = torch.stack([embed_variants(embedder, sound) for sound in sounds])
        return Cnn(embedder, Ridge(variants, clips, self.shape).fit(choice)), history

    def workload(self, job: FineTune) -> Workload | None:
        frozen, settings = job.trial.condition.frozen, self.conf.finetune

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.encoders.procedural.network import Encoder
            from fewsound.encoders.procedural.tuning import Tuner

            return Tuner(Encoder(self.shape).to(device), list(torch.randn(2, 1000)), [0, 1], settings, frozen).step, 1

        return Workload((self.shape, frozen), settings.steps, make_step) if frozen < CNN_STAGES else None


def _share(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)
