"""--model cnn: a closed-form head on an encoder's embeddings, after any tuning of its upper stages."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.errors import FewsoundError
from fewsound.hashing import fingerprint
from fewsound.models.settings import CNN_FRONT_END, CNN_STAGES, ENCODER_WEIGHTS, SHIPPED_ENCODER, encoder_shape
from fewsound.recipe.encoder_jobs import CopyEncoder, Embed, TrainEncoder
from fewsound.recipe.family import Family, FineTune, History, write_history
from fewsound.recipe.feature_set import FeatureSet
from fewsound.recipe.job import Bench, Job, Workload
from fewsound.recipe.options import Options
from fewsound.recipe.settings import Settings
from fewsound.scoring.results import Cell, Run
from fewsound.synthesis.procedural.listening import PROCEDURAL

if TYPE_CHECKING:
    import torch

    from fewsound.models.cnn import Cnn


class CnnFamily(Family):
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

    def can_share(self, cell: Cell) -> bool:
        return self.encoder.shareable and cell.pretrain != "none"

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
        return bool(job.needs) and job.trial.cell.frozen == CNN_STAGES

    def embeddings(self, job: FineTune, clips: Sequence[Clip]) -> torch.Tensor:
        import torch

        if not self._embedded:
            self._embedded = {key: vector for cache in self.caches(job) for key, vector in cache.read().items()}
        return torch.stack([self._embedded[clip.id] for clip in clips])

    def settings(self, job: FineTune) -> dict[str, Any]:
        tuning = self.conf.finetune if job.trial.cell.frozen < CNN_STAGES else None
        return {"shape": self.shape, "training": tuning, "groups": fingerprint([c.group for c in job.draw.train])}

    def write_model(self, job: FineTune, bench: Bench) -> None:
        if not self.is_closed_form(job):
            return super().write_model(job, bench)
        from fewsound.models.store import describe
        from fewsound.models.weights import save_weights
        from fewsound.training.ridge import Ridge

        clips = job.draw.train
        save_weights(bench.out, Ridge(self.embeddings(job, clips), clips, self.shape).fit().state_dict())
        _share(self.encoder.folder / ENCODER_WEIGHTS, bench.out / ENCODER_WEIGHTS)
        describe(bench.out, "cnn", self.shape, self.front_end, job.draw.classes)
        return write_history(bench.out, [])

    def posteriors(self, job: FineTune, clips: Sequence[Clip], bench: Bench) -> list[list[float]]:
        from fewsound.models.cnn import load_head

        if not self.is_closed_form(job):
            return super().posteriors(job, clips, bench)
        head = load_head(job.folder, self.shape, len(job.draw.classes))
        return head(self.embeddings(job, clips)[:, 0]).softmax(1).tolist()

    def fit(self, job: FineTune, bench: Bench) -> tuple[Cnn, History]:
        """The head's settings are chosen before tuning: a tuned encoder has seen the clips that they hold out."""
        import torch

        from fewsound.models.cnn import Cnn
        from fewsound.models.embedding import Embedder
        from fewsound.models.encoder import Encoder
        from fewsound.training.ridge import Ridge
        from fewsound.training.torch_setup import seeded
        from fewsound.training.tuning import Tuner
        from fewsound.training.variants import embed_variants

        clips, frozen, history = job.draw.train, job.trial.cell.frozen, []
        sounds = [rows.whole().read()[:, 0] for rows in job.features.rows(clips)]
        tuned = frozen < CNN_STAGES
        choice = Ridge(self.embeddings(job, clips), clips, self.shape).choose() if job.needs and tuned else None
        with seeded(job.seed, "weights"):
            encoder = Encoder.load(self.encoder.folder) if job.needs else Encoder(self.shape).eval()
            encoder.to(bench.device)
            if tuned:
                labels = class_numbers(clips, job.draw.classes)
                tuner = Tuner(encoder, list(map(torch.from_numpy, sounds)), labels, self.conf.finetune, frozen)
                history = tuner.train(job.seed)
        encoder.load_state_dict(encoder.stored())
        embedder = Embedder(encoder).to(bench.device)
        variants = torch.stack([embed_variants(embedder, sound) for sound in sounds])
        return Cnn(embedder, Ridge(variants, clips, self.shape).fit(choice)), history

    def workload(self, job: FineTune) -> Workload | None:
        frozen, settings = job.trial.cell.frozen, self.conf.finetune

        def rehearse(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.models.encoder import Encoder
            from fewsound.training.tuning import Tuner

            return Tuner(Encoder(self.shape).to(device), list(torch.randn(2, 1000)), [0, 1], settings, frozen).step, 1

        return Workload((self.shape, frozen), settings.steps, rehearse) if frozen < CNN_STAGES else None


def _share(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)
