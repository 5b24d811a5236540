"""Loudness over time, from the waveform, for encoders that have no filterbank of their own."""

import torch
from torch import Tensor, nn

from fewsound.audio import FULL_SCALE
from fewsound.encoders.embedding import Statistics

STEP_SECONDS = 0.01
LOUD_DB = 20  # a frame is loud within this range of the loudest
FILTERBANK_DB = 47  # about what the filterbank's window and transform add to a frame's mean square


def frame_power(waveform: Tensor, step: int) -> Tensor:
    """The mean square around every `step`th sample, over three steps."""
    padded = nn.functional.pad(waveform, (3 * step // 2, 3 * step))
    steps = padded.unfold(0, step, step).square().mean(1)
    return steps.unfold(0, 3, 1).mean(1)


def measured_statistics(waveform: Tensor, rate: int) -> Statistics:
    peak = waveform.abs().max()
    power = frame_power(waveform / peak.clamp_min(1e-30), round(STEP_SECONDS * rate))
    loud = (power >= power.max() * 10 ** (-LOUD_DB / 10)).nonzero()[:, 0]
    level_db = 10 * power.max().clamp_min(1e-10).log10() + 20 * (FULL_SCALE * peak.clamp_min(1e-10)).log10()
    seconds = torch.tensor([len(loud), int(loud[-1] - loud[0]) + 1]) * STEP_SECONDS
    return Statistics(seconds[0], seconds[1], peak, level_db + FILTERBANK_DB)
