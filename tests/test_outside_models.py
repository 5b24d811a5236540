"""Models with outside encoders, through the commands and the Python interface."""

import pickle
import sys

import numpy as np
import pytest
import small_models
from helpers import KNOCKS, RATE, knock, knock_corpus, save
from sklearn.base import clone

from fewsound import FewsoundError, SoundClassifier

SOUNDS = [(knock(hertz, take), RATE) for hertz in KNOCKS.values() for take in range(2)]
LABELS = [label for label in KNOCKS for _ in range(2)]


def spectrum(samples, rate):
    return np.abs(np.fft.rfft(samples, 128))


def test_a_function_is_given_again_in_python(tmp_path, without_detector):
    model = clone(SoundClassifier(encoder=spectrum)).fit(SOUNDS, LABELS)
    model.save(tmp_path / "model")
    with pytest.raises(FewsoundError, match="never runs code"):
        SoundClassifier.load(tmp_path / "model")
    loaded = SoundClassifier.load(tmp_path / "model", encoder=spectrum)
    np.testing.assert_array_equal(loaded.predict_proba(SOUNDS), model.predict_proba(SOUNDS))
    assert pickle.loads(pickle.dumps(loaded)).predict([(knock(900, 9), RATE)]) == ["mid"]


def test_a_model_with_a_hugging_face_folder_opens_and_follows_it(tmp_path, without_detector):
    small_models.saved(small_models.whisper, tmp_path / "whisper")
    model = SoundClassifier(encoder=["procedural", tmp_path / "whisper"]).fit(SOUNDS, LABELS)
    model.save(tmp_path / "model")
    expected = model.predict_proba(SOUNDS)
    np.testing.assert_array_equal(SoundClassifier.load(tmp_path / "model").predict_proba(SOUNDS), expected)
    moved = (tmp_path / "whisper").rename(tmp_path / "moved")
    np.testing.assert_array_equal(SoundClassifier.load(tmp_path / "model", moved).predict_proba(SOUNDS), expected)
    with pytest.raises(FewsoundError, match=r"was not trained with the encoder .*spectrum"):
        SoundClassifier.load(tmp_path / "model", [moved, spectrum])


@pytest.mark.slow
def test_every_command_takes_a_function(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text("import numpy\ndef embed(x, rate):\n    return abs(numpy.fft.rfft(x, 128))")
    knock_corpus(tmp_path / "clips")
    save(tmp_path / "new/mid/a.wav", knock(900, 50))
    save(tmp_path / "long.wav", np.pad(knock(2100, 51), 2 * RATE))
    mine = ["--encoder", "mine:embed"]
    assert "procedural+mine:embed" in command("evaluate", "clips", "--encoder", "procedural", *mine)
    command("train", "clips", "--out", "model", "--encoder", "procedural", *mine)
    assert "--encoder MODULE:FUNCTION" in command("classify", "model", "new", fails=True)
    assert "a.wav\tmid" in command("classify", "model", "new", *mine)
    assert "right on 100.0%" in command("evaluate", "new", "--model", "model", *mine)
    assert "\thigh" in command("detect", "model", "long.wav", *mine)
    command("detect", "model", "long.wav", "--out", "events", *mine)
    assert "\thigh" in (tmp_path / "events/long.txt").read_text()
    assert "to 13 clips" in command("update", "model", "new", *mine)
    assert "cannot be exported" in command("export", "model", "--onnx", "model.onnx", fails=True)
