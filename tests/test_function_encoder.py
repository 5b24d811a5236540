"""A user's function as an encoder, and the names by which encoders are given."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from helpers import RATE, tone

from fewsound.encoders.function import FunctionEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER
from fewsound.encoders.registry import load_encoder, resolve, restore_part
from fewsound.errors import FewsoundError
from fewsound.methods.cnn.conditions import condition_of

MODULE = """
from pathlib import Path
import numpy as np
Path(__file__).with_name("imported").touch()
RATE = 3
def embed(samples, rate):
    return np.abs(np.fft.rfft(samples, 64))
"""


def spectrum(samples, rate, size=64):
    return np.abs(np.fft.rfft(samples, size))


def frames(samples, rate):
    return torch.from_numpy(samples).unfold(0, 4, 160)


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "mine.py"


def test_a_vector_is_kept_and_frames_are_pooled():
    sound = tone(440, 0.5)
    vector, pooled = (encoder.embed(sound, RATE).values for encoder in resolve([spectrum, frames]))
    np.testing.assert_allclose(vector, spectrum(sound, RATE), rtol=1e-5)
    steps = frames(sound, RATE).numpy()
    np.testing.assert_allclose(pooled, np.append(steps.mean(0), steps.std(0)), atol=1e-6)


def test_the_function_gets_a_copy_at_one_rate():
    def length_and_rate(samples, rate):
        samples[:] = 0
        return [len(samples), rate]

    encoder = FunctionEncoder(length_and_rate, rate=8000)
    embedding = encoder.embed(np.full(48_000, 0.5, "f"), 48_000)
    assert embedding.values.tolist() == [8000, 8000]
    assert embedding.statistics.peak >= 0.5
    assert encoder.embed(np.zeros(9, "f"), 8000).values.tolist() == [800, 8000]


def test_statistics_are_near_those_of_the_procedural_encoder():
    sound = np.append(tone(700, 0.5), tone(700, 1) / 100)
    own, procedural = (encoder.embed(sound, RATE).statistics for encoder in resolve([spectrum, "procedural"]))
    assert own.loud_seconds == pytest.approx(float(procedural.loud_seconds), abs=0.04)
    assert own.span_seconds == pytest.approx(float(procedural.span_seconds), abs=0.04)


def test_calls_do_not_overlap():
    inside = []

    def counting(samples, rate):
        inside.append(1)
        time.sleep(0.005)
        count = len(inside)
        inside.pop()
        return [count]

    (encoder,) = resolve(counting)
    with ThreadPoolExecutor(4) as pool:
        assert {float(found.values) for found in pool.map(encoder.embed, [tone(300, 0.1)] * 8, [RATE] * 8)} == {1}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda samples: samples, "failed on a clip of 1.00 s: TypeError"),
        (lambda samples, rate: None, "real numbers, not NoneType"),
        (lambda samples, rate: np.fft.rfft(samples, 8), "real numbers, not complex"),
        (lambda samples, rate: 1.0, r"returned shape \[\]"),
        (lambda samples, rate: np.ones((2, 3, 4)), r"returned shape \[2, 3, 4\]"),
        (lambda samples, rate: np.ones((len(samples) // rate, 3)), r"0.50 s it returned shape \[0, 3\]"),
        (lambda samples, rate: [np.nan], "NaN"),
        (lambda samples, rate: samples, "size must not depend on the clip"),
        (lambda samples, rate: frames(samples, rate).T, "transpose it"),
        (lambda samples, rate: torch.rand(50), "different values for the same sound"),
    ],
)
def test_a_bad_function_is_explained(function, message):
    with pytest.raises(FewsoundError, match=message):
        resolve(function)[0].embed(tone(300, 0.5), RATE)


def test_a_function_is_found_by_module_or_by_file(module):
    (encoder,) = resolve(["mine:embed", "mine.py:embed", f"{module}:embed"])
    assert (encoder.name, encoder.size) == ("mine:embed", 33)
    assert resolve("test_function_encoder:frames")[0].function is frames


def test_a_stored_function_is_never_imported_and_must_be_given_again(module):
    (encoder,) = resolve(spectrum)
    description = json.loads(json.dumps(encoder.description())) | {"name": "mine:embed"}
    with pytest.raises(FewsoundError, match="'mine:embed', and opening a model never runs code"):
        restore_part("function", description, encoder.weights())
    assert not module.with_name("imported").exists()
    for other in (partial(spectrum, size=65), FunctionEncoder(spectrum, rate=8000), frames):
        with pytest.raises(FewsoundError, match="gives other values"):
            restore_part("function", description, encoder.weights(), resolve(other))
    assert (
        restore_part("function", description, encoder.weights(), resolve([frames, "mine:embed"])).name == "mine:embed"
    )


def test_an_outside_encoder_alone_has_all_the_weight():
    for given, alone in ((spectrum, True), ([spectrum, "procedural"], False)):
        assert (load_encoder(given).blocks[-1].coarse_weight == 1) == alone


def test_results_name_the_encoders_of_a_model():
    conditions = [condition_of(load_encoder(given)) for given in (None, [spectrum, "procedural"], spectrum)]
    assert [(condition.size, condition.pretrain) for condition in conditions] == [
        ("shipped", "procedural"),
        ("shipped", "procedural+test_function_encoder:spectrum"),
        ("outside", "test_function_encoder:spectrum"),
    ]


def test_procedural_is_the_default_and_is_loaded_once():
    for given in (None, [], "procedural", ["procedural", SHIPPED_ENCODER, str(SHIPPED_ENCODER)]):
        assert [type(part) for part in load_encoder(given).parts].count(ProceduralEncoder) == 1
        assert min(load_encoder(given).priors[0]) > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("procedurl", "Did you mean 'procedural'"),
        ("whisper-base", "such as openai/whisper-base"),
        ("./models/whisper", "no encoder or folder ./models/whisper"),
        ("", "is empty"),
        (".", "neither the encoder.json"),
        (3, "3 is of type int"),
        ("mine.py", "as in mine.py:embed"),
        ("mine:embd", "has no function embd. Did you mean 'embed'"),
        ("mine:RATE", "is of type int"),
        ("yours.py:embed", "no file yours.py"),
        ("yours:embed", "No module named 'yours'"),
    ],
)
def test_a_wrong_name_is_explained(module, given, message):
    with pytest.raises(FewsoundError, match=message):
        resolve(given)


def test_an_unknown_stored_kind_is_explained():
    with pytest.raises(FewsoundError, match="kind 'other', which needs a later release"):
        restore_part("other", {}, {})
