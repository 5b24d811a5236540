"""What is kept of a labelled clip once it has been decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound import audio
from fewsound.data.copies import excerpt
from fewsound.encoders.procedural.encoder import Embedder
from fewsound.encoders.procedural.network import Encoder
from fewsound.encoders.procedural.settings import CNN_RATE, SHIPPED_ENCODER
from fewsound.encoders.variants import embed_variants


@dataclass(frozen=True)
class EmbeddedClip:
    embeddings: Tensor  # [variants, values]
    excerpt: audio.Samples
    extra: Any = None


def load_embedder(encoder: Path | None) -> Embedder:
    return Embedder(Encoder.load(encoder or SHIPPED_ENCODER))


def hear(
    embedder: Embedder, samples: audio.Samples, rate: float, extra: Any = None, varied: bool = True
) -> EmbeddedClip:
    """Only training needs the clip's variants."""
    sound = audio.resample(samples, rate, CNN_RATE)
    return EmbeddedClip(
        embed_variants(embedder, sound) if varied else embedder.embed(sound)[None], excerpt(sound, CNN_RATE), extra
    )
