"""Several encoders side by side, as the clip classifier reads them."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.encoders.base import Encoder, Prior
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.procedural.encoder import ProceduralEncoder


class JoinedEncoder(Encoder):
    """The embeddings of its parts, one after another, with the statistics of the first.

    The first part is the primary encoder. Detection, the alarm and novelty use it alone, so every model has one,
    even if its prior gives it no weight in classification.
    """

    def __init__(self, primary: ProceduralEncoder, *others: Encoder, priors: Sequence[Prior] | None = None) -> None:
        super().__init__()
        self.primary, self.others, self.rate = primary, nn.ModuleList(others), primary.rate
        self.parts: Sequence[Encoder] = (primary, *others)
        self.priors = list(priors or (part.prior for part in self.parts))
        self.blocks = self._blocks(0)

    def _blocks(self, word_likeness: float) -> list[Block]:
        weights = [prior.at(word_likeness) for prior in self.priors]
        return [
            block.in_part(number, weight / sum(weights))
            for number, (part, weight) in enumerate(zip(self.parts, weights, strict=True))
            for block in part.blocks
        ]

    def blocks_for(self, embeddings: Embedding) -> list[Block]:
        """The blocks, with each part's prior weight for clips like these."""
        values = embeddings.values.split([part.size for part in self.parts], -1)
        opinions = [part.word_likeness(own) for part, own in zip(self.parts, values, strict=True)]
        return self._blocks(max((float(opinion.mean()) for opinion in opinions if opinion is not None), default=0))

    def of_primary(self, embeddings: Embedding) -> Embedding:
        """The primary encoder's share of joined embeddings."""
        return replace(embeddings, values=embeddings.values[..., : self.primary.size])

    def forward(self, waveforms: Tensor) -> Embedding:
        """For parts that all have the primary encoder's rate."""
        return Embedding.join([part(waveforms) for part in self.parts])

    @torch.no_grad()
    def embed(self, samples: audio.Samples, rate: float) -> Embedding:
        return Embedding.join([part.embed(samples, rate) for part in self.parts])

    def embed_variants(self, samples: audio.Samples, rate: float) -> Embedding:
        return Embedding.join([part.embed_variants(samples, rate) for part in self.parts])
