"""Labelled clips as a model's heads need them: embedded, and without their audio."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fewsound import audio, limits
from fewsound.data.clip import Clip
from fewsound.data.ingest import Ingested, ingest
from fewsound.data.sounds import Result
from fewsound.data.source import Source
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.variants import embed_variants
from fewsound.threads import clip_threads


@dataclass(frozen=True)
class EmbeddedClip:
    variants: Embedding  # [variants], the clip's own first

    @classmethod
    def of(cls, encoder: Encoder, samples: audio.Samples, rate: float) -> "EmbeddedClip":
        return cls(embed_variants(encoder, samples, rate))


@dataclass(frozen=True)
class TrainingSet:
    clips: Sequence[Clip]
    embedded: Mapping[str, EmbeddedClip]  # by clip id

    def variants(self, clips: Sequence[Clip]) -> Embedding:
        """[clips, variants]"""
        return Embedding.stack([self.embedded[clip.id].variants for clip in clips])


def ingest_for_training(
    source: Source, analyse: Callable[[audio.Samples, float], Result], skip_bad: bool
) -> Ingested[Result]:
    """`ingest`, for an analysis that runs in torch."""
    limits.require_cnn_clips(len(source.listed))
    with clip_threads() as pool:
        return ingest(source, lambda _, samples, rate: analyse(samples, rate), skip_bad=skip_bad, pool=pool)
