"""Ten made-up words as labelled clips, each by another voice: to listen to what the word network learns from."""

from random import Random

import numpy as np

from fewsound import audio
from fewsound.synthesis.generator import Generator, Signal, SynthesisSettings
from fewsound.synthesis.words.articulation import Take
from fewsound.synthesis.words.phones import random_word

RATE, WINDOW, SHIFT = 16_000, 400, 160
LONGEST_FRAMES = 150
SPOKEN = {f"word{number}": random_word(1 + number // 4, Random(number)) for number in range(10)}


def _render(label: str, rate: int, settings: SynthesisSettings, rng: np.random.Generator) -> Signal:
    """Pulses and noise, each filtered frame by frame. A long clip ends in silence."""
    import torch

    from fewsound.synthesis.words.tract import Speakers

    seed, frames = int(rng.integers(2**60)), min(LONGEST_FRAMES, round(settings.seconds * RATE / SHIFT) + 1)
    hertz, window = torch.fft.rfftfreq(WINDOW, 1 / RATE).clamp_min(1), torch.hann_window(WINDOW)
    take = Take(SPOKEN[label], 0, Random(seed)).segments
    speech = Speakers([take], frames, hertz, torch.Generator().manual_seed(seed)).speak()
    pitch = np.interp(np.arange((frames - 1) * SHIFT) / SHIFT, np.arange(frames), speech.pitch.flatten().numpy())
    pulses = np.diff(np.cumsum(pitch / RATE) // 1, prepend=0) * np.sqrt(RATE / pitch)
    sources = torch.from_numpy(np.stack([pulses, rng.standard_normal(len(pulses))])).float()
    spectra = torch.stft(sources, WINDOW, SHIFT, window=window, return_complex=True)
    filtered = (spectra * torch.cat([speech.voiced, speech.noisy]).sqrt().mT).sum(0)
    sound = audio.resample(torch.istft(filtered, WINDOW, SHIFT, window=window).numpy(), RATE, rate)
    length = round(settings.seconds * rate)
    return np.pad(sound, (0, length))[:length].astype(np.float64)


WORDS = Generator("words", tuple(SPOKEN), _render)
