"""Global mean and variance normalisation, with Kaldi's statistics."""

import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fewsound.features.archive import Rows

Stats = NDArray[np.float64]  # [2, columns + 1]: sums and the count; sums of squares and 0
VARIANCE_FLOOR = 1e-6


def statistics(matrix: NDArray[np.float32]) -> Stats:
    values, stats = matrix.astype(np.float64), np.zeros((2, matrix.shape[1] + 1))
    stats[:, :-1] = np.einsum("ij->j", values), np.einsum("ij,ij->j", values, values)
    stats[0, -1] = len(matrix)
    return stats


def accumulate(clips: Iterable[Rows], columns: int) -> Stats:
    return sum((statistics(rows.read()) for rows in clips), np.zeros((2, columns + 1)))


def mean_and_scale(stats: Stats) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(features - mean) * scale has zero mean and unit variance."""
    mean, square = stats[:, :-1] / stats[0, -1]
    return mean.astype(np.float32), (np.maximum(square - mean**2, VARIANCE_FLOOR) ** -0.5).astype(np.float32)


def as_kaldi_matrix(stats: Stats) -> bytes:
    """The binary form in which apply-cmvn takes global statistics."""
    import kaldiio

    content = io.BytesIO()
    kaldiio.save_mat(content, stats)
    return content.getvalue()
