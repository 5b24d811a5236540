from random import Random

import numpy as np
import pytest
import torch
from scipy import signal

from fewsound.synthesis.generator import SynthesisSettings
from fewsound.synthesis.words.articulation import Take
from fewsound.synthesis.words.listening import WORDS
from fewsound.synthesis.words.phones import PHONES, Syllable, near_miss, random_word
from fewsound.synthesis.words.tract import Speakers

HERTZ = torch.arange(50.0, 7600, 50)


def spoken(words, frames=100, accent=0.0, seed=0):
    rng = Random(seed)
    takes = [Take(word, accent, rng).segments for word in words]
    return Speakers(takes, frames, HERTZ, torch.Generator().manual_seed(seed)).speak()


def level(speech, phone, low, high):
    """The mean level in dB of a phone's frames, between two frequencies."""
    power = (speech.voiced + speech.noisy)[speech.phones == PHONES.index(phone)]
    return float(10 * power[:, (low < HERTZ) & (high > HERTZ)].mean(1).log10().mean())


def test_a_near_miss_differs_in_one_place():
    rng = Random(0)
    for syllables in (1, 2, 3, 4) * 50:
        word = random_word(syllables, rng)
        pairs = zip(sum(word, ()), sum(near_miss(word, rng), ()), strict=True)
        assert sum(one != other for one, other in pairs) == 1
        assert sum(syllable.stressed for syllable in word) == 1


@pytest.mark.parametrize("frames", [11, 120])
def test_every_word_fits_its_frames_and_has_finite_power(frames):
    rng = Random(frames)
    speech = spoken([random_word(1 + number % 4, rng) for number in range(200)], frames, accent=0.3)
    for power in (speech.voiced, speech.noisy):
        assert power.isfinite().all() and (power >= 0).all()
    assert (speech.phones[:, [0, -1]] == 0).all()
    assert frames < 100 or len(speech.phones.unique()) == len(PHONES)


def test_phones_have_their_spectra_and_come_in_order():
    speech = spoken([(Syllable(("s",), ("i",), (), True), Syllable(("m",), ("o",), (), False))] * 40)
    tilt = {phone: level(speech, phone, 1900, 3000) - level(speech, phone, 600, 1200) for phone in "io"}
    assert tilt["i"] > tilt["o"] + 15
    assert level(speech, "s", 4000, 7600) > level(speech, "s", 100, 1500) + 10
    assert level(speech, "m", 100, 500) > level(speech, "m", 1500, 4000) + 15
    for row in speech.phones:
        assert [PHONES[number] for number in row.unique_consecutive() if number] == list("simo")


def test_a_word_to_listen_to_is_voiced_and_a_long_clip_ends_in_silence():
    samples = WORDS.clip("word5", 0, 16000, SynthesisSettings(clips_per_class=1, seconds=3), 0)
    loudest = int(np.convolve(samples**2, np.ones(640), "valid").argmax())
    products = signal.correlate(*[samples[loudest : loudest + 640]] * 2)[639:]
    assert products[35:350].max() > 0.4 * products[0]
    assert not samples[32000:].any()
