"""Building blocks. Every sound is a loop of SAMPLES samples, so filters and echoes wrap around its end."""

import math

import torch
from torch import Tensor

from fewsound.synthesis.procedural.knobs import Knobs

RATE = 16_000
BLOCK = 256
SAMPLES = 160 * BLOCK
SECONDS = SAMPLES / RATE
STEPS = SAMPLES // 16  # controls, such as loudness and pitch, move once a millisecond
TAU = 2 * math.pi
SILENT = -30.0  # exponents stop here: denormal numbers are slow


def clock(knobs: Knobs, points: int = STEPS) -> Tensor:
    return torch.arange(points, device=knobs.device) * (SECONDS / points)


def stretched(control: Tensor, points: int = SAMPLES) -> Tensor:
    return torch.nn.functional.interpolate(control[:, None], points, mode="linear")[:, 0]


def level(sound: Tensor) -> Tensor:
    """Scaled to a mean square of one."""
    return sound * (sound.square().mean(-1, keepdim=True) + 1e-20).rsqrt()


def decibels(gain: Tensor) -> Tensor:
    return (gain * (math.log(10) / 20)).exp()


def decay(exponent: Tensor) -> Tensor:
    return (-exponent).clamp(SILENT, 0).exp()


def wander(knobs: Knobs, hertz: Tensor | float) -> Tensor:
    """A random control of unit variance that moves at up to about `hertz`."""
    frequencies = torch.arange(STEPS // 2 + 1, device=knobs.device) / SECONDS
    spectrum = torch.view_as_complex(knobs.noise(len(frequencies), 2)) / (1 + (frequencies / hertz) ** 3)
    spectrum[:, 0] = 0
    return level(torch.fft.irfft(spectrum))


def cycles(hertz: Tensor) -> Tensor:
    """The cycles done at each point of a frequency curve, tuned slightly so that the loop closes."""
    done = hertz.double().cumsum(-1) * (SECONDS / hertz.shape[-1])
    return done * (done[:, -1:].round().clamp_min(1) / done[:, -1:])


def harmonics(hertz: Tensor, done: Tensor, ratio: Tensor) -> Tensor:
    """All harmonics below half the rate, each `ratio` times the one before: a geometric series in closed form."""
    angle = TAU * (done.frac().float() - 0.5)
    count = (0.48 * RATE / hertz).clamp_min(1)
    beyond = decay(-count * ratio.log()) * (((count + 1) * angle).sin() - ratio * (count * angle).sin())
    return level((angle.sin() - beyond) / (1 + ratio**2 - 2 * ratio * angle.cos()))


def ringing(hertz: Tensor, damping: Tensor, gains: Tensor) -> Tensor:
    """The sum of damped sines [rows, modes]. Time is split into blocks, which makes the sum a matrix product."""

    def phasors(times: Tensor) -> tuple[Tensor, Tensor]:
        size, angle = decay(damping[..., None] * times), TAU * hertz[..., None] * times
        return size * angle.sin(), size * angle.cos()

    block_sin, block_cos = phasors(torch.arange(0, SAMPLES, BLOCK, device=hertz.device) / RATE)
    sin, cos = phasors(torch.arange(BLOCK, device=hertz.device) / RATE)
    gains = (gains * (hertz < 0.49 * RATE))[..., None]
    return (torch.cat([gains * block_sin, gains * block_cos], 1).mT @ torch.cat([cos, sin], 1)).flatten(1)


def convolved(sound: Tensor, response: Tensor) -> Tensor:
    return level(torch.fft.irfft(torch.fft.rfft(sound) * torch.fft.rfft(response)))


def filtered(sound: Tensor, gains: Tensor) -> Tensor:
    """Apply gains [rows, blocks or 1, BLOCK + 1 frequencies] to half-overlapping frames."""
    window = torch.hann_window(2 * BLOCK, device=sound.device).sqrt()
    frames = torch.cat([sound, sound[:, :BLOCK]], 1).unfold(1, 2 * BLOCK, BLOCK)
    frames = torch.fft.irfft(torch.fft.rfft(frames * window) * gains) * window
    return level((frames[..., :BLOCK] + frames[..., BLOCK:].roll(1, 1)).flatten(1))
