"""Timed events in long recordings."""

import json
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, save, tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound import SoundClassifier, audio
from fewsound.detection.activity import active_spans
from fewsound.detection.detector import Detector
from fewsound.synthesis.noise import sloped_noise


def noise(seconds, level=0.002, seed=0):
    return level * sloped_noise(round(seconds * RATE), 0.5, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def knocks():
    sounds = [(knock(hertz, seed), RATE) for hertz in KNOCKS.values() for seed in range(5)]
    return SoundClassifier().fit(sounds, np.repeat(list(KNOCKS), 5))


@pytest.mark.parametrize(("name", "rate"), [("scene.wav", RATE), ("scene.flac", 44100), ("scene.mp3", 22050)])
def test_events_are_found_once_and_on_time_across_blocks(command, knocks, tmp_path, name, rate):
    planted = {0: "low", 20.5: "mid", 21.4: "mid", 59.8: "high", 61: "low", 119.5: "mid", 159.6: "high"}
    scene = noise(160)
    for seed, (start, label) in enumerate(planted.items(), 100):
        scene[round(start * RATE) :][: round(0.4 * RATE)] += knock(KNOCKS[label], seed)
    scene[90 * RATE :][:RATE] += tone(5500, 1)  # of no class
    path = save(tmp_path / name, np.stack([audio.resample(scene, RATE, rate)] * 2, 1), rate)
    knocks.save(tmp_path / "model")
    events = [json.loads(line) for line in command("detect", tmp_path / "model", path, "--json").splitlines()]
    assert [event["label"] for event in events] == list(planted.values())
    assert [event["start"] for event in events] == pytest.approx(list(planted), abs=0.06)
    assert all(0.1 < event["end"] - event["start"] < 0.5 for event in events)
    track = [line.split("\t") for line in command("detect", tmp_path / "model", path).splitlines()]
    assert [(float(a), float(b), label) for a, b, label in track] == [
        (e["start"], e["end"], e["label"]) for e in events
    ]


@pytest.mark.parametrize("samples", [np.zeros(5 * RATE), np.zeros(1), noise(30), noise(30, 0.1), tone(100, 30)])
def test_silence_and_background_give_no_event(knocks, tmp_path, samples):
    assert knocks.detect(save(tmp_path / "quiet.wav", samples)) == []


@pytest.mark.parametrize("gain", [1, 0.3])
def test_a_sound_that_goes_on_for_minutes_is_one_event(tmp_path, gain):
    hums = {"whine": 2000, "drone": 250, "background": 700}
    sounds = [(tone(hertz + 3 * seed, 3, seed=seed), RATE) for hertz in hums.values() for seed in range(3)]
    model = SoundClassifier().fit(sounds, np.repeat(list(hums), 3))
    scene = np.concatenate([noise(20), gain * tone(253, 150, seed=9), noise(10), tone(703, 10, seed=8), noise(5)])
    (event,) = model.detect(save(tmp_path / "scene.wav", scene))
    assert (event.label, event.start, event.end) == ("drone", pytest.approx(20, abs=1), pytest.approx(170, abs=1))


def test_a_background_that_starts_or_steps_up_is_no_event(tmp_path):
    hisses = [
        (0.1 * sloped_noise(3 * RATE, slope, np.random.default_rng(n)), RATE) for slope in (0, 0.5) for n in range(3)
    ]
    model = SoundClassifier().fit(hisses, ["white"] * 3 + ["pink"] * 3)
    scene = np.concatenate(
        [np.zeros(15 * RATE), noise(40, 0.0005), noise(30, 0.003), noise(4, 0.1, 7), noise(30, 0.003)]
    )
    (event,) = model.detect(save(tmp_path / "scene.wav", scene))
    assert (event.label, event.start, event.end) == ("pink", pytest.approx(85, abs=0.1), pytest.approx(89, abs=0.1))


def test_memory_does_not_grow_with_length(knocks):
    def peak(minutes):
        block = noise(20)
        tracemalloc.start()
        assert list(Detector(knocks.model_).candidates(block for _ in range(3 * minutes))) == []
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30) < 1.2 * peak(6)


@given(st.lists(st.floats(0, 20), max_size=60), st.integers(1, 5))
def test_spans_cover_every_loud_frame_and_lie_apart(contrasts, gap):
    spans = active_spans(np.array(contrasts), gap)
    assert all(any(first <= at < last for first, last in spans) for at, value in enumerate(contrasts) if value > 15)
    assert all(later[0] - earlier[1] >= gap for earlier, later in pairwise(spans))
