"""A constant offset changes no answer."""

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, save, tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound import SoundClassifier, audio
from fewsound.audio.offset import without_offset
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.features.extract import extract


@given(st.floats(0.002, 0.9), st.booleans(), st.integers(0, 500), st.integers(0, 500))
def test_an_offset_is_removed_and_padding_stays_silent(offset, negative, before, after):
    sound = 0.1 * knock(700)
    cleaned = without_offset(np.pad(sound + np.float32(-offset if negative else offset), (before, after)))
    np.testing.assert_allclose(cleaned, np.pad(sound, (before, after)), atol=1e-5)


def test_a_clip_without_an_offset_is_left_as_it_is():
    sound = tone(440)
    assert without_offset(sound) is sound


def test_an_offset_alone_is_silence():
    assert not without_offset(np.full(900, 0.05, np.float32)).any()


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_quiet_clips_on_an_offset_get_the_same_answers(rate, tmp_path):
    model = SoundClassifier().fit([(knock(hertz), RATE) for hertz in KNOCKS.values()], list(KNOCKS))
    quiet = [audio.resample(0.01 * knock(hertz, 5), RATE, rate) for hertz in KNOCKS.values()]
    paths = [save(tmp_path / f"{n}.wav", sound + 0.05, rate, subtype="FLOAT") for n, sound in enumerate(quiet)]
    plain = [(sound, rate) for sound in quiet]
    np.testing.assert_allclose(model.predict_proba(paths), model.predict_proba(plain), atol=0.01)
    assert model.is_known(paths).tolist() == model.is_known(plain).tolist()


def test_the_recipes_resample_an_offset_without_a_click():
    encoder, sound = ProceduralEncoder.load(), audio.resample(0.01 * knock(700), RATE, 44100)
    waveform = extract(sound + np.float32(0.05), 44100, encoder.network.description.front_end).matrix[:, 0]
    assert (encoder.embed(waveform, RATE).values - encoder.embed(sound, 44100).values).abs().max() < 0.02
