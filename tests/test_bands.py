"""Sound above 8 kHz, from training to every use of a model."""

import json
import warnings

import numpy as np
import onnxruntime
import pytest
from helpers import save
from wideband import BAT_RATE, CALLS, RECORDER_RATE, bat_clip, machine, night, recorded_at, sine, strike

from fewsound import SoundClassifier, audio
from fewsound.cli import main
from fewsound.detection.detector import detect_blocks
from fewsound.encoders.view import PLAIN
from fewsound.model.onnx_file import export_onnx

WHINES = {"bearing": 10_000, "coil": 14_000, "sound": 0}
PLANTED = [(0.3, "noctule"), (0.8, "pipistrelle"), (1.25, "pipistrelle"), (1.7, "noctule")]


def fitted(make, kinds, count, rate):
    pairs = [((make(kind, seed), rate), kind) for kind in kinds for seed in range(count)]
    return SoundClassifier().fit(*zip(*pairs, strict=True))


def whining(kind, seed, seconds=1.0):
    return machine(seed + 100 * len(kind), WHINES[kind], seconds)


@pytest.fixture(scope="module")
def bats():
    return fitted(bat_clip, CALLS, 4, BAT_RATE)


@pytest.fixture(scope="module")
def whines():
    return fitted(whining, WHINES, 3, RECORDER_RATE)


@pytest.fixture(scope="module")
def alarm():
    return fitted(whining, ["sound"], 8, RECORDER_RATE)


def test_bat_calls_under_wind_are_classified(bats):
    assert bats.predict([(bat_clip(kind, 9), BAT_RATE) for kind in CALLS]).tolist() == list(CALLS)
    assert "slowed down" in bats.remarks_[0]


@pytest.mark.slow
def test_bat_calls_are_detected_at_their_true_times_by_a_stored_model_and_in_any_blocks(bats, tmp_path):
    bats.save(tmp_path / "model")
    model, samples = SoundClassifier.load(tmp_path / "model"), night(2, 7, *PLANTED)
    events = model.detect((samples, BAT_RATE))
    assert [event.label for event in events] == [kind for _, kind in PLANTED]
    expected = [(start, start + CALLS[kind][2]) for start, kind in PLANTED]
    np.testing.assert_allclose([(event.start, event.end) for event in events], expected, atol=0.003)
    assert list(detect_blocks(bats.stream(BAT_RATE), np.array_split(samples, 77))) == events


def test_a_faint_whine_under_a_shared_hum_is_learnt_from_one_clip_a_class():
    model = fitted(whining, WHINES, 1, RECORDER_RATE)
    assert model.predict([(whining(kind, 9), RECORDER_RATE) for kind in WHINES]).tolist() == list(WHINES)
    assert model.model_.encoder.view == PLAIN


@pytest.mark.slow
def test_states_that_differ_only_in_a_whine_are_detected_and_named(whines, tmp_path):
    whines.save(tmp_path / "model")
    samples = np.concatenate([whining(kind, 9, 8) for kind in WHINES])
    events = SoundClassifier.load(tmp_path / "model").detect((samples, RECORDER_RATE))
    assert [event.label for event in events] == list(WHINES)
    np.testing.assert_allclose([(event.start, event.end) for event in events], [(0, 8), (8, 16), (16, 24)], atol=1.6)
    assert list(detect_blocks(whines.stream(RECORDER_RATE), np.array_split(samples, 99))) == events


def test_an_alarm_notices_a_new_whine_and_says_where_it_is(alarm):
    assert alarm.is_known([(whining(kind, 20), RECORDER_RATE) for kind in ("sound", "coil")]).tolist() == [True, False]
    samples = machine(21, seconds=12) + np.pad(0.004 * sine(WHINES["coil"], 4), 4 * RECORDER_RATE)
    (event,) = alarm.detect((samples, RECORDER_RATE))
    assert (event.start, event.end) == pytest.approx((4, 8), abs=0.8)
    assert 13_000 < event.differences[0].low_hz < WHINES["coil"] < event.differences[0].high_hz < 15_000


def test_an_alarm_on_ultrasound_gives_true_frequencies():
    def leak(seed, whine_hz=0):
        return machine(seed, whine_hz, 0.5) + 30 * machine(seed + 50, 5000, 0.5) - 30 * machine(seed + 50, 0, 0.5)

    model = SoundClassifier().fit([(leak(seed), 8 * RECORDER_RATE) for seed in range(8)])
    answer = model.model_.answer(leak(9, 2000), 8 * RECORDER_RATE)
    assert model.model_.encoder.view.slowdown > 2
    assert not answer.known
    assert answer.differences[0].low_hz < 16_000 < answer.differences[0].high_hz


