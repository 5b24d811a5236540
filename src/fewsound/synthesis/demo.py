"""The demo corpus: struck, rubbed and blown objects. It exercises the recipes and is no evidence of accuracy."""

import numpy as np

from fewsound.synthesis.generator import Generator, Signal, SynthesisSettings

ACTIONS = ("struck", "rubbed", "blown")
# Frequencies of an object's modes, relative to the lowest, and the decay time of the lowest in seconds.
OBJECTS = {
    "bar": ((1, 2.76, 5.40, 8.93), 0.12),
    "bowl": ((1, 2.32, 4.25, 6.63), 0.20),
    "pipe": ((1, 3.0, 5.0, 7.0), 0.08),
    "string": ((1, 2.0, 3.0, 4.0), 0.15),
}


def _render(label: str, rate: int, settings: SynthesisSettings, rng: np.random.Generator) -> Signal:
    """An excitation through the object's modes. Pitch, timing and noise vary from clip to clip."""
    action, name = label.split("_")
    ratios, decay = OBJECTS[name]
    time = np.arange(round(settings.seconds * rate)) / rate
    pitch = 440 * 2 ** rng.uniform(-0.45, 0.45)
    since = time - rng.uniform(0, 0.15) * settings.seconds
    noise = rng.standard_normal(len(time))
    if action == "struck":
        drive = (since >= 0) * np.exp(-np.abs(since) / 0.002) * noise
    elif action == "rubbed":
        drive = (since >= 0) * np.abs(np.sin(np.pi * rng.uniform(4, 9) * since)) ** 3 * noise
        decay /= 8
    else:
        drive = np.clip(since / rng.uniform(0.05, 0.2), 0, 1) * noise
        decay /= 3
    response = sum(
        rng.uniform(0.3, 1) * np.exp(-time * ratio**0.5 / decay) * np.sin(2 * np.pi * pitch * ratio * time)
        for ratio in ratios
        if pitch * ratio < rate / 2
    )
    size = 2 * len(time)
    sound = np.fft.irfft(np.fft.rfft(drive, size) * np.fft.rfft(response, size))[: len(time)]
    background = rng.standard_normal(len(time)) * 10 ** (-rng.uniform(5, 25) / 20)
    return sound + sound.std() * background


DEMO = Generator("demo", [f"{action}_{name}" for action in ACTIONS for name in OBJECTS], _render)
