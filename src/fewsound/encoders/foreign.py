"""Embeddings of generated sounds, which show the novelty head what belongs to no class.

Making them takes longer than most training does, so those of the shipped encoder are stored beside it.
utils/embed_foreign_sounds.py writes that file.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewsound.backend.weights import read_tensors, write_tensors
from fewsound.encoders.base import Encoder
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER
from fewsound.hashing import derive_seed
from fewsound.synthesis.noise import sloped_noise

STORED = SHIPPED_ENCODER / "foreign.safetensors"
SOUNDS_A_VOICE = 32
NOISE_DB = (-75, -30)  # relative to a sound's peak
STEPS = 255  # each value is stored in 8 bits


def foreign_embeddings(encoder: Encoder) -> Tensor:
    """Values [sounds, encoder.size], with NaN where they are not known.

    They are known for the blocks that have a coarse weight, if `encoder` gives the same output as the shipped one.
    """
    stored, _ = read_tensors(STORED)
    values = torch.full((len(stored["codes"]), encoder.size), torch.nan)
    if encoder.size == len(stored["probe"]) and torch.allclose(_probe(encoder), stored["probe"], atol=0.02):
        values[:, stored["columns"]] = stored["lowest"] + stored["step"] * stored["codes"]
    return values


def store_foreign_embeddings(encoder: Encoder, path: Path = STORED) -> None:
    """Generate sounds with every procedural voice, in faint noise, and write their embeddings."""
    from fewsound.synthesis.procedural.knobs import Knobs
    from fewsound.synthesis.procedural.signals import RATE
    from fewsound.synthesis.procedural.voices import VOICES, play

    rng, embedded = np.random.default_rng(0), []
    for voice in VOICES:
        generator = torch.Generator().manual_seed(derive_seed("foreign", voice))
        for sound in play(voice, Knobs(SOUNDS_A_VOICE, 1, 0.1, generator)).numpy():
            noise = sloped_noise(len(sound), rng.uniform(0, 0.9), rng) * 10 ** (rng.uniform(*NOISE_DB) / 20)
            embedded.append(encoder.embed((sound + noise).astype(np.float32), RATE).values)
    columns = torch.cat([torch.full((block.size,), block.coarse_weight > 0) for block in encoder.blocks])
    values = torch.stack(embedded)[:, columns]
    lowest, highest = values.aminmax(dim=0)
    step = (highest - lowest).clamp_min(1e-6) / STEPS
    codes = ((values - lowest) / step).round().byte()
    write_tensors(path, {"codes": codes, "lowest": lowest, "step": step, "columns": columns, "probe": _probe(encoder)})


def _probe(encoder: Encoder) -> Tensor:
    """The embedding of a short decaying chirp, by which an encoder is recognised."""
    rate = 16_000
    time = np.arange(rate // 4) / rate
    return encoder.embed((np.sin(2 * np.pi * 12_000 * time**2) * np.exp(-10 * time)).astype(np.float32), rate).values
