"""Spliced frames for the RBMs and the DNN, streamed through a shuffle buffer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewsound.features.archive import Rows

LONGEST_PIECE = 4000  # frames; a longer recording is cut, so that buffers stay bounded and well mixed


def spliced(frames: Tensor, context: int) -> Tensor:
    """A view whose row i is frames i to i + 2 * context, end to end. Nothing is copied."""
    width = frames.shape[1]
    return frames.reshape(-1).unfold(0, (2 * context + 1) * width, width)


def with_edges(frames: Tensor, context: int) -> Tensor:
    """Repeat the first and last frame `context` times, as Kaldi's splicing does."""
    return torch.cat([frames[:1].expand(context, -1), frames, frames[-1:].expand(context, -1)])


@dataclass(frozen=True)
class Buffer:
    """Normalised frames on a device. `rows` are the rows of `windows` that lie within one clip."""

    windows: Tensor
    rows: Tensor
    labels: Tensor

    def batches(self, size: int, order: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The frames at positions `order`. Each batch overwrites the one before."""
        batch = self.windows.new_empty(size, self.windows.shape[1])
        for rows, labels in zip(self.rows[order].split(size), self.labels[order].split(size), strict=True):
            yield torch.index_select(self.windows, 0, rows, out=batch[: len(rows)]), labels

    def random_order(self, count: int, seed: int) -> Tensor:
        """`count` positions; none comes twice before all have come once."""
        generator = torch.Generator().manual_seed(seed)
        passes = [torch.randperm(len(self.rows), generator=generator) for _ in range(-(-count // len(self.rows)))]
        return torch.cat(passes)[:count].to(self.rows.device)


class FrameStream:
    """A corpus on disk, of which one buffer at a time is in memory."""

    def __init__(
        self,
        clips: Sequence[Rows],
        labels: Sequence[int] | None,
        normalisation: tuple[NDArray[np.float32], NDArray[np.float32]],
        context: int,
        buffer_frames: int,
        device: torch.device,
    ) -> None:
        labelled = zip(clips, labels or [0] * len(clips), strict=True)
        self.pieces = [(piece, label) for rows, label in labelled for piece in rows.pieces(LONGEST_PIECE)]
        self.mean, self.scale = map(torch.from_numpy, normalisation)
        self.context, self.device = context, device
        self.frames = sum(len(rows) for rows in clips)
        self.buffers = -(-self.frames // buffer_frames)
        self._whole: Buffer | None = None

    def buffer(self, index: int, seed: int) -> Buffer:
        """The `index`th of `buffers` equal parts of the corpus, after its clips are shuffled by `seed`."""
        if self.buffers == 1:
            self._whole = self._whole or self._load(self.pieces)
            return self._whole
        order = np.random.default_rng(seed).permutation(len(self.pieces))
        lengths = np.array([len(piece) for piece, _ in self.pieces])[order]
        parts = (lengths.cumsum() - lengths) * self.buffers // self.frames
        return self._load([self.pieces[number] for number in np.sort(order[parts == index])])

    def _load(self, pieces: Sequence[tuple[Rows, int]]) -> Buffer:
        lengths, margin = torch.tensor([len(piece) for piece, _ in pieces]), 2 * self.context
        frames = torch.empty(int((lengths + margin).sum()), len(self.mean))
        for (piece, _), place in zip(pieces, frames.split((lengths + margin).tolist()), strict=True):
            place.copy_(with_edges(torch.from_numpy(piece.read()), self.context))
        frames.sub_(self.mean).mul_(self.scale)
        owners = torch.repeat_interleave(lengths)
        rows = torch.arange(len(owners)) + margin * owners
        labels = torch.tensor([label for _, label in pieces])[owners]
        return Buffer(spliced(frames.to(self.device), self.context), rows.to(self.device), labels.to(self.device))
