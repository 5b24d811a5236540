"""The voices as labelled clips of any length and rate: to listen to, and to pre-train the dnn and EnvNet on."""

import math

import numpy as np

from fewsound import audio
from fewsound.synthesis.generator import Generator, Signal, SynthesisSettings

NAMES = ("call", "gasp", "whistle", "note", "impact", "air", "crackle", "water", "debris", "motor", "creak")


def _render(voice: str, rate: int, settings: SynthesisSettings, rng: np.random.Generator) -> Signal:
    """Takes of one patch, one after another."""
    import torch

    from fewsound.synthesis.procedural.knobs import Knobs
    from fewsound.synthesis.procedural.signals import RATE, SECONDS
    from fewsound.synthesis.procedural.voices import play

    generator = torch.Generator().manual_seed(int(rng.integers(2**60)))
    takes = play(voice, Knobs(1, math.floor(settings.seconds / SECONDS) + 1, 0.1, generator))
    return audio.resample(takes.flatten().numpy(), RATE, rate)[: round(settings.seconds * rate)].astype(np.float64)


PROCEDURAL = Generator("procedural", NAMES, _render)
