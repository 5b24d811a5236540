"""Unlabelled sound in the commands and in Python."""

import re
import shutil

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, knock_corpus, knocking, save

from fewsound import FewsoundError, SoundClassifier, audio, limits
from fewsound.data.related import Traces
from fewsound.data.shared_sound import Stretch, shared_sound
from fewsound.evaluation import validation

pytestmark = pytest.mark.usefixtures("without_detector")

SOUNDS, LABELS = [(knock(hertz, 1000 + hertz), RATE) for hertz in KNOCKS.values()], list(KNOCKS)
MORE = [(knock(hertz * (1.1 + take / 20), 50 + hertz + take), RATE) for take in range(3) for hertz in KNOCKS.values()]
PROBES = [(knock(hertz, 77), RATE) for hertz in (300, 520, 2100, 5000)]


def answers(model):
    return model.predict_proba(PROBES)


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def pooled():
    return SoundClassifier().fit(SOUNDS, LABELS, unlabelled=MORE)


@pytest.fixture
def data(tmp_path):
    return knock_corpus(tmp_path / "data")


@pytest.fixture
def folder(tmp_path):
    for number, (samples, _) in enumerate(MORE):
        save(tmp_path / f"more/day {number % 2}/{number}.wav", samples)
    return tmp_path / "more"


@pytest.fixture
def fold_pools(monkeypatch):
    """The numbers of labelled and unlabelled clips in each fit of a cross-validation, which then ignores the latter."""
    seen = []
    monkeypatch.setattr(
        validation, "with_unlabelled", lambda head, _, clips, pool: seen.append((len(clips), len(pool))) or head
    )
    return seen


def test_a_short_excerpt_is_found_in_its_recording_but_a_tone_is_not_in_another():
    def stretch(name, samples):
        return Stretch(name, (0, 1), Traces.of(samples.astype(np.float32), RATE))

    recording, time = noise(1), np.arange(1500) / RATE
    recording[9000] = 1
    tones = [np.sin(2 * np.pi * 2210 * time) * np.exp(-decay * time) for decay in (30, 200)]
    shared = shared_sound(
        [stretch("long", recording), stretch("tone", tones[0])],
        [stretch("cut", recording[8300:9800]), stretch("other tone", tones[1] + noise(1)[:1500] / 500)],
    )
    assert shared.overlaps.tolist() == [[True, False], [False, False]]


class TestPython:
    def test_it_changes_the_classifier_and_not_the_novelty(self, pooled):
        plain = SoundClassifier().fit(SOUNDS, LABELS, unlabelled=[])
        assert pooled.remarks_[-1] == "Used 9 unlabelled clips"
        assert np.abs(answers(pooled) - answers(plain)).max() > 1e-3
        assert pooled.predict(SOUNDS).tolist() == LABELS
        assert pooled.score_samples(PROBES).tolist() == plain.score_samples(PROBES).tolist()

    def test_updates_give_the_model_of_everything(self, pooled, tmp_path):
        first = SoundClassifier().partial_fit(SOUNDS[:2], LABELS[:2], unlabelled=[*MORE[5:], SOUNDS[2]])
        first.save(tmp_path)
        model = SoundClassifier.load(tmp_path).partial_fit(unlabelled=MORE[:7]).partial_fit(SOUNDS[2:], LABELS[2:])
        assert answers(model) == pytest.approx(answers(pooled), abs=1e-5)

    def test_a_bounded_pool_takes_files_in_turn_whatever_their_order(self, monkeypatch):
        for module in ("unlabelled_input", "unlabelled_set"):
            monkeypatch.setattr(f"fewsound.model.{module}.MOST_UNLABELLED", 6)
        long = (noise(40), RATE)
        whole = SoundClassifier().fit(SOUNDS, LABELS, unlabelled=[*MORE[:4], long])
        assert "Took a sample of 6 from the 104 unlabelled clips" in whole.remarks_
        updated = SoundClassifier().fit(SOUNDS, LABELS, unlabelled=[long]).partial_fit(unlabelled=MORE[3::-1])
        assert sorted(clip.piece.turn for clip in updated.model_.training_set.unlabelled) == [0, 0, 0, 0, 0, 1]
        assert answers(updated) == pytest.approx(answers(whole), abs=1e-5)

    def test_copies_of_the_training_clips_change_nothing(self):
        copies = [(audio.resample(samples / 2, RATE, 22050), 22050) for samples, _ in SOUNDS]
        with pytest.warns(UserWarning, match="no unlabelled clip was used; left out 3 with the sound of a labelled"):
            model = SoundClassifier().fit(SOUNDS, LABELS, unlabelled=copies)
        assert answers(model).tolist() == answers(SoundClassifier().fit(SOUNDS, LABELS)).tolist()

    def test_bad_sounds_follow_skip_bad(self, tmp_path):
        sounds = [MORE[0], tmp_path / "missing.wav", ([np.nan], RATE)]
        with pytest.raises(FewsoundError, match=r"(?s)skip_bad=True.*unlabelled sound 1.*unlabelled sound 2"):
            SoundClassifier().fit(SOUNDS, LABELS, unlabelled=sounds)
        with pytest.warns(UserWarning, match="unlabelled sound 1"):
            assert (
                "Used 1 unlabelled clip"
                in SoundClassifier(skip_bad=True).fit(SOUNDS, LABELS, unlabelled=sounds).remarks_
            )
        with pytest.raises(FewsoundError, match="none of the unlabelled audio can be read"):
            SoundClassifier(skip_bad=True).fit(SOUNDS, LABELS, unlabelled=sounds[1:])

    def test_a_recording_may_exceed_the_limit_for_a_clip(self, monkeypatch, tmp_path):
        monkeypatch.setattr(limits, "CLIP_SECONDS", 2)
        model = SoundClassifier().fit(SOUNDS, LABELS, unlabelled=save(tmp_path / "night.wav", noise(4)))
        assert model.remarks_[-1] == "Used 10 unlabelled clips"

    def test_many_labelled_clips_leave_it_unused(self, monkeypatch):
        monkeypatch.setattr("fewsound.model.training_set.MOST_LABELLED", 2)
        with pytest.warns(UserWarning, match="no unlabelled clip was used, as there are more than"):
            SoundClassifier().fit(SOUNDS, LABELS, unlabelled=MORE[:1])


