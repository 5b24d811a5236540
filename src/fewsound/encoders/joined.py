"""Several encoders side by side, as the clip classifier reads them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.encoders.base import Encoder, Prior
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.high_band import HighBand
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.view import PLAIN, TOP_HZ, View
from fewsound.encoders.viewed import viewed

# The variance of the last stage's means: under the first, clips are one sound to the network, and over the second not
ALIKE_VARIANCES = (0.007, 0.011)


class JoinedEncoder(Encoder):
    """The embeddings of its parts, one after another, with the statistics of the first.

    The first part is the primary encoder. Detection, the alarm and novelty use it, so every model has one,
    even if its prior gives it no weight in classification. It may recur among the parts, with another view.

    Attributes:
        views: Through which each part hears. `view` is the first.
        viewed: Each part together with its view.
        bandwidth: The highest frequency that the training clips shared, if it is known.
    """

    def __init__(
        self,
        primary: ProceduralEncoder,
        *others: Encoder,
        priors: Sequence[Prior] | None = None,
        views: Sequence[View] | None = None,
        bandwidth: float | None = None,
    ) -> None:
        super().__init__()
        self.primary, self.others, self.rate = primary, nn.ModuleList(others), primary.rate
        self.parts: Sequence[Encoder] = (primary, *others)
        self.priors = list(priors or (part.prior for part in self.parts))
        self.views = list(views or [PLAIN] * len(self.parts))
        self.viewed = [viewed(part, view) for part, view in zip(self.parts, self.views, strict=True)]
        self.view, self.bandwidth = self.views[0], bandwidth
        self.blocks = _joined([part.blocks for part in self.parts], [prior.sounds for prior in self.priors])

    def blocks_for(self, embeddings: Embedding) -> list[Block]:
        """The blocks, with each part's prior weight for clips like these."""
        shares = list(zip(self.parts, self.split(embeddings), strict=True))
        likeness = self.likeness_to_words(embeddings)
        unheard = self.high_band if self.view.band[1] <= TOP_HZ else None  # by the primary encoder
        weights = [
            prior.at(likeness) * (unheard.prior_factor(own, self._alike(embeddings)) if part is unheard else 1)
            for (part, own), prior in zip(shares, self.priors, strict=True)
        ]
        return _joined([part.blocks_for(own) for part, own in shares], weights)

    def likeness_to_words(self, embeddings: Embedding) -> float:
        """From 0 to 1, how much these clips sound like single spoken words, on average."""
        shares = zip(self.parts, self.split(embeddings), strict=True)
        opinions = [part.word_likeness(own.values) for part, own in shares]
        return max((float(opinion.mean()) for opinion in opinions if opinion is not None), default=0)

    def _alike(self, embeddings: Embedding) -> float:
        """From 0 to 1, how nearly the primary encoder hears the same sound in all clips."""
        means = self.of_primary(embeddings).values.split([block.size for block in self.primary.blocks], -1)[-3]
        return float(np.interp(float(means.var(0).mean()), ALIKE_VARIANCES, (1, 0))) if len(means) > 1 else 0

    def split(self, embeddings: Embedding) -> list[Embedding]:
        """Each part's share of joined embeddings."""
        return [replace(embeddings, values=own) for own in embeddings.values.split([p.size for p in self.parts], -1)]

    def of_primary(self, embeddings: Embedding) -> Embedding:
        """The primary encoder's share of joined embeddings."""
        return replace(embeddings, values=embeddings.values[..., : self.primary.size])

    @property
    def high_band(self) -> HighBand | None:
        return next((part for part in self.parts if isinstance(part, HighBand)), None)

    def as_chosen(self) -> "JoinedEncoder":
        """The encoders that the user chose, with their views, and without the parts that were added for their bands."""
        added = (self.primary, self.high_band)
        kept = [0, *(number for number, part in enumerate(self.parts) if part not in added)]
        return JoinedEncoder(self.primary, *(self.parts[n] for n in kept[1:]), views=[self.views[n] for n in kept])

    def for_alarm(self) -> "JoinedEncoder":
        """The parts that an alarm uses: the primary encoder, and the high band if there is one."""
        others = [self.high_band] if self.high_band else []
        return JoinedEncoder(self.primary, *others, views=[self.view, *(PLAIN for _ in others)])

    def of_alarm(self, embeddings: Embedding) -> Embedding:
        """The share of joined embeddings that `for_alarm` would give."""
        first, *others = zip(self.parts, self.split(embeddings), strict=True)
        return Embedding.join([first[1], *(own for part, own in others if part is self.high_band)])

    def band(self, number: int) -> tuple[float, float]:
        """The frequencies that a part hears, as far as the training clips held them."""
        part = self.parts[number]
        low, high = (TOP_HZ, part.top) if isinstance(part, HighBand) else self.views[number].band
        return low, min(high, self.bandwidth or high)

    def forward(self, waveforms: Tensor) -> Embedding:
        """For parts that all have the primary encoder's rate and the plain view."""
        return Embedding.join([part(waveforms) for part in self.viewed])

    @torch.no_grad()
    def embed(self, samples: audio.Samples, rate: float, unused: Collection[int] = ()) -> Embedding:
        """The parts that are numbered in `unused` are not run, and their values are zero."""
        first = self.viewed[0].embed(samples, rate)
        others = [
            replace(first, values=torch.zeros(part.size)) if number in unused else part.embed(samples, rate)
            for number, part in enumerate(self.viewed[1:], 1)
        ]
        return Embedding.join([first, *others])

    def embed_variants(self, samples: audio.Samples, rate: float) -> Embedding:
        return Embedding.join([part.embed_variants(samples, rate) for part in self.viewed])


def _joined(parts: Sequence[Sequence[Block]], weights: Sequence[float]) -> list[Block]:
    return [
        block.in_part(number, weight / sum(weights))
        for number, (blocks, weight) in enumerate(zip(parts, weights, strict=True))
        for block in blocks
    ]
