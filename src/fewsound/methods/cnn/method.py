"""--model cnn: a closed-form head on an encoder's embeddings, after any tuning of its upper stages."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from fewsound import limits
from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.encoders.huggingface.checkpoint import Checkpoint
from fewsound.encoders.procedural.settings import (
    CNN_STAGES,
)
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import Condition, Run
from fewsound.features.feature_set import FeatureSet, NoisyFeatureSet
from fewsound.files import write_bytes
from fewsound.hashing import digest, fingerprint
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.cnn.embeddings import EmbeddingCache, from_recordings
from fewsound.methods.cnn.encoders import Joined, planned_encoders
from fewsound.methods.settings import DEFAULT_ENCODER, MethodOptions, MethodSettings
from fewsound.synthesis.procedural.listening import PROCEDURAL

if TYPE_CHECKING:
    import torch

    from fewsound.encoders.embedding import Embedding
    from fewsound.encoders.joined import JoinedEncoder
    from fewsound.evaluation.summary import Summary
    from fewsound.heads.ridge import Ridge
    from fewsound.model.encoder_model import EncoderModel
    from fewsound.model.folder import Files

MODEL_VERSION = 2  # raise it when the same embeddings give another model, so that work directories fit theirs again


class CnnMethod(Method):
    """The default method. With all stages frozen, a run only fits a head to embeddings that stage 2 has cached."""

    valid_sources, reads_source, freeze = (PROCEDURAL.name,), False, "all"
    sources, pooling = valid_sources, "mean"

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(name, options, settings)
        self.conf, self.encoders, self.cache = settings.cnn, planned_encoders(options, settings.cnn), EmbeddingCache()
        self.front_end = self.encoders[0].procedural.description.front_end
        self._by_name: dict[tuple[str, str], Joined] = {}  # by a condition's size and pretrain

    @classmethod
    def refuse_options(cls, options: MethodOptions) -> None:
        if options.encoder != DEFAULT_ENCODER:
            raise FewsoundError("--encoder belongs to the cnn: add --pretrain procedural")

    def check_size(self, clips: int) -> None:
        limits.require_cnn_clips(clips)

    def conditions(self, sources: Sequence[str]) -> list[Condition]:
        """Each model of --encoder and, for the source "none", each procedural network with random weights."""
        if PROCEDURAL.name not in sources and any(joined.outside for joined in self.encoders):
            raise FewsoundError("an outside --encoder is pre-trained: add procedural to --pretrain, or leave that out")
        found = {}
        for source, joined in product(sources, self.encoders):
            joined = Joined(joined.procedural) if source == "none" else joined
            found[replace(joined.condition, pretrain=source) if source == "none" else joined.condition] = joined
        self._by_name = {(condition.size, condition.pretrain): joined for condition, joined in found.items()}
        return list(found)

    def _joined(self, condition: Condition) -> Joined:
        return self._by_name[condition.size, condition.pretrain]

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        return self._joined(run.condition).procedural.needs

    def is_distributed(self, condition: Condition) -> bool:
        return self._joined(condition).procedural.job.distributed and condition.pretrain != "none"

    def caches(self, job: FineTune) -> Sequence[Job]:
        """The pre-trained encoders' embeddings, if the run starts from them. A tuned one embeds noisy clips itself."""
        members = self._joined(job.trial.condition).members if job.needs else []
        sets = [job.features, *(job.noisy_features if self.is_closed_form(job) else ())]
        return [embed for member, features in product(members, sets) for embed in self.cache.jobs(member, features)]

    def is_closed_form(self, job: FineTune) -> bool:
        """Whether the run needs nothing but the cached embeddings."""
        return bool(job.needs) and job.trial.condition.frozen == job.trial.condition.layers

    def uses_gpu(self, job: FineTune) -> bool:
        return not self.is_closed_form(job)

    def _embeddings(self, job: FineTune, features: FeatureSet, clips: Sequence[Clip]) -> Embedding:
        """The cached embeddings [clips, variants] under a run's pre-trained encoder."""
        joined = self._joined(job.trial.condition)
        return self.cache.embeddings(joined.encoder, joined.members, features, clips)

    def learning_curve(self, job: FineTune, clips: Sequence[Clip]) -> list[Summary]:
        from fewsound.evaluation.validation import ridge_trainer, with_fewer_clips

        if not self.is_closed_form(job):
            return []
        trainer = ridge_trainer(partial(self._embeddings, job, job.features), self._joined(job.trial.condition).encoder)
        return with_fewer_clips(clips, job.trial.condition, trainer, self.options.seed)

    def settings(self, job: FineTune) -> dict[str, Any]:
        condition = job.trial.condition
        joined = self._joined(condition)
        return {
            "version": MODEL_VERSION,
            "network": joined.procedural.description,
            "encoders": [member.identity for member in joined.members] if job.needs else [],
            "outside": [str(one.source) for one in joined.outside if isinstance(one.source, Checkpoint)],
            "training": self.conf.finetune if condition.frozen < condition.layers else None,
            "groups": fingerprint([clip.group for clip in job.draw.train]),
        }

    def write_model(self, job: FineTune, context: JobContext) -> None:
        from fewsound.model.encoder_model import EncoderModel
        from fewsound.model.folder import write_folder

        joined, clips, history = self._joined(job.trial.condition), job.draw.train, History()
        if self.is_closed_form(job):
            head = _ridge(self._embeddings(job, job.features, clips), clips, joined.encoder).fit()
            model = EncoderModel(joined.encoder, head, job.draw.classes)
            write_folder(context.out, model.description(), self._shared(model.files(joined.procedural.job.folder)))
        else:
            model, history = self._tune(job, context)
            model.save(context.out)
        write_history(context.out, history)

    def _shared(self, files: Files) -> Files:
        """The same files, with the weights of encoder parts kept once for all runs, which link to them."""
        shared = dict(files)
        for name, content in files.items():
            if isinstance(content, bytes) and name.startswith("encoder"):
                shared[name] = path = self.options.pretrain_dir / "cnn_parts" / digest(io.BytesIO(content))
                write_bytes(path, content)
        return shared

    def posteriors(
        self, job: FineTune, features: FeatureSet, clips: Sequence[Clip], context: JobContext
    ) -> list[list[float]]:
        from fewsound.encoders.embedding import Embedding
        from fewsound.model.encoder_model import stored_classifier
        from fewsound.model.folder import read_folder
        from fewsound.model.stored_encoder import stored_encoder

        if self.is_closed_form(job):
            embeddings = self._embeddings(job, features, clips)[:, 0]
        else:
            outside = [one.parts[0] for one in self._joined(job.trial.condition).outside]
            encoder = read_folder(job.folder, partial(stored_encoder, choice=outside)).to(context.device)
            noise = features.added if isinstance(features, NoisyFeatureSet) else None
            embeddings = Embedding.stack(from_recordings(clips, encoder.embed, noise))
        return read_folder(job.folder, stored_classifier)(embeddings).softmax(1).tolist()

    def _tune(self, job: FineTune, context: JobContext) -> tuple[EncoderModel, History]:
        """Tune the procedural network's stages that are not frozen, then fit the head.

        The head's hyper-parameters are chosen before tuning, as the tuned encoder has seen the held-out clips.
        """
        import torch

        from fewsound.backend.torch_setup import full_precision, seeded
        from fewsound.encoders.embedding import Embedding
        from fewsound.encoders.joined import JoinedEncoder
        from fewsound.encoders.procedural.encoder import ProceduralEncoder
        from fewsound.encoders.procedural.network import ConvNetwork
        from fewsound.encoders.procedural.tuning import Tuner
        from fewsound.encoders.registry import join
        from fewsound.model.encoder_model import EncoderModel

        joined, clips, frozen = self._joined(job.trial.condition), job.draw.train, job.trial.condition.frozen
        procedural, history = joined.procedural, History()
        choice = (
            _ridge(self._embeddings(job, job.features, clips), clips, joined.encoder).choose() if job.needs else None
        )
        with seeded(job.seed, "weights"):
            network = (
                ConvNetwork.load(procedural.job.folder) if job.needs else ConvNetwork(procedural.description).eval()
            )
            network.to(context.device)
            if frozen < CNN_STAGES:
                sounds = [torch.from_numpy(rows.whole().read()[:, 0]) for rows in job.features.rows(clips)]
                labels = class_numbers(clips, job.draw.classes)
                history = Tuner(network, sounds, labels, self.conf.finetune, frozen).train(job.seed)
        network.load_state_dict(network.stored())  # rounded as the model folder will hold them
        primary = ProceduralEncoder(network)
        encoder = join(primary, [one.parts[0] for one in joined.outside]) if job.needs else JoinedEncoder(primary)
        with full_precision():
            variants = Embedding.stack(from_recordings(clips, encoder.to(context.device).embed_variants))
        return EncoderModel(encoder, _ridge(variants, clips, encoder).fit(choice), job.draw.classes), history

    def workload(self, job: FineTune) -> Workload | None:
        condition, settings = job.trial.condition, self.conf.finetune
        description, frozen = self._joined(condition).procedural.description, condition.frozen

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.encoders.procedural.network import ConvNetwork
            from fewsound.encoders.procedural.tuning import Tuner

            return Tuner(
                ConvNetwork(description).to(device), list(torch.randn(2, 1000)), [0, 1], settings, frozen
            ).step, 1

        return Workload((description.shape, frozen), settings.steps, make_step) if frozen < condition.layers else None


def _ridge(variants: Embedding, clips: Sequence[Clip], encoder: JoinedEncoder) -> Ridge:
    from fewsound.heads.ridge import Ridge

    return Ridge(variants, clips, encoder.blocks_for(variants[:, 0]))