class TestCommands:
    def test_train_reads_a_folder_as_users_have_it(self, command, data, folder, fold_pools, tmp_path):
        save(folder / "long.flac", noise(4))
        save(folder / "silence.wav", np.zeros(RATE))
        save(folder / "again.flac", MORE[0][0] / 2)
        save(folder / "labelled.flac", audio.read(str(data / "low/0.wav"))[0] / 2)
        for name in ("notes.txt", "broken.wav", "._0.wav"):
            (folder / name).write_text("not sound")
        train = "train", data, "--unlabelled", folder, "--out", tmp_path / "model"
        assert re.search(r"--skip-bad \(1\).*broken\.wav", command(*train, fails=True), re.DOTALL)
        printed = command(*train, "--skip-bad")
        assert "Used 19 unlabelled clips; left out 1 silent, 1 with the sound of a labelled clip, 1 repeated" in printed
        assert "Cut 1 long unlabelled recording into pieces of about 0.4 s" in printed
        assert "*.txt (1)" in printed
        assert {unlabelled for _, unlabelled in fold_pools} == {19}
        assert "more/" not in (tmp_path / "model/training_set.json").read_text()

    def test_a_recording_stays_out_of_the_folds_that_test_a_clip_cut_from_it(self, command, data, fold_pools, tmp_path):
        recording = np.concatenate([noise(2.1), audio.read(str(data / "mid/1.wav"))[0], noise(1.5, 1)])
        path = save(tmp_path / "night.wav", recording)
        printed = command("train", data, "--unlabelled", path, "--out", tmp_path / "model")
        used = int(re.search(r"Used (\d+) unlabelled clips; left out \d with the sound of", printed)[1])
        assert sorted(unlabelled for _, unlabelled in fold_pools) == [0, *[used] * (len(fold_pools) - 1)]

    def test_update_takes_unlabelled_sound_alone(self, command, data, folder, tmp_path):
        command("train", data, "--out", tmp_path / "whole", "--unlabelled", folder)
        command("train", data, "--out", tmp_path / "model")
        assert "Used 9 unlabelled clips" in command("update", tmp_path / "model", "--unlabelled", folder)
        whole, updated = (answers(SoundClassifier.load(tmp_path / name)) for name in ("whole", "model"))
        assert updated == pytest.approx(whole, abs=1e-5)

    @pytest.mark.slow
    def test_evaluate_pairs_the_rows_and_keeps_test_clips_out(self, command, data, folder, fold_pools):
        shutil.copytree(data, folder / "copies")
        printed = command("evaluate", data, "--unlabelled", folder)
        assert re.search(r"cnn shipped +\d.*\n.*cnn shipped \+ unlabelled +\d", printed)
        assert re.search(r"Error with 1 labelled clip a class: .* paired change \+0.0 points", printed)
        assert {unlabelled for _, unlabelled in fold_pools} == {9}
        fold_pools.clear()
        assert "+ unlabelled + test clips" in command("evaluate", data, "--unlabelled", folder, "--transductive")
        assert fold_pools[-1][1] == 9 + 12 - fold_pools[-1][0]

    def test_a_stored_model_has_seen_its_unlabelled_clips(self, command, pooled, tmp_path):
        pooled.save(tmp_path / "model")
        for label, (samples, _) in zip(LABELS, MORE, strict=False):
            save(tmp_path / f"test/{label}/heard.flac", samples)
        evaluate = "evaluate", tmp_path / "test", "--model", tmp_path / "model"
        assert "3 of them as unlabelled sound" in command(*evaluate, fails=True)
        save(tmp_path / "test/low/new.wav", PROBES[0][0])
        assert re.search(
            r"had 3 clips of these as unlabelled sound, left out(.|\n)*Tested on: 1 clip", command(*evaluate)
        )
        assert re.search(r"stored \+ test clips(.|\n)*Tested on: 4 clips", command(*evaluate, "--transductive"))

    def test_annotated_recordings_use_it_for_classifying(self, command, folder, tmp_path):
        labels = knocking(tmp_path / "marked/a.wav", 0)
        (tmp_path / "marked/a.txt").write_text("".join(labels.splitlines(keepends=True)[:6]))
        printed = command("train", tmp_path / "marked", "--unlabelled", folder, "--out", tmp_path / "model")
        assert "Used 9 unlabelled clips\nUnlabelled sound improves `classify`" in printed

    def test_refusals(self, command, data, folder, tmp_path):
        (tmp_path / "empty").mkdir()
        out = "--out", tmp_path / "model"
        for message, arguments in (
            ("no unlabelled audio files in", ("train", data, *out, "--unlabelled", tmp_path / "empty")),
            ("does not exist", ("train", data, *out, "--unlabelled", tmp_path / "missing")),
            ("two or more classes", ("train", data / "low", *out, "--unlabelled", folder)),
            ("two or more classes", ("evaluate", data / "low", "--unlabelled", folder)),
            ("fewsound update", ("evaluate", data, "--model", data, "--unlabelled", folder)),
        ):
            assert message in command(*arguments, fails=True)
        assert not (tmp_path / "model").exists()
