"""What an encoder makes of a clip: a vector of named blocks, with the clip's statistics beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor


class Block(NamedTuple):
    """A named part of an embedding, and its share of the distance between two clips.

    `coarse_weight` applies when classes are kinds of sound, and `fine_weight` when they are particular objects.
    Each of the two sums to one over an encoder's blocks. In a joined encoder, `part` numbers the encoder that the
    block is from, and the weights of a part's blocks sum to its prior share.
    """

    name: str
    size: int
    coarse_weight: float
    fine_weight: float
    part: int = 0

    def in_part(self, part: int, share: float) -> "Block":
        return Block(self.name, self.size, share * self.coarse_weight, share * self.fine_weight, part)


class Statistics(NamedTuple):
    """The duration and level of clips, which the embedding's values do not depend on."""

    loud_seconds: Tensor  # time spent near the level of the loudest frame
    span_seconds: Tensor  # from the first such frame to the last
    peak: Tensor  # the largest absolute sample
    level_db: Tensor  # of the loudest frame, on the filterbank's scale

    def matrix(self) -> Tensor:
        """[..., statistics]"""
        return torch.stack(list(self), -1)

    @classmethod
    def from_matrix(cls, matrix: Tensor) -> Self:
        return cls(*matrix.unbind(-1))


@dataclass(frozen=True)
class Embedding:
    """`values` are [..., size], and each statistic is [...]. Indexing selects along the leading axes of both."""

    values: Tensor
    statistics: Statistics

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Embedding":
        return Embedding(self.values[index], Statistics(*(statistic[index] for statistic in self.statistics)))

    def to(self, device: torch.device | str) -> "Embedding":
        return Embedding(self.values.to(device), Statistics(*(statistic.to(device) for statistic in self.statistics)))

    @classmethod
    def stack(cls, embeddings: Sequence["Embedding"]) -> Self:
        """Join embeddings along a new first axis."""
        statistics = zip(*(embedding.statistics for embedding in embeddings), strict=True)
        return cls(
            torch.stack([embedding.values for embedding in embeddings]), Statistics(*map(torch.stack, statistics))
        )

    @classmethod
    def join(cls, embeddings: Sequence["Embedding"]) -> Self:
        """The values of several encoders for the same clips, with the first one's statistics."""
        return cls(torch.cat([embedding.values for embedding in embeddings], -1), embeddings[0].statistics)

    def packed(self) -> Tensor:
        """One tensor for a file: the values, then the statistics."""
        return torch.cat([self.values, self.statistics.matrix()], -1)

    @classmethod
    def from_packed(cls, packed: Tensor) -> Self:
        size = packed.shape[-1] - len(Statistics._fields)
        return cls(packed[..., :size], Statistics.from_matrix(packed[..., size:]))
