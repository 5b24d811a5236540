"""An encoder that hears sound through a view."""

from typing import Any

from fewsound import audio
from fewsound.audio.offset import without_offset
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.view import PLAIN, RATE, View


class Viewed(Encoder):
    """The durations in its statistics are those of the slowed sound. Augmented copies are made after the view."""

    def __init__(self, encoder: Encoder, view: View) -> None:
        super().__init__()
        self.encoder, self.view = encoder, view
        self.name, self.rate, self.blocks = encoder.name, view.rate, encoder.blocks

    def description(self) -> dict[str, Any]:
        return self.encoder.description() | {"view": self.view.model_dump()}

    def prepare(self, samples: audio.Samples, rate: float) -> audio.Samples:
        return self.view.apply(audio.trimmed(without_offset(samples)), rate)

    def embed(self, samples: audio.Samples, rate: float) -> Embedding:
        return self.encoder.embed(self.prepare(samples, rate), RATE)

    def embed_variants(self, samples: audio.Samples, rate: float) -> Embedding:
        return self.encoder.embed_variants(self.prepare(samples, rate), RATE)


def viewed(encoder: Encoder, view: View) -> Encoder:
    """The encoder itself if the view changes nothing."""
    return encoder if view == PLAIN else Viewed(encoder, view)
