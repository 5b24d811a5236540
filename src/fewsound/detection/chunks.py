"""Cutting a stream into chunks on a fixed grid, so that the sizes of the pushed blocks have no effect."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsound.audio import Samples
from fewsound.detection.confidence import Values
from fewsound.detection.envelopes import Span
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import BLOCK, SILENCE, background_power, block_means, frame_overhang
from fewsound.encoders.view import PLAIN, View, ViewStream

HOP, MARGIN = 112, 16  # the frames of a chunk, and those on each side of it that the encoder also sees
BACKGROUND_BLOCKS = 50  # the background is estimated from the last 8 s
BATCH = 16  # chunks that go through the encoder together, if they are there


class RawChunk(NamedTuple):
    samples: Samples  # without the margins
    power: Tensor  # [MARGIN + HOP + MARGIN, bands]
    background: Tensor  # [bands]


class Chunk(NamedTuple):
    """What is known about HOP frames, or about several such chunks in a row."""

    samples: Samples
    power: Values  # [frames, bands]
    stages: list[Values]  # [steps, width] for each stage of the encoder
    energy: Values  # [frames]: the sum over the bands
    foreground: Values  # [frames]: the part of it that the background does not explain
    contrast: Values  # [frames]: the mean over the bands
    silent: Values  # [frames]: 1 where the background is digital silence
    activity: Values  # [frames, outputs]: probabilities, laid out as the frame head's

    @classmethod
    def joined(cls, chunks: Sequence["Chunk"], first: int = 0) -> "Chunk":
        """Single chunks in a row, from the frame `first`, which is a multiple of BLOCK."""

        def join(parts: Sequence[Any]) -> Any:
            return np.concatenate([parts[0][first % HOP * len(parts[0]) // HOP :], *parts[1:]])

        samples, power, stages, *arrays = zip(*chunks[first // HOP :], strict=True)
        return cls(join(samples), join(power), list(map(join, zip(*stages, strict=True))), *map(join, arrays))


def span_means(values: Values, spans: Sequence[Span]) -> Values:
    """The mean [spans, ...] of values [frames, ...] in each span."""
    return np.array([np.add.reduce(values[first:last]) / (last - first) for first, last in spans], float)


class Chunker:
    """Yields the chunks of a stream, as heard through a view, in batches. Beyond its ends is its background."""

    def __init__(self, encoder: ProceduralEncoder, rate: float, view: View = PLAIN) -> None:
        self._mel, self._shift, self._overhang = encoder.mel, encoder.mel.options.shift, frame_overhang(encoder)
        self._heard = ViewStream(view, rate, encoder.rate)
        self._step = int(BATCH * HOP * encoder.frame_seconds / view.slowdown * rate)
        self._held: list[Samples] = []  # from the first sample of the next chunk's first frame
        self._count = self._received = self._position = 0  # samples held, samples so far, and frames in chunks so far
        self._blocks = torch.empty(0, encoder.mel.options.columns)
        self._shared = self._blocks  # the power of the frames that the next chunk shares with the last

    @property
    def frames(self) -> int:
        """The frames of the sound so far."""
        return -(-self._received // self._shift)

    def push(self, samples: Samples) -> Iterator[list[RawChunk]]:
        for start in range(0, len(samples), self._step):
            self._hold(self._heard.push(samples[start : start + self._step]))
            if chunks := self._cut(ended=False):
                yield chunks

    def finish(self, beyond: int) -> Iterator[list[RawChunk]]:
        """The last chunks, which reach at least `beyond` frames past the end of the sound."""
        self._hold(self._heard.finish())
        if self._received:
            frames = -(-(self.frames + beyond - self._position) // HOP) * HOP + 2 * MARGIN
            missing = frames * self._shift + 2 * self._overhang - self._count
            self._held, self._count = [np.pad(np.concatenate(self._held), (0, missing), "edge")], self._count + missing
            yield self._cut(ended=True)

    def _hold(self, samples: Samples) -> None:
        if len(samples):
            lead = 0 if self._received else MARGIN * self._shift + self._overhang
            self._held.append(np.pad(samples, (lead, 0), "edge") if lead else samples)
            self._count += lead + len(samples)
            self._received += len(samples)

    def _cut(self, ended: bool) -> list[RawChunk]:
        size, hop = (HOP + 2 * MARGIN) * self._shift + 2 * self._overhang, HOP * self._shift
        if self._count < size:
            return []
        held = np.concatenate(self._held)
        starts = range(0, len(held) - size + 1, hop)
        self._held, self._count = [held[len(starts) * hop :]], len(held) - len(starts) * hop
        return [self._chunk(held[start : start + size], ended) for start in starts]

    def _chunk(self, samples: Samples, ended: bool) -> RawChunk:
        """Frames before `first` and from `last` lie outside the stream. Each block joins the background once."""
        power = torch.cat([self._shared, self._mel(torch.from_numpy(samples[len(self._shared) * self._shift :]))])
        self._shared = power[HOP:].clone()
        first = max(0, MARGIN - self._position)
        last = int(np.clip(self.frames - self._position + MARGIN, 0, len(power))) if ended else len(power)
        unseen = block_means(power)[(2 * MARGIN if self._position else MARGIN) // BLOCK : last // BLOCK]
        self._blocks = torch.cat([self._blocks, unseen])[-BACKGROUND_BLOCKS:]
        brief = ended and not self._position  # a recording that ends within its first chunk may be all event
        background = torch.full_like(power[0], SILENCE) if brief else background_power(self._blocks)
        power[:first] = power[last:] = background
        self._position += HOP
        return RawChunk(samples[MARGIN * self._shift + self._overhang :][: HOP * self._shift], power, background)
