"""The filterbank's framing and FFT as slices and matrix products, for exported graphs.

ONNX Runtime's DFT operator takes several times as long as the whole network, and its Gather is slow at framing.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


def frame_columns(waveforms: Tensor, length: int, shift: int) -> Tensor:
    """The whole frames of [clips, samples], as the columns of [clips, length, frames]."""
    hops, frames = -(-length // shift), 1 + (waveforms.shape[1] - length) // shift
    padded = nn.functional.pad(waveforms, (0, shift))[:, : (frames + hops - 1) * shift]
    columns = padded.reshape(waveforms.shape[0], -1, shift).mT
    return torch.cat([columns[:, : length - hop * shift, hop : hop + frames] for hop in range(hops)], 1)


def weighted_power(frames: Tensor, weights: NDArray[np.float32]) -> Tensor:
    """The power spectra of real frames [clips, size, frames] under weights [size // 2 + 1, bands], by band.

    The transform is one Cooley-Tukey step, with size = rows * columns. For n = columns * r + c, k = p + rows * q and
    w = exp(-2 pi i / size),

        X[k] = sum over c of w^(c k) * (sum over r of w^(columns r p) * x[n]).

    Each sum is one matrix product. As x is real, only p up to rows / 2 is needed, and the other bins mirror those.
    The bins come out of order, and a few come twice, which the weights make up for.
    """
    clips, size, count = frames.shape
    rows = next(rows for rows in range(math.isqrt(2 * size - 1) + 1, size + 1) if size % rows == 0)
    columns = size // rows
    r, c, p = np.arange(rows), np.arange(columns), np.arange(rows // 2 + 1)[:, None]
    k = p + rows * c
    inner, outer = (np.exp(-2j * np.pi / size * exponents) for exponents in (columns * p * r, k[:, :, None] * c))
    bins = np.minimum(k, size - k).ravel()
    first = _constant(np.stack([inner.real, inner.imag], 1).reshape(-1, rows))
    second = _constant(np.block([[outer.real, -outer.imag], [outer.imag, outer.real]]))
    partial = first @ frames.reshape(clips, rows, columns * count)
    spectra = second @ partial.reshape(clips, len(p), 2 * columns, count)
    real, imaginary = (spectra * spectra).split(columns, 2)
    return _constant((weights / np.bincount(bins)[:, None])[bins].T) @ (real + imaginary).flatten(1, 2)


def _constant(array: NDArray[np.floating]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
