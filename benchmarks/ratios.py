"""A line of the comparison with peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

import torch
from timing import seconds

from fewsound.backend.fast_paths import linear


def best_of(*sides: Callable[[], object], rounds: int = 3, before: Callable[[], object] = lambda: None) -> list[float]:
    """The shortest time of each side. They take turns, so that a busy moment does not fall on one alone."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, own in zip(sides, times, strict=True):
            before()
            own.append(seconds(side))
    return [min(own) for own in times]


@cache
def peak(dtype: torch.dtype) -> float:
    """Operations a second in a large matrix product, by the faster of torch's libraries."""
    square = torch.randn(2048, 2048).to(dtype)
    return 2 * 2048**3 / min(best_of(partial(torch.mm, square, square), partial(linear, square, square), rounds=10))


@dataclass(frozen=True)
class Row:
    """Seconds for `amount` of work, which takes `operations` in its matrix products and convolutions."""

    HEADER: ClassVar[str] = "| Work | fewsound | Peer | | Ratio | Share of the peak |\n|---|---|---|---|---|---|"

    work: str
    peer: str
    ours: float
    theirs: float
    amount: float = 0
    unit: str = ""
    operations: float = 0
    dtype: torch.dtype = torch.float32

    def _speed(self, time: float) -> str:
        if not self.amount:
            return f"{time:.1f} s"
        speed = float(f"{self.amount / time:.3g}")
        return f"{speed:,g}{self.unit}"

    def __str__(self) -> str:
        share = ""
        if self.operations:
            ours, theirs = self.operations / self.ours / peak(self.dtype), self.operations / self.theirs
            share = f"{ours:.0%}, and {theirs / peak(torch.float32):.0%}"
        speeds = [self._speed(self.ours), self.peer, self._speed(self.theirs).removesuffix(self.unit)]
        return "| " + " | ".join([self.work, *speeds, f"{self.theirs / self.ours:.2f}", share]) + " |"
