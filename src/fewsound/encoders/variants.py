"""What a training clip would be like in noise and over a telephone, so that a classifier knows it there too."""

import numpy as np
import torch
from torch import Tensor

from fewsound import audio
from fewsound.encoders.procedural.encoder import Embedder
from fewsound.encoders.procedural.settings import CNN_RATE
from fewsound.hashing import derive_seed
from fewsound.synthesis.noise import sloped_noise

WEIGHTS = (0.6, 0.3, 0.2)  # of the clip itself, the noisy one and the narrow one
NOISE_DB = (-65, -28)  # from the clip's peak
MARGIN = CNN_RATE // 2
NARROW_RATE = 8000


def embed_variants(embedder: Embedder, samples: audio.Samples) -> Tensor:
    """Embeddings [variants, values], the clip's own first. Gain and padding do not change the noise that is drawn."""
    sound = audio.trimmed(samples)
    rng = np.random.default_rng(derive_seed(len(sound), int(np.abs(sound).argmax())))
    padded = np.pad(sound, MARGIN)
    noise = (
        sloped_noise(len(padded), rng.uniform(0, 0.9), rng) * np.abs(sound).max() * 10 ** (rng.uniform(*NOISE_DB) / 20)
    )
    narrow = audio.resample(audio.resample(sound, CNN_RATE, NARROW_RATE), NARROW_RATE, CNN_RATE)
    return torch.stack([embedder.embed(variant) for variant in (sound, padded + noise, narrow)])
