"""The part of an alarm that watches the band above the network's: a new whine or hiss there is abnormal."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from fewsound.detection.differences import Difference, runs_of

MARGIN_DB, SPREADS = 8, 4  # a limit lies this far above every normal example, and this many deviations above their mean
LOWEST_DB = -70  # a fainter band may hold nothing but the rounding of the samples
DB_PER_LOG_ODDS = 2


class HighBandLimits(nn.Module):
    """For each band of a `HighBand`, the usual level of normal sound and the highest that is allowed, in dB."""

    usual: Tensor
    limits: Tensor
    edges_hz: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        for name, size in (("usual", bands), ("limits", bands), ("edges_hz", bands + 1)):
            self.register_buffer(name, torch.zeros(size))

    @classmethod
    def fit(cls, values: Tensor, edges_hz: Sequence[float]) -> Self:
        """`values` are the `HighBand` embeddings [examples, values] of normal sound."""
        fitted = cls(len(edges_hz) - 1)
        levels = fitted._levels(values)
        highest = torch.maximum(levels.amax(0) + MARGIN_DB, levels.mean(0) + SPREADS * levels.std(0))
        fitted.limits = nn.functional.max_pool1d(highest[None], 3, 1, 1)[0].clamp_min(LOWEST_DB)  # a tone may drift
        fitted.usual, fitted.edges_hz = levels.mean(0), torch.tensor(edges_hz)
        return fitted

    def _levels(self, values: Tensor) -> Tensor:
        return 10 * values[..., : len(self.limits)]

    def forward(self, log_odds: Tensor, threshold: Tensor, values: Tensor) -> Tensor:
        """The log odds of novelty [clips], raised above `threshold` for the clips that exceed a limit."""
        excess = (self._levels(values) - self.limits).amax(-1)
        return log_odds.maximum(threshold.logit() + 1 + excess / DB_PER_LOG_ODDS).where(excess > 0, log_odds)

    def differences(self, values: Tensor, start: float, end: float) -> tuple[Difference, ...]:
        """The run of bands in which one clip exceeds the limits most, if there is one."""
        levels = self._levels(values)
        runs = runs_of(levels > self.limits)
        if not runs:
            return ()
        low, high = max(runs, key=lambda run: float((levels - self.limits)[slice(*run)].max()))
        low_hz, high_hz = self.edges_hz[[low, high]].round().tolist()
        change = round(float((levels - self.usual)[low:high].max()), 1)
        return (Difference(low_hz, high_hz, round(start, 3), round(end, 3), change),)
