"""--encoder in the recipes: joining, comparing, caching, and keeping outside recordings apart."""

import csv
import shlex
import shutil
import sys

import numpy as np
import pytest
import small_models
from helpers import options, results, run_sh, save, tone_corpus

from fewsound import FewsoundError, SoundClassifier
from fewsound.data.kaldi_dir import read_dir, read_table
from fewsound.encoders import names
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER
from fewsound.recipe.plan import Plan

FUNCTIONS = """
from pathlib import Path
import numpy as np

SIZE = int(Path(__file__).with_name("size").read_text())

def bands(samples, rate):
    return np.abs(np.fft.rfft(samples, SIZE))[:33]

def deaf(samples, rate):
    return np.random.default_rng(abs(int(samples[99] * 1e6))).random(5)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A module of functions in the current folder."""
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    (tmp_path / "size").write_text("64")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def table(work, name):
    with (work / f"exp/report/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def confidences(run):
    with (run / "score/predictions.csv").open() as file:
        return {row["utterance"]: float(row["confidence"]) for row in csv.DictReader(file)}


def test_blanks_join_commas_compare_and_the_command_repeats_them(tmp_path, mine):
    for name in ("a b", "c,d"):
        (tmp_path / name).mkdir()
    given = options(tmp_path, data=".", encoder="shipped 'a b',openai/whisper-base , mine:bands 'c,d',")
    assert given.encoder == (
        ("procedural", f"{tmp_path}/a b"),
        ("openai/whisper-base",),
        (f"{tmp_path}/mine.py:bands", f"{tmp_path}/c,d"),
    )
    words = shlex.split(given.command)
    assert options(tmp_path, data=".", encoder=words[words.index("--encoder") + 1]) == given
    assert options(tmp_path, data=".", encoder="a b").encoder == ((f"{tmp_path}/a b",),)
    assert "--encoder" not in options(tmp_path, data=".", encoder="shipped").command


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"encoder": "procedural retrain"}, "put a comma between"),
        ({"encoder": "mine:bands", "freeze": "3"}, "needs --freeze all"),
        ({"encoder": "mine:bands", "pretrain": "none"}, "add procedural to --pretrain"),
        ({"encoder": "mine:bends"}, "Did you mean 'bands'"),
        ({"encoder": "mine:bands other/mine.py:bands"}, "would both be called mine:bands"),
        ({"encoder": "procedurl"}, "Did you mean 'procedural'"),
    ],
)
def test_a_wrong_encoder_is_refused_before_any_work(experiment, tmp_path, mine, values, message):
    (tmp_path / "other").mkdir()
    for name in ("mine.py", "size"):
        shutil.copy(name, "other")
    with pytest.raises(FewsoundError, match=message):
        experiment(model="cnn", **values)
    assert not experiment.work.exists()


def test_folders_of_procedural_encoders_are_compared_under_their_names(tmp_path):
    for name in ("one", "two"):
        shutil.copytree(SHIPPED_ENCODER, tmp_path / name)
    given = options(tmp_path / "work", data=tmp_path / "a.csv", encoder=f"procedural, {tmp_path}/one, {tmp_path}/two")
    assert [(c.size, c.outside) for c in Plan(given).conditions[:3]] == [
        (size, False) for size in ("shipped", "given_one", "given_two")
    ]


@pytest.mark.slow
def test_encoders_are_compared_on_the_same_draws_and_outside_ones_stand_apart(experiment, mine):
    experiment(model="cnn", encoder="mine:deaf, procedural, procedural mine:bands", shots="2 all", stop_stage=5)
    assert {(row["pretrain"], row["outside_recordings"]) for row in results(experiment.work)} == {
        ("mine:deaf", "yes"),
        ("procedural", "no"),
        ("procedural+mine:bands", "yes"),
    }
    assert [row["outside recordings"] for row in table(experiment.work, "cer")] == ["no"] * 4 + ["yes"] * 4
    assert [row["outside recordings"] for row in table(experiment.work, "table1")] == ["no"] * 2 + ["yes"] * 2
    changes = {
        (row["shots"], row["method"], row["against"]): row["change"].lstrip("'")
        for row in table(experiment.work, "paired")
    }
    assert len(changes) == 6
    assert float(changes["2", "mine:deaf", "procedural"].split()[0]) > 30
    roles = {path.read_text() for path in experiment.work.glob("exp/cnn_*/*shots2/fold1_repeat1/model/utt2role")}
    assert len(roles) == 1


