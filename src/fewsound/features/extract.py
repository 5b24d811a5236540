"""From clips to the matrices that networks read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from fewsound import audio
from fewsound.audio.offset import constant_offset
from fewsound.data.clip import Clip
from fewsound.data.sounds import analysed
from fewsound.features.filterbank import filterbank
from fewsound.features.noise import AddedNoise
from fewsound.features.options import FrontEnd, Waveform
from fewsound.hashing import derive_seed
from fewsound.threads import clip_threads


@dataclass(frozen=True)
class Features:
    """A clip's whole matrix. Rows `first` to `last` hold the sound; those outside are digital silence."""

    matrix: NDArray[np.float32]
    first: int
    last: int

    @property
    def sounding(self) -> NDArray[np.float32]:
        return self.matrix[self.first : self.last]


def extract(samples: audio.Samples, rate: float, front_end: FrontEnd, seed: int = 0) -> Features:
    """There is always at least one row: a clip shorter than a frame is padded with zeros."""
    if rate != front_end.sample_frequency:
        # The resampler takes a clip to lie in silence, and would ring at the steps that an offset makes.
        unpadded = isinstance(front_end, Waveform) and len(samples) and samples[0] and samples[-1]
        offset = constant_offset(samples) if unpadded else np.float32(0)
        samples = audio.resample(samples - offset, rate, front_end.sample_frequency) + offset
    shortest = 1 if isinstance(front_end, Waveform) else max(front_end.length, front_end.shift)
    if len(samples) < shortest:
        samples = np.pad(samples, (0, shortest - len(samples)))
    start, end = audio.sound_span(samples)
    if isinstance(front_end, Waveform):
        return Features(samples[:, None], start, end)
    matrix = filterbank(front_end)(torch.from_numpy(samples), torch.Generator().manual_seed(seed)).numpy()
    first = min(start // front_end.shift, len(matrix) - 1)
    return Features(matrix, first, min(-(-end // front_end.shift), len(matrix)))


def clip_features(clip: Clip, samples: audio.Samples, rate: float, front_end: FrontEnd) -> Features:
    """Dither is seeded by the clip's content, so features repeat exactly."""
    return extract(samples, rate, front_end, derive_seed(clip.digest))


def extract_clips(
    clips: Sequence[Clip], front_end: FrontEnd, noise: AddedNoise | None = None
) -> Iterator[tuple[Clip, Features]]:
    """Decode the clips in threads, add `noise` if it is given, and yield each with its features."""
    read = noise.analysed if noise else analysed
    with clip_threads() as pool:
        yield from read(clips, partial(clip_features, front_end=front_end), pool)
