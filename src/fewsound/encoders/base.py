"""The interface between encoders and the heads that are fitted on them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.variants import WEIGHTS, variants_of
from fewsound.encoders.view import PLAIN


class FrameFeatures(NamedTuple):
    """One layer's output over time. Step `n` is centred about `n * step_seconds` after the start of the sound."""

    name: str
    values: Tensor  # [clips, steps, size]
    step_seconds: float


class Prior(NamedTuple):
    """An encoder's weight among joined ones before any clip is held out: for most sounds, and for spoken words."""

    sounds: float
    words: float

    def at(self, word_likeness: float) -> float:
        return self.sounds ** (1 - word_likeness) * self.words**word_likeness


class Encoder(nn.Module):
    """Turns mono sound at `rate` into frame features, and into an embedding whose values are `blocks` in order."""

    kind: ClassVar[str]  # in model.json
    augmented: ClassVar[bool] = True  # False to embed a training clip once, and not also its augmented copies
    prior = Prior(1, 1)
    view = PLAIN  # through which `embed` hears; see `Viewed`
    name: str  # in messages and tables
    rate: int
    blocks: Sequence[Block]

    def forward(self, waveforms: Tensor) -> Embedding:
        """The embeddings of [clips, samples] at `rate`."""
        raise NotImplementedError

    def frames(self, waveforms: Tensor) -> list[FrameFeatures]:
        """The frame features of [clips, samples] at `rate`, from the lowest layer to the highest."""
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        """All that the output depends on, apart from `weights`. A model stores it."""
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        """The tensors that a model stores."""
        raise NotImplementedError

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        """The encoder with this `description` and these `weights`."""
        raise NotImplementedError

    def word_likeness(self, values: Tensor) -> Tensor | None:
        """For embeddings [..., size], the chance [...] that each is of a spoken word; None if it cannot tell."""
        return None

    def blocks_for(self, embeddings: Embedding) -> Sequence[Block]:
        """The blocks, weighted for training clips with these embeddings."""
        return self.blocks

    @property
    def size(self) -> int:
        """The number of values in an embedding."""
        return sum(block.size for block in self.blocks)

    def prepare(self, samples: audio.Samples, rate: float) -> audio.Samples:
        """A clip at this encoder's rate, without the digital silence at its ends."""
        return audio.trimmed(audio.resample(samples, rate, self.rate))

    @torch.no_grad()
    def embed(self, samples: audio.Samples, rate: float) -> Embedding:
        """The embedding of one clip at any rate, on the CPU."""
        waveform = torch.from_numpy(self.prepare(samples, rate))
        return self(waveform[None].to(next(self.parameters()).device))[0].to("cpu")

    def embed_variants(self, samples: audio.Samples, rate: float) -> Embedding:
        """Embeddings [variants] of a training clip: its own, then those of its augmented copies."""
        if not self.augmented:
            return Embedding.stack([self.embed(samples, rate)] * len(WEIGHTS))
        variants = variants_of(self.prepare(samples, rate), self.rate)
        return Embedding.stack([self.embed(variant, self.rate) for variant in variants])
