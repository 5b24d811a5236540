"""Smoothing mel power, and finding the peaks and runs in a series of frames."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Power = NDArray[np.float32]
Span = tuple[int, int]  # the first frame, and the one after the last

PROMINENT_BANDS = 3  # that a sound must rise in


def smoothed(power: Power) -> Power:
    """The mean of each five frames and three bands."""
    means = nn.functional.avg_pool2d(torch.from_numpy(power)[None], (5, 3), 1, (2, 1), count_include_pad=False)
    return means[0].numpy()


def running_max(values: NDArray[np.floating], reach: int) -> NDArray[np.floating]:
    """The largest value within `reach` places of each."""
    edge = np.full(reach, -np.inf, values.dtype)
    values, width = np.concatenate([edge, values, edge]), 1
    while step := min(width, 2 * reach + 1 - width):
        values, width = np.maximum(values[:-step], values[step:]), width + step
    return values


def runs(active: NDArray[np.bool_], gap: int = 0) -> list[Span]:
    """The stretches in which `active` is true, joined across pauses of up to `gap` frames."""
    (frames,) = active.nonzero()
    if not len(frames):
        return []
    (breaks,) = (frames[1:] - frames[:-1] > gap + 1).nonzero()
    firsts, lasts = [int(frames[0]), *frames[breaks + 1].tolist()], [*frames[breaks].tolist(), int(frames[-1])]
    return [(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]


def prominence_db(ratios: Power) -> Power:
    """For each frame of smoothed power over the background's, the level of the least of its prominent bands."""
    return 10 * np.log10(np.partition(ratios, -PROMINENT_BANDS, axis=1)[:, -PROMINENT_BANDS].clip(min=1e-3))
