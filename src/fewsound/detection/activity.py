"""Where in a stretch of sound something happens."""

import numpy as np
import torch
from numpy.typing import NDArray

from fewsound import audio
from fewsound.encoders.procedural.settings import EmbeddingSettings
from fewsound.features.filterbank import filterbank

FBANK = EmbeddingSettings().mel_power(24, frame_length=32, frame_shift=16)
BACKGROUND_SHARE = 0.2  # a band's background is the level that it stays under for this share of the time
DEPTH_DB = 90  # below full scale; nothing quieter is an event
START_DB, END_DB = 10.0, 5.5  # above the background: an event must reach the first, and lasts while over the second
BANDS = 3


def contrast(samples: audio.Samples) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each frame, how far its BANDS most prominent bands stand above their background, and its level, in dB."""
    power = filterbank(FBANK)(torch.from_numpy(np.pad(samples, (FBANK.shift // 2, FBANK.length))))
    floor = audio.FULL_SCALE**2 * FBANK.length * 10 ** (-DEPTH_DB / 10)
    smooth = torch.nn.functional.avg_pool1d(power.T, 3, 1, 1, count_include_pad=False) + floor
    sampled = smooth[:, ::3]
    background = sampled.kthvalue(1 + int(BACKGROUND_SHARE * sampled.shape[1]), 1, keepdim=True).values
    above = (smooth / background).log10().topk(BANDS, 0).values.mean(0)
    return 10 * above.numpy(), 10 * (power.sum(1) + 1).log10().numpy()


def active_spans(contrasts: NDArray[np.float32], gap: int) -> list[tuple[int, int]]:
    """First and last frames, the last excluded, of the activity. Spans less than `gap` frames apart are one."""
    edges = np.flatnonzero(np.diff(contrasts > END_DB, prepend=False, append=False)).reshape(-1, 2)
    spans: list[tuple[int, int]] = []
    for first, last in edges.tolist():
        if contrasts[first:last].max() > START_DB:
            spans.append((spans.pop()[0] if spans and first - spans[-1][1] < gap else first, last))
    return spans
