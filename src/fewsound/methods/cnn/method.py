"""--model cnn: a closed-form head on an encoder's embeddings, after any tuning of its upper stages."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, cast

from fewsound import limits
from fewsound.data.clip import Clip, audio_digest, class_numbers
from fewsound.data.splits import Draw
from fewsound.encoders.huggingface.checkpoint import Checkpoint
from fewsound.encoders.procedural.settings import CNN_STAGES
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import NO_UNLABELLED, TEST_CLIPS, Condition, Run
from fewsound.features.feature_set import FeatureSet, NoisyFeatureSet
from fewsound.files import write_bytes
from fewsound.hashing import digest, fingerprint
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.cnn.embeddings import EmbeddingCache, from_recordings
from fewsound.methods.cnn.encoders import Joined, planned_encoders
from fewsound.methods.cnn.unlabelled import ChoosePools, from_target
from fewsound.methods.settings import DEFAULT_ENCODER, MethodOptions, MethodSettings
from fewsound.synthesis.procedural.listening import PROCEDURAL

if TYPE_CHECKING:
    import torch

    from fewsound.encoders.embedding import Embedding
    from fewsound.encoders.joined import JoinedEncoder
    from fewsound.encoders.survey import ClipSurvey
    from fewsound.evaluation.scoring import Probabilities
    from fewsound.evaluation.summary import Summary
    from fewsound.heads.classifier import ClassifierHead
    from fewsound.heads.ridge import Choice, Ridge
    from fewsound.model.encoder_model import EncoderModel
    from fewsound.model.folder import Files, StoredModel

MODEL_VERSION = 3  # raise it when the same embeddings give another model, so that work directories fit theirs again


class CnnMethod(Method):
    """The default method. With all stages frozen, a run only fits a head to embeddings that stage 2 has cached."""

    valid_sources, reads_source, freeze = (PROCEDURAL.name,), False, "all"
    sources, pooling = valid_sources, "mean"
    takes_unlabelled = True

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(name, options, settings)
        self.conf, self.encoders = settings.cnn, planned_encoders(options, settings.cnn)
        self.cache = EmbeddingCache(options.pretrain_dir / "cnn_clips")
        self.front_end = self.encoders[0].procedural.description.front_end
        self._by_name: dict[tuple[str, str], Joined] = {}  # by a condition's size and pretrain
        self._surveys: dict[str, ClipSurvey] = {}  # by a clip's digest
        self._stored: dict[str, JoinedEncoder] = {}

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
        embed = [job for member, features in product(members, sets) for job in self.cache.jobs(member, features)]
        return [*embed, *([self._pools(job)] if job.unlabelled else [])]

    def _pools(self, job: FineTune) -> ChoosePools:
        assert job.unlabelled
        make = partial(ChoosePools, recordings=job.unlabelled, target=job.features.dataset)
        return cast(ChoosePools, self.pretraining_job(f"cnn_unlabelled/{job.trial.condition.unlabelled}", make))

    def facts(self, job: FineTune) -> list[str]:
        if (name := job.trial.condition.unlabelled) == TEST_CLIPS:
            return [f"Rows with unlabelled {name} learnt from the test clips' sound, as asked: they are not held out"]
        return [self._pools(job).summary(name)] if job.unlabelled else []

    def is_closed_form(self, job: FineTune) -> bool:
        """Whether the run needs nothing but the cached embeddings."""
        return bool(job.needs) and job.trial.condition.frozen == job.trial.condition.layers

    def uses_gpu(self, job: FineTune) -> bool:
        return not self.is_closed_form(job)

    def _embeddings(
        self,
        job: FineTune,
        encoder: JoinedEncoder,
        features: FeatureSet | None,
        clips: Sequence[Clip],
        variants: bool = False,
    ) -> Embedding:
        return self.cache.embeddings(encoder, self._joined(job.trial.condition).members, features, clips, variants)

    def _encoder(self, job: FineTune, clips: Sequence[Clip]) -> JoinedEncoder:
        """A run's pre-trained encoder, hearing the band that these training clips call for."""
        from fewsound.encoders.survey import ClipSurvey
        from fewsound.model.bands import clips_to_survey, with_views

        joined, sample = self._joined(job.trial.condition), clips_to_survey(clips)
        new = [clip for clip in sample if clip.digest not in self._surveys]
        self._surveys |= zip((clip.digest for clip in new), from_recordings(new, ClipSurvey.of), strict=True)
        rates = self.cache.rates(joined.procedural, job.features, clips)
        return with_views(joined.encoder, rates, {clip: self._surveys[clip.digest] for clip in sample})

    def _unlabelled(self, job: FineTune, draw: Draw, fold: str) -> list[Clip]:
        if (name := job.trial.condition.unlabelled) == NO_UNLABELLED:
            return []
        if job.unlabelled:
            return self._pools(job).clips(fold, draw)
        return from_target(name, job.features.dataset.clips, draw, fold)

    def _fit(self, job: FineTune, draw: Draw, fold: str) -> tuple[JoinedEncoder, ClassifierHead]:
        """The closed-form model of the job's condition, for any draw."""
        encoder, pool = self._encoder(job, draw.train), self._unlabelled(job, draw, fold)
        variants = self._embeddings(job, encoder, job.features, draw.train, variants=True)
        unlabelled = self._embeddings(job, encoder, None if job.unlabelled else job.features, pool) if pool else None
        return encoder, _head(encoder, variants, draw.train, unlabelled)

    def learning_curve(self, job: FineTune, clips: Sequence[Clip]) -> list[Summary]:
        from fewsound.evaluation.validation import with_fewer_clips

        def train(draw: Draw, run: Run) -> Probabilities:
            encoder, head = self._fit(job, draw, run.fold)
            return lambda tested: head(self._embeddings(job, encoder, job.features, tested)).softmax(1).numpy()

        return (
            with_fewer_clips(clips, job.trial.condition, train, self.options.seed) if self.is_closed_form(job) else []
        )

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
        } | self._unlabelled_settings(job)

    def _unlabelled_settings(self, job: FineTune) -> dict[str, Any]:
        if (name := job.trial.condition.unlabelled) == NO_UNLABELLED:
            return {}
        if job.unlabelled:
            return {"unlabelled": self._pools(job).fingerprint}
        is_test = name == TEST_CLIPS
        clips = [clip for clip in job.features.dataset.clips if (clip.fold == job.trial.fold) == is_test]
        return {"unlabelled": audio_digest(clips)}

    def write_model(self, job: FineTune, context: JobContext) -> None:
        from fewsound.model.encoder_model import EncoderModel
        from fewsound.model.folder import write_folder

        joined, history = self._joined(job.trial.condition), History()
        if self.is_closed_form(job):
            model = EncoderModel(*self._fit(job, job.draw, job.trial.fold), job.draw.classes)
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

        encoder = read_folder(job.folder, partial(self._stored_encoder, job))
        if self.is_closed_form(job):
            embeddings = self._embeddings(job, encoder, features, clips)
        else:
            noise = features.added if isinstance(features, NoisyFeatureSet) else None
            embeddings = Embedding.stack(from_recordings(clips, encoder.to(context.device).embed, noise))
        return read_folder(job.folder, stored_classifier)(embeddings).softmax(1).tolist()

    def _stored_encoder(self, job: FineTune, stored: StoredModel) -> JoinedEncoder:
        """The closed-form runs of a condition that chose the same bands share one."""
        from fewsound.model.stored_encoder import stored_encoder

        joined = self._joined(job.trial.condition)
        load = partial(stored_encoder, stored, [one.parts[0] for one in joined.outside])
        if not self.is_closed_form(job):
            return load()
        if (key := fingerprint(joined.condition, stored.description["parts"])) not in self._stored:
            self._stored[key] = load()
        return self._stored[key]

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
        from fewsound.model.encoder_model import EncoderModel

        procedural, frozen = self._joined(job.trial.condition).procedural, job.trial.condition.frozen
        clips, history = job.draw.train, History()
        with seeded(job.seed, "weights"):
            if job.needs:
                start, network = self._encoder(job, clips), ConvNetwork.load(procedural.job.folder)
                choice = _ridge(start, self._embeddings(job, start, job.features, clips, variants=True), clips).choose()
            else:
                network, choice = ConvNetwork(procedural.description).eval(), None
                start = JoinedEncoder(ProceduralEncoder(network))
            network.to(context.device)
            if frozen < CNN_STAGES:
                sounds = [*map(torch.from_numpy, from_recordings(clips, start.viewed[0].prepare))]
                labels = class_numbers(clips, job.draw.classes)
                history = Tuner(network, sounds, labels, self.conf.finetune, frozen).train(job.seed)
        network.load_state_dict(network.stored())  # rounded as the model folder will hold them
        primary = ProceduralEncoder(network)
        others = (primary if part is start.primary else part for part in start.parts[1:])
        encoder = JoinedEncoder(primary, *others, priors=start.priors, views=start.views, bandwidth=start.bandwidth)
        with full_precision():
            variants = Embedding.stack(from_recordings(clips, encoder.to(context.device).embed_variants))
            pool = from_recordings(self._unlabelled(job, job.draw, job.trial.fold), encoder.embed)
        head = _head(encoder, variants, clips, Embedding.stack(pool) if pool else None, choice)
        return EncoderModel(encoder, head, job.draw.classes), history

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


def _ridge(encoder: JoinedEncoder, variants: Embedding, clips: Sequence[Clip]) -> Ridge:
    from fewsound.heads.ridge import Ridge

    return Ridge(variants, clips, encoder.blocks_for(variants[:, 0]))


def _head(
    encoder: JoinedEncoder,
    variants: Embedding,
    clips: Sequence[Clip],
    pool: Embedding | None,
    choice: Choice | None = None,
) -> ClassifierHead:
    from fewsound.heads.unlabelled import with_unlabelled

    head = _ridge(encoder, variants, clips).fit(choice)
    return head if pool is None else with_unlabelled(head, variants, clips, pool.values[pool.statistics.peak > 0])
