"""The interface between encoders and the heads that are fitted on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.encoders.embedding import Block, Embedding


class FrameFeatures(NamedTuple):
    """One layer's output over time. Step `n` is centred about `n * step_seconds` after the start of the sound."""

    name: str
    values: Tensor  # [clips, steps, size]
    step_seconds: float


class Encoder(nn.Module):
    """Turns mono sound at `rate` into frame features, and into an embedding whose values are `blocks` in order."""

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