@pytest.mark.slow
@pytest.mark.parametrize("encoder", [["procedural"], ["procedural", "whisper", "mine:bands"], ["whisper"]])
def test_a_run_is_the_model_that_fit_makes_and_its_folder_classifies(experiment, tmp_path, mine, encoder):
    if "whisper" in encoder:
        small_models.saved(small_models.whisper, tmp_path / "whisper")
    experiment(model="cnn", encoder=" ".join(encoder), folds=1, shots=3)
    (run,) = experiment.work.glob("exp/cnn_*/*/fold1_repeat1")
    clips, scored = {clip.id: clip for clip in read_dir(experiment.work / "data/own")}, confidences(run)
    train, test = [clips[key] for key in read_table(run / "model/utt2role")], [clips[key].audio for key in scored]
    fitted = SoundClassifier(encoder).fit([clip.audio for clip in train], [clip.label for clip in train])
    stored = SoundClassifier.load(run / "model", [name for name in encoder if ":" in name]).predict_proba(test)
    np.testing.assert_allclose(stored, fitted.predict_proba(test), atol=1e-4)
    np.testing.assert_allclose(stored.max(1), list(scored.values()), atol=1e-3)
    assert not (experiment.work / "exp/pretrain/cnn_clips").exists()  # stage 2 had embedded everything


@pytest.mark.slow
def test_only_the_embeddings_of_a_changed_encoder_are_made_again(experiment, tmp_path, mine):
    def embedded(encoder):
        names._run_file.cache_clear()
        done = experiment(model="cnn", encoder=encoder, folds=1)
        assert any(job.endswith("model") for job in done) == bool(done)
        return {job.split("/")[-2].removesuffix("_embeddings") for job in done if "_embeddings" in job}

    both = "procedural whisper, mine:bands"
    small_models.saved(small_models.whisper, tmp_path / "whisper")
    assert embedded("procedural") == {"shipped"}
    assert embedded(both) == {"folder_whisper", "mine_bands"}
    assert embedded("whisper mine:bands") == set()
    small_models.saved(small_models.whisper, tmp_path / "whisper", seed=1)
    assert embedded(both) == {"folder_whisper"}
    (tmp_path / "size").write_text("128")
    assert embedded(both) == {"mine_bands"}


@pytest.mark.slow
def test_a_tuned_network_keeps_its_outside_encoder_also_in_noise(experiment, tmp_path, mine):
    noise = save(tmp_path / "noise/hiss.wav", np.random.default_rng(0).normal(0, 0.1, 9000)).parent
    values = {"encoder": "procedural mine:bands", "freeze": "4 all", "folds": 1, "noise": noise, "snr": 30}
    experiment({"cnn": {"finetune": {"steps": 2, "batch": 4}}}, model="cnn", **values)
    assert [row["errors"] for row in results(experiment.work)] == ["0"] * 4
    with pytest.raises(FewsoundError, match="the function 'mine:bands'"):
        SoundClassifier.load(next(experiment.work.glob("exp/cnn_*/*freeze4*/*/model")))


@pytest.mark.slow
def test_run_sh_joins_repeated_encoders_in_its_workers(tmp_path, mine):
    arguments = ["--data", tone_corpus(tmp_path / "clips"), "--work", "work", "--folds", "1 2", "--nj", 2]
    run_sh(*arguments, "--encoder", "procedural", "--encoder=mine:bands", "--stop-stage", 4, "--device", "cpu")
    assert [row["pretrain"] for row in results(tmp_path / "work")] == ["procedural+mine:bands"] * 2