def test_an_everyday_model_ignores_the_high_band_and_accepts_narrow_clips():
    model = fitted(strike, (300, 900), 1, RECORDER_RATE)
    sound = (audio.resample(strike(900, 5), RECORDER_RATE, 16_000), 16_000)
    with warnings.catch_warnings(action="error"):
        assert model.predict([sound]) == [900]
    assert model.model_.band == (0, 7600)
    np.testing.assert_array_equal(model.embed([sound]), SoundClassifier().embed([sound]))


def test_python_warns_of_sounds_that_lack_the_band(whines):
    sound = whining("coil", 9)
    with pytest.warns(UserWarning, match="sound 1 holds nothing above 7.* kHz, as it was compressed or resampled"):
        whines.predict([(sound, RECORDER_RATE), (recorded_at(sound, 16_000), RECORDER_RATE)])
    with pytest.warns(UserWarning, match="the recording holds nothing above 8 kHz"):
        whines.stream(16_000)
    with pytest.warns(UserWarning, match="compressed or resampled"):
        whines.detect((recorded_at(sound, 16_000), RECORDER_RATE))


def test_an_update_with_narrow_clips_does_not_bring_the_high_band_into_use():
    model = fitted(lambda _, seed: machine(seed), ["old"], 4, RECORDER_RATE)
    with pytest.warns(UserWarning, match="may learn the recorder"):
        model.partial_fit([(recorded_at(machine(seed), 16_000), RECORDER_RATE) for seed in range(10, 14)], ["new"] * 4)
    encoder = model.model_.encoder
    assert encoder.parts.index(encoder.high_band) in model.model_.unused_parts


def test_an_update_keeps_the_views_and_says_when_new_clips_call_for_others():
    model = fitted(strike, (300, 900), 2, RECORDER_RATE)
    with pytest.warns(UserWarning, match="the new clips call for"):
        model.partial_fit([(bat_clip("noctule", seed), BAT_RATE) for seed in range(2)], [1, 1])
    assert model.model_.encoder.view == PLAIN


@pytest.mark.slow
def test_the_commands_say_what_is_heard_and_what_a_recording_lacks(command, capsys, tmp_path):
    for kind in WHINES:
        for seed in range(3):
            save(tmp_path / f"data/{kind}/{seed}.wav", whining(kind, seed), RECORDER_RATE)
    narrow = save(tmp_path / "new/coil/0.wav", audio.resample(whining("coil", 9), RECORDER_RATE, 16_000))
    model = tmp_path / "model"
    assert "The model hears 0 to 21 kHz" in command("train", tmp_path / "data", "--out", model)
    for name in ("classify", "detect"):
        main([name, str(model), str(narrow)])
        assert f"Warning: {narrow} holds nothing above 8 kHz" in capsys.readouterr().err
    assert "band is missing from 1 clip" in command("evaluate", tmp_path / "new", "--model", model)
    assert "may learn the recorder" in command("update", model, tmp_path / "new")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bats", "whines", "alarm"])
def test_an_exported_model_hears_the_same_band(name, request, tmp_path):
    model = request.getfixturevalue(name).model_
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    rate = int(metadata["sample_rate"])
    assert json.loads(metadata["band_hz"]) == list(model.band)
    make, kinds, own_rate = (bat_clip, CALLS, BAT_RATE) if name == "bats" else (whining, WHINES, RECORDER_RATE)
    for sound in (make(kind, 9) for kind in kinds):
        answer, waveform = model.answer(sound, own_rate), audio.resample(sound, own_rate, rate)[None]
        probabilities, novelty = session.run(["probabilities", "novelty"], {"waveform": waveform})
        np.testing.assert_allclose(probabilities[0], answer.probabilities, atol=0.01)
        assert novelty[0] == pytest.approx(answer.novelty, abs=0.03)
    if name == "bats":
        window = int(metadata["window_samples"])
        start = (window - int(metadata["lag_samples"]) - int(metadata["hop_samples"]) / 2) / rate
        waveform = audio.resample(night(window / rate + 0.1, 3, (start, "pipistrelle")), BAT_RATE, rate)[None, :window]
        spans, confidences = session.run(["spans", "span_confidence"], {"waveform": waveform})
        assert spans[0, 0] / rate == pytest.approx(start, abs=0.003)
        assert confidences[0, 1] > 0.5
