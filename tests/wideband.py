"""Generated sounds that reach above 8 kHz."""

import numpy as np

from fewsound import audio
from fewsound.synthesis.noise import sloped_noise

RECORDER_RATE, BAT_RATE = 48_000, 256_000
CALLS = {"noctule": (45_000, 22_000, 0.014), "pipistrelle": (85_000, 46_000, 0.006)}  # from Hz, to Hz, seconds


def sine(hertz, seconds=1.0, rate=RECORDER_RATE):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate).astype(np.float32)


def noise(seconds, rate, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate)).astype(np.float32)


def recorded_at(samples, rate):
    """As if recorded at a lower rate, and then saved at RECORDER_RATE."""
    return audio.resample(audio.resample(samples, RECORDER_RATE, rate), rate, RECORDER_RATE)


def machine(seed, whine_hz=0, seconds=1.0):
    """A loud hum in noise, with a whine that is 30 dB fainter."""
    hum = sum(np.roll(sine(100 * n, seconds), 37 * seed) / n for n in range(1, 9))
    return 0.1 * hum + 0.005 * noise(seconds, RECORDER_RATE, seed) + 0.004 * sine(whine_hz, seconds)


def strike(hertz, seed):
    rng, time = np.random.default_rng(seed), np.arange(RECORDER_RATE // 4) / RECORDER_RATE
    modes = sum(sine(hertz * ratio * rng.normal(1, 0.01), 0.25) / ratio for ratio in (1, 1.7, 2.9))
    return (0.3 * (modes + 0.02 * noise(0.25, RECORDER_RATE, seed)) * np.exp(-20 * time)).astype(np.float32)


def night(seconds, seed, *calls, wind=0.05):
    """Loud wind and a microphone's hiss, with a bat's call at each (start, kind)."""
    rng = np.random.default_rng(seed)
    gusts = audio.resample(sloped_noise(round(seconds * 8000), 1, rng), 8000, BAT_RATE)
    samples = wind * gusts + 0.0005 * noise(len(gusts) / BAT_RATE, BAT_RATE, seed)
    for start, kind in calls:
        high, low, length = CALLS[kind]
        shares = np.linspace(0, 1, round(length * BAT_RATE))
        hertz = rng.normal(1, 0.015) * (low + (high - low) * np.exp(-4 * shares))
        call = 0.05 * np.sin(2 * np.pi * hertz.cumsum() / BAT_RATE) * np.sin(np.pi * shares) ** 0.5
        samples[round(start * BAT_RATE) :][: len(call)] += call
    return samples.astype(np.float32)


def bat_clip(kind, seed):
    return night(0.15, seed + 100 * len(kind), (0.06, kind))
