"""The procedural encoder's features at every time step of stretches that were cut from a longer recording.

A clip is scaled by its peak. A recording has no one peak, so each frame is scaled by the loudest sound near it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from fewsound.audio import Samples
from fewsound.encoders.procedural.encoder import ProceduralEncoder

BLOCK = 16  # frames in a step of the last stage; the length of a stretch is a multiple of this
NEAR_BLOCKS = 2  # on either side of a frame, within which the loudest sound sets its scale
HEADROOM = 10  # a background alone is scaled as if a sound this many times as powerful were near
SILENCE = 1.0  # mel power of about -130 dBFS, which stands in for digital silence


def frame_overhang(encoder: ProceduralEncoder) -> int:
    """The samples by which a frame's window reaches beyond its own shift on each side."""
    return -((encoder.mel.options.shift - encoder.mel.options.length) // 2)


def mel_power(encoder: ProceduralEncoder, samples: Samples) -> Tensor:
    """Mel power [frames, bands] of a whole clip at the encoder's rate. Frame i is centred on the i-th shift."""
    overhang, shift = frame_overhang(encoder), encoder.mel.options.shift
    return encoder.mel(torch.from_numpy(np.pad(samples, (overhang, overhang + -len(samples) % shift))))


def block_means(power: Tensor) -> Tensor:
    """The mean of [..., frames, bands] in each BLOCK of frames."""
    return power.unflatten(-2, (-1, BLOCK)).mean(-2)


def background_power(blocks: Tensor) -> Tensor:
    """The steady background [..., bands] under block means: their minimum, corrected for its bias."""
    return 1.8 * blocks.amin(-2) + SILENCE


@torch.no_grad()
def stage_features(encoder: ProceduralEncoder, power: Tensor, background: Tensor) -> list[Tensor]:
    """Features [stretches, steps, width] of each stage but the first, whose many values add cost and no accuracy.

    `power` is [stretches, frames, bands] and `background` is [stretches, bands]. Step i of a stage with stride s is
    centred on frame i * s.
    """
    peaks = nn.functional.max_pool1d(power.amax(2)[:, None], BLOCK)
    peaks = nn.functional.max_pool1d(peaks, 2 * NEAR_BLOCKS + 1, 1, NEAR_BLOCKS)
    peaks = peaks.maximum(HEADROOM * background.amax(1)[:, None, None])
    scale = nn.functional.interpolate(peaks.log(), scale_factor=BLOCK, mode="linear").exp().mT
    relative = power / scale + 10 ** (-encoder.network.shape.range_db / 10)
    _, *stages = encoder.frames_from_power(relative.to(encoder.circle.device))
    return [stage.values.cpu() for stage in stages]
