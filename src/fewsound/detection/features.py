"""What the detector's heads see of a stretch of sound: features of each frame, and features pooled over a span."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewsound.detection.envelopes import Span
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import stage_features
from fewsound.heads.frames import interpolation

ATTENTION = 0.25  # in pooling, a frame's weight is its energy raised to this
PARTS = 3  # the beginning, middle and end of an event
# The share of each view in the distance between two spans. For each stage: its mean, its deviation, and its parts.
EVENT_VIEWS = ((1, 0, 1), (1, 1, 1), (1, 1, 1), (1, 1, 0.5))
STATE_VIEWS = ((1, 0, 0), (1, 1, 0), (1, 1, 0), (1, 1, 0))
Views = Sequence[Sequence[float]]


class Features(NamedTuple):
    """Features of a batch of stretches."""

    stages: list[Tensor]  # [stretches, steps, width] for each stage of the encoder
    contrast: Tensor  # [stretches, frames, bands]: power over the background's, in bels
    foreground: Tensor  # [stretches, frames]: power that the background does not explain

    def frame_inputs(self) -> list[Tensor]:
        """The inputs of the frame head."""
        return [self.contrast.unflatten(1, (-1, 2)).flatten(2), *self.stages]


def features_of(encoder: ProceduralEncoder | None, power: Tensor, background: Tensor) -> Features:
    """From mel power [stretches, frames, bands] and backgrounds [stretches, bands]. No encoder gives no stages."""
    return Features(
        stage_features(encoder, power, background) if encoder else [],
        (power / background[:, None]).clamp_(1.0, 1e4).log10_(),
        (power - 2 * background[:, None]).relu_().sum(2),
    )


def pooled(stages: Sequence[Tensor], energy: Tensor, spans: Sequence[Span], views: Views) -> list[Tensor]:
    """The views [spans, values] that have a share, from features [steps, width] and the `energy` [frames].

    The parts of a span are placed by its cumulative weight, so they stretch with it.
    """
    edges, frames = torch.tensor(spans), torch.arange(len(energy))
    weights = ((frames >= edges[:, :1]) & (frames < edges[:, 1:])) * (energy + 1e-6) ** ATTENTION
    weights /= weights.sum(1, keepdim=True)
    distances = ((weights.cumsum(1) - weights / 2)[:, None] - torch.linspace(0, 1, PARTS)[:, None]).abs()
    parts = weights[:, None] * (1 - distances * (PARTS - 1)).clamp_min(1e-6)
    weights = torch.cat([weights[:, None], parts / parts.sum(2, keepdim=True)], 1)
    result = []
    for values, (_, deviation_share, parts_share) in zip(stages, views, strict=True):
        shares = weights @ interpolation(len(values), len(energy))
        means = shares @ values
        roots = _root(means)
        result.append(roots[:, 0])
        if deviation_share:
            variance = shares[:, 0] @ values.square() - means[:, 0].square()
            result.append(variance.relu_().add_(1e-5).rsqrt_().rsqrt_())
        if parts_share:
            result.append((roots[:, 1:] - roots[:, :1]).flatten(1))
    return result


def _root(values: Tensor) -> Tensor:
    """The square root. torch's own takes several times as long on AMD processors."""
    return values.clamp_min(1e-20).rsqrt_().mul_(values)  # the ONNX exporter would drop so small an addend
