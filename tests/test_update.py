"""A deployed model: updates, alarms, and tests of a stored model."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import KNOCKS, RATE, ROOT, hum, knock, knock_corpus, save
from hypothesis import given, settings
from hypothesis import strategies as st

from fewsound import FewsoundError, SoundClassifier, audio
from fewsound.model.encoder_model import EncoderModel

SOUNDS = [(knock(hertz, hertz + take), RATE) for hertz in KNOCKS.values() for take in range(4)]
LABELS = np.repeat(list(KNOCKS), 4)
PROBES = [(knock(hertz, 77), RATE) for hertz in (300, 520, 2100, 5000)]
FORMAT1 = ROOT / "tests/stored/shipped-0.3.0/model"


def assert_same_answers(one, other):
    assert one.classes_.tolist() == other.classes_.tolist()
    assert one.predict_proba(PROBES) == pytest.approx(other.predict_proba(PROBES), abs=1e-5)
    assert one.score_samples(PROBES) == pytest.approx(other.score_samples(PROBES), abs=1e-5)


@pytest.fixture(scope="module")
def whole():
    return SoundClassifier().fit(SOUNDS, LABELS)


@settings(max_examples=3)
@given(order=st.permutations(range(12)), first=st.integers(6, 11))
def test_any_order_of_updates_gives_the_model_of_all_clips(whole, order, first):
    model = SoundClassifier()
    for part in (order[:first], order[first:]):
        model.partial_fit([SOUNDS[n] for n in part], LABELS[part])
    assert_same_answers(model, whole)


@pytest.mark.slow
def test_an_update_gives_the_same_detector(whole, tmp_path):
    SoundClassifier().fit(SOUNDS[:7], LABELS[:7]).save(tmp_path)
    updated = SoundClassifier.load(tmp_path).partial_fit(SOUNDS[7:], LABELS[7:])
    torch.testing.assert_close(updated.model_.detector.state_dict(), whole.model_.detector.state_dict())


@pytest.mark.usefixtures("without_detector")
class TestUpdate:
    def test_the_command_needs_no_earlier_audio(self, command, tmp_path):
        clips, model = knock_corpus(tmp_path / "clips"), tmp_path / "model"
        command("train", clips, "--out", tmp_path / "whole")
        (tmp_path / "new").mkdir()
        shutil.move(clips / "high", tmp_path / "new")
        command("train", clips, "--out", model)
        shutil.rmtree(clips)
        printed = command("update", model, tmp_path / "new")
        assert "New classes: high\n" in printed
        assert "from 8 to 12 clips" in printed
        assert "already had 4 clips" in command("update", model, tmp_path / "new/high")
        assert_same_answers(SoundClassifier.load(model), SoundClassifier.load(tmp_path / "whole"))
        assert str(tmp_path) not in (model / "training_set.json").read_text()

    def test_a_removed_class_leaves_no_trace(self, command, whole, tmp_path):
        whole.save(tmp_path)
        assert "has no class hihg; it has high, low, mid" in command("update", tmp_path, "--remove=hihg", fails=True)
        assert "Removed classes: high" in command("update", tmp_path, "--remove", "high")
        assert_same_answers(SoundClassifier.load(tmp_path), SoundClassifier().fit(SOUNDS[:8], LABELS[:8]))
        assert "no class would be left" in command("update", tmp_path, "--remove=low", "--remove=mid", fails=True)
        assert SoundClassifier.load(tmp_path).classes_.tolist() == ["low", "mid"]

    def test_a_clip_given_again_takes_its_new_label(self):
        model = SoundClassifier().fit(SOUNDS[:8], ["mid", *LABELS[1:8]])
        with pytest.warns(UserWarning, match="from mid to low"):
            model.partial_fit(SOUNDS[:1], ["low"])
        assert_same_answers(model, SoundClassifier().fit(SOUNDS[:8], LABELS[:8]))

    def test_numbers_stay_numbers(self):
        model = SoundClassifier().fit(SOUNDS[::4][:2], [10, 9]).partial_fit(SOUNDS[-1:], [100], remove=9)
        assert model.predict(SOUNDS[::8]).tolist() == [10, 100]
        assert model.partial_fit(SOUNDS[1:2], [10.0]).classes_.tolist() == [10, 100]
        with pytest.raises(FewsoundError, match="must be text if"):
            model.partial_fit(SOUNDS[:1], ["low"])

    def test_a_model_without_its_clips_answers_but_must_be_trained_again(self, command, whole, tmp_path):
        whole.save(tmp_path / "stripped")
        (tmp_path / "stripped/training_set.safetensors").unlink()
        assert_same_answers(SoundClassifier.load(tmp_path / "stripped"), whole)
        for folder in (tmp_path / "stripped", shutil.copytree(FORMAT1, tmp_path / "old")):
            before = (folder / "model.json").read_bytes()
            assert "trained once more" in command("update", folder, "--remove", "low", fails=True)
            assert (folder / "model.json").read_bytes() == before

    def test_no_folder_is_made_for_a_model_that_is_not_there(self, command, tmp_path):
        assert "not a model folder" in command("update", tmp_path / "typo", "--remove", "low", fails=True)
        assert not (tmp_path / "typo").exists()

    def test_new_annotations_of_a_recording_replace_the_old(self, command, tmp_path):
        rng, starts = np.random.default_rng(0), (1, 2, 3, 4)
        sound = rng.normal(0, 1e-3, 6 * RATE)
        for start in starts:
            sound[start * RATE :][: len(knock(900))] += knock(900, start)
        recording = save(tmp_path / "data/field.wav", sound)
        recording.with_suffix(".txt").write_text("".join(f"{at}\t{at + 0.3}\tcall\n" for at in (*starts[:3], 5)))
        assert "finds more of call" in command("train", recording.parent, "--out", tmp_path / "model")
        recording.with_suffix(".txt").write_text("".join(f"{at}\t{at + 0.3}\tcall\n" for at in starts))
        command("update", tmp_path / "model", recording.parent)
        kept = EncoderModel.load(tmp_path / "model", with_training_set=True).training_set
        assert sorted(clip.segment[0] for clip in kept.clips) == list(starts)
        assert sorted(clip.segment[0] for clip in kept.unmarked) == [0, 1.3, 2.3, 3.3, 4.3]

        other = save(tmp_path / "later/dusk.wav", np.roll(sound, RATE) + rng.normal(0, 1e-3, len(sound)))
        other.with_suffix(".txt").write_text("")
        assert "from 4 to 4 clips" in command("update", tmp_path / "model", other.parent)
        assert len(EncoderModel.load(tmp_path / "model", with_training_set=True).training_set.unmarked) == 7
        other.with_suffix(".txt").write_text("2\t2.3\tcall\n3\t3.3\tcall\n")
        command("update", tmp_path / "model", other.parent)
        kept = EncoderModel.load(tmp_path / "model", with_training_set=True).training_set
        assert {clip.group for clip in kept.clips} == {"field.wav", "dusk.wav"}


@pytest.mark.usefixtures("without_detector")
class TestStoredModel:
    def test_clips_that_were_trained_on_are_left_out_in_any_format(self, command, whole, tmp_path):
        whole.save(tmp_path / "model")
        save(tmp_path / "test/low/seen.flac", audio.resample(SOUNDS[0][0], RATE, 44100) / 2, 44100)
        arguments = "evaluate", tmp_path / "test", "--model", tmp_path / "model"
        assert "trained on every clip" in command(*arguments, fails=True)
        for label, hertz in {"low": 300, "mid": 2100, "high": 2100, "new": 5000}.items():
            save(tmp_path / "test" / label / "fresh.wav", knock(hertz, 50 + len(label)))
        printed = command(*arguments, "--report", tmp_path / "report.html")
        assert "trained on 1 clip of these, left out of the scores: low/seen.flac" in printed
        assert "1 clip not scored, as the model has no class new" in printed
        assert "right on 66.7%" in printed
        assert "<b>mid</b> taken for <b>high</b>" in (tmp_path / "report.html").read_text()
        assert "right on 75.0%" in command(*arguments, "--allow-leaks")

    def test_a_format_1_model_says_that_it_cannot_tell(self, command, tmp_path):
        printed = command("evaluate", knock_corpus(tmp_path / "clips"), "--model", FORMAT1)
        assert "does not hold its training clips" in printed
        assert "right on 100.0%" in printed

    def test_a_threshold_decides_what_is_unknown(self, command, whole, tmp_path):
        whole.save(tmp_path / "model")
        path = save(tmp_path / "new.wav", PROBES[0][0])
        plain = json.loads(command("classify", tmp_path / "model", path, "--json"))
        assert plain["novelty"] == pytest.approx(1 - whole.score_samples([path])[0])
        for change, label in ((1e-3, "low"), (-1e-3, "unknown")):
            assert f"\t{label}\t" in command(
                "classify", tmp_path / "model", path, "--threshold", plain["novelty"] + change
            )
        assert "from 0 to 1" in command("classify", tmp_path / "model", path, "--threshold", 90, fails=True)


class TestAlarm:
    def test_a_muted_microphone_is_named(self):
        with pytest.raises(FewsoundError, match="digital silence"), pytest.warns(UserWarning, match="silent"):
            SoundClassifier().fit([(np.zeros(RATE + n), RATE) for n in range(4)], ["normal"] * 4)

    def test_a_folder_of_normal_clips_is_enough(self, command, tmp_path):
        for seed in range(10):
            save(tmp_path / "running" / f"{seed}.wav", hum(seed, whine=0.05 * (seed == 4)))
        assert "running/4.wav is unlike the other" in command("check", tmp_path / "running")
        assert "Expect false alarms" in command("train", tmp_path / "running", "--out", tmp_path / "model")
        for seed in range(3):
            save(tmp_path / "test/running" / f"{seed}.wav", hum(20 + seed))
            save(tmp_path / "test/whine" / f"{seed}.wav", hum(30 + seed, whine=0.05))
        fault = json.loads(command("classify", tmp_path / "model", tmp_path / "test/whine/0.wav", "--json"))
        assert fault["label"] == "unknown"
        assert fault["differences"][0]["low_hz"] < 3000 < fault["differences"][0]["high_hz"]
        assert "1 class of 11 clips" in command("update", tmp_path / "model", save(tmp_path / "more.wav", hum(11)))
        printed = command("evaluate", tmp_path / "test", "--model", tmp_path / "model")
        assert re.search(r"False alarms on running: 0 of 3 .*\nCaught of whine: 3 of 3", printed)

    def test_one_long_recording_is_enough(self, command, tmp_path):
        command("train", save(tmp_path / "pump.wav", hum(0, seconds=24)), "--out", tmp_path / "model")
        model, sound = SoundClassifier.load(tmp_path / "model"), hum(1, seconds=12)
        sound[4 * RATE : 8 * RATE] = hum(2, 0.05, 4)
        (alarm,) = model.detect((sound, RATE))
        assert (alarm.label, alarm.start, alarm.end) == ("unknown", pytest.approx(4, abs=1), pytest.approx(8, abs=1))
        sounds = [(hum(3, seconds=2), RATE), (hum(4, 0.05, 2), RATE)]
        assert model.predict(sounds).tolist() == ["normal", "unknown"]
        assert model.score(sounds, ["normal", "whine"]) == 1

    def test_more_normal_sound_needs_no_labels_and_a_fault_leaves_the_alarm_as_it_was(self):
        model = SoundClassifier().fit([(hum(seed), RATE) for seed in range(6)])
        before = model.partial_fit([(hum(seed), RATE) for seed in (6, 7)]).model_.alarm.head.state_dict()
        assert len(model.model_.training_set.clips) == 8
        model.partial_fit([(hum(seed, whine=0.05), RATE) for seed in (30, 31)], ["whine"] * 2)
        assert all(tensor.equal(before[name]) for name, tensor in model.model_.alarm.head.state_dict().items())

    def test_an_alarm_that_learns_one_fault_still_catches_another(self, command, tmp_path):
        SoundClassifier().fit([(hum(seed), RATE) for seed in range(8)]).save(tmp_path / "model")
        for seed in range(3):
            save(tmp_path / "later/whine" / f"{seed}.wav", hum(30 + seed, whine=0.05))
        assert "could be more normal" in command("update", tmp_path / "model", tmp_path / "later/whine", fails=True)
        assert "still an alarm" in command("update", tmp_path / "model", tmp_path / "later")
        model, drone = SoundClassifier.load(tmp_path / "model"), 0.05 * np.sin(np.arange(3 * RATE) * 0.6)
        parts = [hum(40, 0, 3), hum(41, 0.05, 3), hum(42, 0, 4), hum(43, 0, 3) + drone, hum(44, 0, 3)]
        found = model.detect((np.concatenate(parts), RATE))
        assert [(event.label, round(event.start)) for event in found] == [("whine", 3), ("unknown", 10)]
        assert model.is_known([(part[:RATE], RATE) for part in parts[:4]]).tolist() == [True, True, True, False]
        rattle = hum(45) + 0.03 * np.sin(np.arange(RATE) * 0.3)  # the classifier alone would call it normal
        normal = str(model.classes_[model.predict_proba([(rattle, RATE)]).argmax()])
        assert normal != "whine"
        sounds = [(sound, RATE) for sound in (hum(40), hum(41, 0.05), rattle)]
        assert model.predict(sounds).tolist() == [normal, "whine", "unknown"]
        assert model.score(sounds, [normal, "whine", normal]) == pytest.approx(2 / 3)
        save(tmp_path / "new" / normal / "rattle.wav", rattle)
        assert "\tunknown\t" in command("classify", tmp_path / "model", tmp_path / "new")
        assert "100.0" in command("evaluate", tmp_path / "new", "--model", tmp_path / "model")
