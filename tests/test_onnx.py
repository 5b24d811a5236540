"""The exported file, and the example that listens with it."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import KNOCKS, RATE, ROOT, TINY_CNN, knock, knock_corpus, save, tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound import audio
from fewsound.audio.offset import without_offset
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.onnx_detection import Curve
from fewsound.model.onnx_front import without_offsets

EXAMPLE = ROOT / "examples/listen.py"
# Runs the example as if fewsound and torch were not installed.
ALONE = "import runpy, sys; sys.modules.update(torch=None, fewsound=None); sys.argv.pop(0); runpy.run_path(sys.argv[0])"


@given(st.integers(1, 3000), st.integers(0, 50), st.integers(0, 50), st.sampled_from([0, 0.2]), st.sampled_from([0, 1]))
def test_the_graph_removes_the_same_offset_as_the_library(length, before, after, offset, gain):
    noise = np.random.default_rng(length).normal(0, 0.1, length)
    row = np.pad(offset + gain * noise, (before, after)).astype(np.float32)
    batch = np.stack([row, 0 * row, row[::-1] / 100])
    for ours, waveform in zip(without_offsets(torch.from_numpy(batch)).numpy(), batch, strict=True):
        expected = without_offset(waveform)
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())


@given(st.lists(st.floats(-3, 3, width=32), min_size=1, max_size=9))
def test_a_curve_follows_its_function_and_is_level_beyond_its_range(values):
    def function(x):
        return np.stack([np.sin(x), 2 * x], 1)

    found = Curve(function, -1, 2)(torch.tensor(values)[:, None])
    np.testing.assert_allclose(found, function(np.clip(values, -1, 2)), atol=1e-4)


def scene(seconds, *planted):
    samples = np.random.default_rng(0).normal(0, 0.002, round(seconds * RATE)).astype(np.float32)
    for start, sound in planted:
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


def pcm(samples):
    return np.rint(32767 * samples).astype("<i2").tobytes()


def example(file):
    return [sys.executable, "-c", ALONE, EXAMPLE, file]


def heard(file, samples):
    """The start, end and label of each line that the example prints."""
    done = subprocess.run(example(file), input=pcm(samples), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    lines = [line.split("\t") for line in done.stdout.decode().splitlines()]
    return [(float(start), float(end), label) for start, end, label, _ in lines]


@pytest.fixture
def exported(command, tmp_path):
    """Exports a model folder, checks the file's answers to clips against the library's, and returns both."""

    def export(folder):
        command("export", folder, "--onnx", file := tmp_path / "model.onnx")
        model, session = EncoderModel.load(folder), onnxruntime.InferenceSession(file)
        assert str(ROOT).encode() not in file.read_bytes()
        assert [it.name for it in session.get_inputs()] == ["waveform"]
        assert session.get_outputs()[0].name == "probabilities"
        metadata = session.get_modelmeta().custom_metadata_map
        assert json.loads(metadata["labels"]) == list(model.classes)
        assert float(metadata["novelty_threshold"]) == model.novelty_threshold()
        between = np.pad(knock(520, 1) + knock(1500, 2), (777, 9000))
        batches = [[[0.1]], [knock(300, 50)], [tone(200, 2, seed=50)], [between, between[::-1] / 50, 0 * between]]
        for batch in (np.array(batch, np.float32) for batch in batches):
            outputs = session.run(["probabilities", "novelty"], {"waveform": batch})
            for row, probabilities, novelty in zip(batch, *outputs, strict=True):
                answer = model.answer(row, int(metadata["sample_rate"]))
                assert probabilities == pytest.approx(answer.probabilities.numpy(), abs=1e-3)
                assert novelty == pytest.approx(answer.novelty, abs=2e-3)
        return model, file

    return export


@pytest.mark.slow
def test_events_and_states_of_several_classes(command, exported, tmp_path):
    clips = knock_corpus(tmp_path / "clips")
    for take in range(3):
        save(clips / f"drone/{take}.wav", tone(250 + 3 * take, 3, seed=take))
        save(clips / f"Background/{take}.wav", knock(5000, take))
    command("train", clips, "--out", tmp_path / "model")
    model, file = exported(tmp_path / "model")
    planted = [(0.3, "low"), (2.5, "mid"), (3.4, "mid"), (5.7, "high"), (9.6, "low")]
    samples = scene(
        10, (7.5, knock(5000, 9)), *((at, knock(KNOCKS[label], 50 + n)) for n, (at, label) in enumerate(planted))
    )
    lines, events = heard(file, samples), list(model.detect(RATE, [samples]))
    assert [(start, label) for start, _, label in lines] == [(pytest.approx(at, abs=0.06), it) for at, it in planted]
    assert np.array([line[:2] for line in lines]) == pytest.approx(
        np.array([(e.start, e.end) for e in events]), abs=0.1
    )

    states = [line for line in heard(file, scene(14, (4, tone(252, 6, seed=9)))) if line[2] == "drone"]
    assert (states[0][0], states[-1][1]) == pytest.approx((4, 10), abs=2)
    assert heard(file, scene(0)) == heard(file, scene(0.01)) == heard(file, 0 * scene(3)) == []

    session = onnxruntime.InferenceSession(file)
    assert session.run(["span_confidence"], {"waveform": samples[None]})[0].shape == (0, 5)  # clips skip detection
    with subprocess.Popen(example(file), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        live.stdin.write(pcm(samples[: 3 * RATE]))
        live.stdin.flush()
        assert b"\tlow\t" in live.stdout.readline()  # while the pipe is open
        live.communicate()


@pytest.mark.slow
def test_events_of_one_class(command, exported, tmp_path):
    save(tmp_path / "marked/a.wav", scene(12, *((1 + 2 * n, knock(900, n)) for n in range(5))))
    (tmp_path / "marked/a.txt").write_text("".join(f"{1 + 2 * n}\t{1.3 + 2 * n}\tknock\n" for n in range(5)))
    command("train", tmp_path / "marked", "--out", tmp_path / "model")
    _, file = exported(tmp_path / "model")
    lines = heard(file, scene(7, (1, knock(900, 50)), (3, tone(3000, 0.3)), (5, knock(900, 51))))
    assert [(start, label) for start, _, label in lines] == [(pytest.approx(at, abs=0.06), "knock") for at in (1, 5)]


@pytest.mark.slow
def test_an_alarm(command, exported, tmp_path):
    for take in range(8):
        save(tmp_path / f"clips/normal/{take}.wav", tone(200, 2, seed=take))
    command("train", tmp_path / "clips", "--out", tmp_path / "model")
    model, file = exported(tmp_path / "model")
    samples = tone(200, 14, seed=50)
    assert heard(file, samples) == []
    samples[6 * RATE : 9 * RATE] += 0.3 * tone(1700, 3)
    lines, (event,) = heard(file, samples), model.detect(RATE, [samples])
    assert {label for *_, label in lines} == {"unknown"}
    assert (lines[0][0], lines[-1][1]) == pytest.approx((event.start, event.end), abs=1)


@pytest.mark.slow
def test_a_model_of_format_1(exported):
    folder = ROOT / "tests/stored/shipped-0.3.0"
    _, file = exported(folder / "model")
    samples = np.zeros(5 * RATE, np.float32)
    for second, name in ((1, "low"), (2, "noise"), (3, "high")):
        sound = audio.resample(*audio.read(str(folder / f"sounds/{name}.flac")), RATE)[:RATE]
        samples[second * RATE :][: len(sound)] = sound
    assert heard(file, samples) == [(1, 2, "low"), (3, 4, "high")]


@pytest.mark.slow
def test_a_recipes_model_with_a_retrained_encoder(experiment, exported):
    experiment({"cnn": TINY_CNN}, model="cnn", encoder="retrain", folds=1, stop_stage=3)
    (description,) = (path for path in experiment.work.rglob("model/model.json") if "forest_mfcc" not in path.parts)
    exported(description.parent)
