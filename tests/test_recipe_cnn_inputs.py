"""What a recipe's cnn takes from sound without labels: its band, and unlabelled clips. Test clips play no part."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, results, save, tone, weights

from fewsound import FewsoundError, SoundClassifier, audio
from fewsound.data.kaldi_dir import read_dir, read_table

HIGH_RATE = 96_000


def corpus(folder, sound, rate=RATE):
    """Three classes of six clips, in two folds."""
    rows = ["path,label,fold"]
    for number, label in enumerate(KNOCKS):
        for take in range(6):
            save(folder / f"{label}{take}.wav", sound(label, 10 * number + take), rate)
            rows.append(f"{label}{take}.wav,{label},{take % 2 + 1}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def knocks(folder):
    return corpus(folder, lambda label, seed: knock(KNOCKS[label], seed))


def ultrasound(folder):
    def call(label, seed):
        return tone(25_000 + 5 * KNOCKS[label] + 9 * seed, 0.1, HIGH_RATE, seed) * np.hanning(HIGH_RATE // 10) ** 4

    return corpus(folder, call, HIGH_RATE)


def fitted_alike(work, run, **options):
    """The probabilities of a run's test clips: from its folder, from `fit` on its training clips, and as scored."""
    clips = {clip.id: clip for clip in read_dir(work / "data/own")}
    with (run / "score/predictions.csv").open() as file:
        scored = {clips[row["utterance"]].audio: float(row["confidence"]) for row in csv.DictReader(file)}
    train = [clips[key] for key in read_table(run / "model/utt2role")]
    fitted = SoundClassifier().fit([clip.audio for clip in train], [clip.label for clip in train], **options)
    stored = SoundClassifier.load(run / "model").predict_proba(list(scored))
    np.testing.assert_allclose(stored, fitted.predict_proba(list(scored)), atol=2e-3)
    np.testing.assert_allclose(stored.max(1), list(scored.values()), atol=1e-3)


@pytest.mark.slow
def test_a_recipe_hears_ultrasound_as_fit_does_and_mends_its_cache(experiment, tmp_path):
    values = {"data": ultrasound(tmp_path / "calls"), "model": "cnn", "folds": 1, "freeze": "all 4"}
    experiment({"cnn": {"finetune": {"steps": 2, "batch": 4}}}, **values)
    assert [row["errors"] for row in results(experiment.work)] == ["0", "0"]
    (run,) = experiment.work.glob("exp/cnn_*/*freezeall*/fold1_repeat1")
    fitted_alike(experiment.work, run)
    before, cached = (run / "model/weights.safetensors").read_bytes(), [*experiment.work.glob("exp/*/cnn_clips/*/*")]
    assert len(cached) >= 18
    for file in cached[::2]:
        file.write_bytes(file.read_bytes()[:-9])
    shutil.rmtree(run)
    experiment(**values | {"freeze": "all"})
    assert (run / "model/weights.safetensors").read_bytes() == before


@pytest.mark.slow
def test_test_clips_do_not_choose_the_band(experiment, tmp_path):
    def learnt():
        experiment(data=tmp_path / "calls/labels.csv", model="cnn", folds=1)
        return weights(experiment.work), next(experiment.work.glob("exp/cnn_*/*/*/model/model.json")).read_text()

    ultrasound(tmp_path / "calls")
    before = learnt()
    for seed, clip in enumerate((tmp_path / "calls").glob("*[024].wav")):
        save(clip, tone(500, rate=8000, seed=seed), 8000)
    shutil.rmtree(experiment.work)
    assert learnt() == before


def test_a_moved_corpus_is_reported_with_the_stage_to_run(experiment, tmp_path):
    experiment(model="cnn", stop_stage=1)
    moved = experiment.data.parent.rename(tmp_path / "moved") / experiment.data.name
    with pytest.raises(FewsoundError):
        experiment(model="cnn", data=moved, stage=2)
    assert "run from --stage 0" in "".join(log.read_text() for log in experiment.work.glob("exp/log/**/*.log"))


@pytest.mark.slow
def test_a_folder_gives_the_model_that_fit_makes(experiment, tmp_path):
    for seed in range(9):
        save(tmp_path / f"more/{seed}.wav", knock([*KNOCKS.values()][seed % 3], 100 + seed))
    experiment(data=knocks(tmp_path / "knocks"), model="cnn", folds=1, shots=1, unlabelled=f"none {tmp_path}/more")
    rows = [(row["unlabelled"], row["outside_recordings"]) for row in results(experiment.work)]
    assert rows == [("none", "no"), ("folder_more", "yes")]
    plain, run = sorted(experiment.work.glob("exp/cnn_*/*/fold1_repeat1"))
    assert (plain / "model/weights.safetensors").read_bytes() != (run / "model/weights.safetensors").read_bytes()
    fitted_alike(experiment.work, run, unlabelled=tmp_path / "more")


@pytest.mark.slow
def test_each_fold_leaves_its_test_clips_out_of_a_folder(experiment, tmp_path):
    data, more = knocks(tmp_path / "knocks"), tmp_path / "more"
    shutil.copytree(data.parent, more)
    save(more / "again.flac", audio.resample(*audio.read(str(more / "low0.wav")), 44100) / 2, 44100)
    inside = audio.read(str(more / "mid0.wav"))[0]
    save(more / "long.wav", np.concatenate([tone(200, 2) / 30, inside, tone(250, 2, seed=1) / 30]))
    experiment(data=data, model="cnn", shots=1, unlabelled=more)
    pools = json.loads((experiment.work / "exp/pretrain/cnn_unlabelled/folder_more/pools.json").read_text())["folds"]
    files = {fold: {name for name, *_ in pool["pieces"]} for fold, pool in pools.items()}
    assert files["1"] == {f"{label}{take}.wav" for label in KNOCKS for take in (1, 3, 5)}
    assert "long.wav" in files["2"]
    assert not files["1"] & files["2"]


@pytest.mark.slow
def test_test_clips_enter_only_when_asked_for_and_the_report_says_so(experiment, tmp_path):
    def learnt(**more):
        experiment(data=data, model="cnn", folds=1, shots=1, unlabelled=f"test none train {data.parent}", **more)
        found = experiment.work.glob("exp/cnn_*/*/*/model/weights.safetensors")
        return {path.parts[-4].partition("shots1")[2]: path.read_bytes() for path in found}

    data = knocks(tmp_path / "knocks")
    before = learnt(stop_stage=5)
    page = (experiment.work / "exp/RESULTS.md").read_text()
    assert "the model learnt from their sound" in page
    assert "folder_knocks: 9 clips a fold; 9 more were left out" in page
    with (experiment.work / "exp/report/cer.csv").open() as file:
        order = [row["unlabelled"] for row in csv.DictReader(file)]
    assert order == ["none", "training_clips", "none", "folder_knocks", "test_clips"]
    assert len(set(before.values())) >= 3
    for seed, clip in enumerate(data.parent.glob("*[024].wav")):
        save(clip, knock(1400, 500 + seed, 0.7))
    after = learnt()
    assert [name for name in before if before[name] != after[name]] == ["_unlabelled_test_clips"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "cnn", "unlabelled": "trian"}, "Did you mean 'train'"),
        ({"unlabelled": "train"}, "belongs to the cnn"),
    ],
)
def test_a_wrong_pool_is_refused(experiment, values, message):
    with pytest.raises(FewsoundError, match=message):
        experiment(**values)
