"""--model cnn: a closed-form head on an encoder's embeddings, after any tuning of its upper stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from fewsound import limits
from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.encoders.procedural.settings import (
    CNN_STAGES,
    SHIPPED_ENCODER,
    EncoderDescription,
)
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import Condition, Run
from fewsound.features.feature_set import FeatureSet, NoisyFeatureSet
from fewsound.hashing import fingerprint
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.cnn.jobs import CopyEncoder, Embed, TrainEncoder
from fewsound.methods.settings import MethodOptions, MethodSettings
from fewsound.synthesis.procedural.listening import PROCEDURAL

if TYPE_CHECKING:
    import torch

    from fewsound import audio
    from fewsound.encoders.embedding import Block, Embedding
    from fewsound.encoders.procedural.encoder import ProceduralEncoder
    from fewsound.evaluation.summary import Summary
    from fewsound.model.encoder_model import EncoderModel


class CnnMethod(Method):
    """The default method. With all stages frozen, a run only fits a head to embeddings that stage 2 has cached."""

    valid_sources, reads_source, freeze = (PROCEDURAL.name,), False, "all"
    sources, pooling = valid_sources, "mean"

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(name, options, settings)
        self.conf, folder = settings.cnn, options.pretrain_dir / f"cnn_{PROCEDURAL.name}"
        self.encoder: Job
        if options.encoder == "retrain":
            self.description, size = EncoderDescription(shape=self.conf.shape), "retrained"
            self.encoder = TrainEncoder(folder / size, self.conf.shape, self.conf.pretrain, options.seed)
            self.conf.pretrain.divided(options.nproc)
        else:
            default = options.defaults.cnn
            if (self.conf.shape, self.conf.pretrain) != (default.shape, default.pretrain):
                raise FewsoundError(
                    "cnn.shape and cnn.pretrain are the settings of a new encoder: add --encoder retrain"
                )
            given, size = (SHIPPED_ENCODER, "shipped") if options.encoder == "shipped" else (options.encoder, "given")
            self.description, self.encoder = EncoderDescription.read(given), CopyEncoder(folder / size, given)
        self.shape, self.front_end = self.description.shape, self.description.front_end
        self.sizes = [(size, CNN_STAGES, self.shape.channels[-1])]
        self._embed_jobs: dict[FeatureSet, list[Embed]] = {}
        self._embeddings: dict[FeatureSet, dict[str, Embedding]] = {}

    @classmethod
    def refuse_options(cls, options: MethodOptions) -> None:
        if options.encoder != "shipped":
            raise FewsoundError("--encoder belongs to the cnn: add --pretrain procedural")

    def check_size(self, clips: int) -> None:
        limits.require_cnn_clips(clips)

    @cached_property
    def pretrained(self) -> ProceduralEncoder:
        """The encoder of stage 2, loaded once by each worker."""
        from fewsound.encoders.procedural.encoder import ProceduralEncoder

        return ProceduralEncoder.load(self.encoder.folder)

    @property
    def blocks(self) -> list[Block]:
        from fewsound.encoders.procedural.encoder import blocks_of

        return blocks_of(self.description)

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        return [self.encoder]

    def is_distributed(self, condition: Condition) -> bool:
        return self.encoder.distributed and condition.pretrain != "none"

    def caches(self, job: FineTune) -> Sequence[Embed]:
        """The pre-trained encoder's embeddings, if the run starts from it. A tuned one embeds noisy clips itself."""
        if not job.needs:
            return []
        noisy = job.noisy_features if self.is_closed_form(job) else ()
        return [embed for features in (job.features, *noisy) for embed in self._embed(features)]

    def _embed(self, features: FeatureSet) -> list[Embed]:
        if features not in self._embed_jobs:
            level = f"_{features.level}" if isinstance(features, NoisyFeatureSet) else ""
            folder = self.encoder.folder.with_name(f"{self.encoder.folder.name}_embeddings{level}")
            self._embed_jobs[features] = [Embed(folder / s.folder.name, [self.encoder], s) for s in features.shards]
        return self._embed_jobs[features]

    def is_closed_form(self, job: FineTune) -> bool:
        """Whether the run needs nothing but the cached embeddings."""
        return bool(job.needs) and job.trial.condition.frozen == CNN_STAGES

    def uses_gpu(self, job: FineTune) -> bool:
        return not self.is_closed_form(job)

    def embeddings(self, features: FeatureSet, clips: Sequence[Clip]) -> Embedding:
        """The cached embeddings [clips, variants]. A worker reads each file once."""
        from fewsound.encoders.embedding import Embedding

        if features not in self._embeddings:
            self._embeddings[features] = {key: row for job in self._embed(features) for key, row in job.read().items()}
        return Embedding.stack([self._embeddings[features][clip.id] for clip in clips])

    def learning_curve(self, job: FineTune, clips: Sequence[Clip]) -> list[Summary]:
        from fewsound.evaluation.validation import ridge_trainer, with_fewer_clips

        if not self.is_closed_form(job):
            return []
        trainer = ridge_trainer(partial(self.embeddings, job.features), self.pretrained)
        return with_fewer_clips(clips, job.trial.condition, trainer, self.options.seed)

    def settings(self, job: FineTune) -> dict[str, Any]:
        tuning = self.conf.finetune if job.trial.condition.frozen < CNN_STAGES else None
        groups = fingerprint([clip.group for clip in job.draw.train])
        return {"shape": self.shape, "embedding": self.description.embedding, "training": tuning, "groups": groups}

    def write_model(self, job: FineTune, context: JobContext) -> None:
        from fewsound.encoders.joined import JoinedEncoder
        from fewsound.heads.ridge import Ridge
        from fewsound.model.encoder_model import EncoderModel
        from fewsound.model.folder import write_folder

        clips, history = job.draw.train, History()
        if self.is_closed_form(job):
            head = Ridge(self.embeddings(job.features, clips), clips, self.blocks).fit()
            model = EncoderModel(JoinedEncoder(self.pretrained), head, job.draw.classes)
            write_folder(context.out, model.description(), model.files(self.encoder.folder))
        else:
            model, history = self._tune(job, context)
            model.save(context.out)
        write_history(context.out, history)

    def posteriors(
        self, job: FineTune, features: FeatureSet, clips: Sequence[Clip], context: JobContext
    ) -> list[list[float]]:
        from fewsound.encoders.embedding import Embedding
        from fewsound.model.encoder_model import EncoderModel, stored_classifier
        from fewsound.model.folder import read_folder

        if self.is_closed_form(job):
            embeddings = self.embeddings(features, clips)[:, 0]
        else:
            encoder = EncoderModel.load(job.folder).encoder.to(context.device)
            embeddings = Embedding.stack([encoder.embed(sound, encoder.rate) for sound in _sounds(features, clips)])
        return read_folder(job.folder, stored_classifier)(embeddings).softmax(1).tolist()

    def _tune(self, job: FineTune, context: JobContext) -> tuple[EncoderModel, History]:
        """Tune the stages that are not frozen, then fit the head.

        The head's hyper-parameters are chosen before tuning, as the tuned encoder has seen the held-out clips.
        """
        import torch

        from fewsound.backend.torch_setup import full_precision, seeded
        from fewsound.encoders.embedding import Embedding
        from fewsound.encoders.joined import JoinedEncoder
        from fewsound.encoders.procedural.encoder import ProceduralEncoder
        from fewsound.encoders.procedural.network import ConvNetwork
        from fewsound.encoders.procedural.tuning import Tuner
        from fewsound.heads.ridge import Ridge
        from fewsound.model.encoder_model import EncoderModel

        clips, frozen, history = job.draw.train, job.trial.condition.frozen, []
        sounds, tuned = _sounds(job.features, clips), frozen < CNN_STAGES
        choice = (
            Ridge(self.embeddings(job.features, clips), clips, self.blocks).choose() if job.needs and tuned else None
        )
        with seeded(job.seed, "weights"):
            network = ConvNetwork.load(self.encoder.folder) if job.needs else ConvNetwork(self.description).eval()
            network.to(context.device)
            if tuned:
                labels = class_numbers(clips, job.draw.classes)
                tuner = Tuner(network, list(map(torch.from_numpy, sounds)), labels, self.conf.finetune, frozen)
                history = tuner.train(job.seed)
        network.load_state_dict(network.stored())  # rounded as the model folder will hold them
        encoder = ProceduralEncoder(network).to(context.device)
        with full_precision():
            variants = Embedding.stack([encoder.embed_variants(sound, encoder.rate) for sound in sounds])
        return EncoderModel(
            JoinedEncoder(encoder), Ridge(variants, clips, self.blocks).fit(choice), job.draw.classes
        ), history

    def workload(self, job: FineTune) -> Workload | None:
        frozen, settings = job.trial.condition.frozen, self.conf.finetune

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.encoders.procedural.network import ConvNetwork
            from fewsound.encoders.procedural.tuning import Tuner

            return Tuner(
                ConvNetwork(self.description).to(device), list(torch.randn(2, 1000)), [0, 1], settings, frozen
            ).step, 1

        return Workload((self.shape, frozen), settings.steps, make_step) if frozen < CNN_STAGES else None


def _sounds(features: FeatureSet, clips: Sequence[Clip]) -> list[audio.Samples]:
    return [rows.whole().read()[:, 0] for rows in features.rows(clips)]
