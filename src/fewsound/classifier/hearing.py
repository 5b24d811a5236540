"""What is kept of a labelled clip once it has been decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound import audio
from fewsound.data.copies import excerpt
from fewsound.models.embedding import Embedder
from fewsound.models.encoder import Encoder
from fewsound.models.settings import CNN_RATE, SHIPPED_ENCODER
from fewsound.training.variants import embed_variants


@dataclass(frozen=True)
class Heard:
    embeddings: Tensor  # [variants, values]
    excerpt: audio.Samples
    extra: Any = None


def load_embedder(encoder: Path | None) -> Embedder:
    return Embedder(Encoder.load(encoder or SHIPPED_ENCODER))


def hear(embedder: Embedder, samples: audio.Samples, rate: float, extra: Any = None, varied: bool = True) -> Heard:
    """Only training needs the clip's variants."""
    sound = audio.resample(samples, rate, CNN_RATE)
    return Heard(
        embed_variants(embedder, sound) if varied else embedder.embed(sound)[None], excerpt(sound, CNN_RATE), extra
    )
