"""What the stages redo, reuse and refuse."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, options, posterior, results, save, tone, weights
from safetensors.torch import load_file

from fewsound import FewsoundError
from fewsound.backend import checkpoint
from fewsound.data.kaldi_dir import read_table, validate
from fewsound.model.network_model import NetworkModel
from fewsound.recipe.plan import Plan
from fewsound.recipe.stage_jobs import StageJobs

FEATURES = {"data/own", "data/own/fbank_16000/1", "data/own/waveform_16000/1"}


def jobs(folds, parts, source="self"):
    return {f"exp/dnn_2x32/{source}_freeze0_shotsall/fold{n}_repeat1/{part}" for n in folds for part in parts.split()}


def rbms(folds, layers=(1, 2)):
    return {f"exp/pretrain/dbn32_self/fold{fold}/layer{layer}" for fold in folds for layer in layers}


def trained(folds):
    return jobs(folds, "model decode score")


def relabel(table, old="clip00.wav,low", new="clip00.wav,mid"):
    table.write_text(table.read_text().replace(old, new))


def test_a_change_redoes_exactly_what_depends_on_it(experiment):
    def run(settings=None, **values):
        return experiment({"dnn": settings or {}}, pretrain="self", **values)

    assert run() == FEATURES | rbms("123") | trained("123")
    assert len(validate(experiment.work / "data" / "own")) == 27
    assert run() == set()
    clip = experiment.data.with_name("clip00.wav")  # tested in fold 1
    clip.touch()
    assert run() == set()
    relabel(experiment.data)
    assert run() == {"data/own"} | jobs("1", "score") | trained("23")
    save(clip, tone(5000))
    assert run() == FEATURES | jobs("1", "decode score") | rbms("23") | trained("23")
    assert run({"finetune": {"rate": 0.1}}) == trained("123")
    assert run({"pretrain": {"rate": 0.1}}) == rbms("123") | trained("123")
    assert {job for job in run({"pretrain": {"rate": 0.1}}, layers=3) if "pretrain" in job} == rbms("123", [3])


def test_a_work_directory_of_0_3_0_keeps_its_networks_and_refits_the_cnn(experiment):
    """The stored fingerprints come from 0.3.0, whose cnn kept a clip's constant offset."""
    stored = json.loads((ROOT / "tests/stored/fingerprints-0.3.0.json").read_text())
    for clip in experiment.data.parent.glob("*.wav"):  # integers, so that every platform writes the same samples
        number = int(clip.stem[4:])
        save(clip, (np.arange(3200) * (211 + 97 * number) % 9001 - 4000).astype(np.int16))
    experiment(model="cnn dnn envnet2", pretrain="none", folds=1, stop_stage=0)
    found = {}
    for values in ({"model": "cnn"}, {"model": "dnn"}, {"model": "envnet2", "pretrain": "none"}):
        config = experiment.work.with_name("tiny.yaml")
        plan = Plan(options(experiment.work, data=experiment.data, config=config, folds=1, **values))
        found |= {name: job.fingerprint for n in (2, 3, 4) for name, job in StageJobs(plan, n).jobs_by_name().items()}
    changed = {name for name in stored if found[name] != stored[name]}
    assert changed == {name for name in stored if "cnn_shipped" in name or "embeddings" in name}


def test_another_pooling_rule_is_stored_in_the_model_without_training(experiment):
    experiment(pretrain="none", folds=1)
    folder = experiment.work / "exp/dnn_2x32/none_freeze0_shotsall/fold1_repeat1/model"
    written = (folder / "weights.safetensors").stat().st_mtime_ns
    assert experiment({"dnn": {"pooling": "vote"}}, pretrain="none", folds=1) >= jobs("1", "decode score", "none")
    assert NetworkModel.load(folder).pooling == "vote"
    assert experiment({"dnn": {"pooling": "vote"}}, pretrain="none", folds=1) == set()
    assert (folder / "weights.safetensors").stat().st_mtime_ns == written


def test_filterbanks_are_made_only_for_a_dnn_and_never_left_stale(experiment):
    listed = experiment.work / "data/own/feats.scp"
    assert experiment(model="cnn", stop_stage=1) == FEATURES - {"data/own/fbank_16000/1"}
    assert experiment(model="dnn", stop_stage=1) == {"data/own/fbank_16000/1"}
    experiment(model="cnn", stop_stage=1)
    assert len(read_table(listed)) == 27
    save(experiment.data.with_name("clip00.wav"), tone(5000))
    experiment(model="cnn", stop_stage=1)
    assert not listed.exists()


def test_a_late_start_names_the_stage_to_run(experiment):
    def refused(message, settings=None, **values):
        with pytest.raises(FewsoundError, match=message):
            experiment(settings, pretrain="self", folds=2, **values)

    for stage in range(5):
        refused(f"missing.*run from --stage {stage}", stage=5, stop_stage=5)
        experiment(pretrain="self", folds=2, stage=stage, stop_stage=stage)
    refused("out of date.*--stage 3", {"dnn": {"finetune": {"rate": 0.1}}}, stage=4)
    refused("out of date.*--stage 2", {"dnn": {"pretrain": {"rate": 0.1}}}, stage=3)
    conf = experiment.work / "fbank.conf"
    conf.write_text("--num-mel-bins=20")
    refused("out of date.*--stage 1", {"dnn": {"fbank": str(conf)}}, stage=3)
    relabel(experiment.data)
    refused("out of date.*--stage 0", stage=3)


@pytest.mark.slow
def test_a_label_corrected_in_the_data_directory_is_kept(experiment):
    experiment(pretrain="self")
    relabel(experiment.work / "data" / "own" / "utt2label", "clip00.wav low", "clip00.wav mid")
    assert experiment(pretrain="self", stage=3) == jobs("1", "score") | trained("23")
    assert experiment(pretrain="self") == {"data/own"}  # its record now mentions the edit
    relabel(experiment.data, "clip01.wav,low", "clip01.wav,mid")
    with pytest.raises(FewsoundError, match="has been edited, and since then"):
        experiment(pretrain="self")
    assert read_table(experiment.work / "data" / "own" / "utt2label")["clip00.wav"] == "mid"


def test_an_edit_cannot_put_a_group_in_two_folds(experiment):
    experiment(stop_stage=0)
    relabel(experiment.work / "data" / "own" / "utt2spk", "clip01.wav clip01.wav", "clip01.wav clip00.wav")
    with pytest.raises(FewsoundError, match=r"the group clip00\.wav is on both sides"):
        experiment(stop_stage=0)


def test_a_work_directory_serves_one_recipe(experiment):
    experiment(stop_stage=0)
    with pytest.raises(FewsoundError, match="holds the results of --data"):
        experiment(recipe="demo", data="")


def test_frozen_layers_are_the_pretrained_ones(experiment):
    experiment(pretrain="pcolor50", freeze="0 1 all", folds=1)
    exp = experiment.work / "exp"
    stack = [load_file(exp / f"pretrain/dbn32_pcolor50/layer{n}/weights.safetensors") for n in (1, 2)]
    for freeze, expected in {"0": [False, False], "1": [True, False], "all": [True, True]}.items():
        layers = NetworkModel.load(
            exp / f"dnn_2x32/pcolor50_freeze{freeze}_shotsall/fold1_repeat1/model"
        ).network.layers
        pairs = zip(layers, stack, strict=False)
        assert [w.equal(rbm["weight"]) and b.equal(rbm["hidden_bias"]) for (w, b), rbm in pairs] == expected


@pytest.mark.parametrize("model", ["dnn", "se-envnet2"])
def test_a_model_folder_stands_alone(experiment, tmp_path, model, device):
    experiment(model=model, pretrain="none", folds=1, device=device)
    (run,) = experiment.work.glob(f"exp/{model}*/none_*/fold1_repeat1")
    with (run / "score" / "predictions.csv").open() as file:
        scored = next(csv.DictReader(file))
    moved = shutil.move(run / "model", tmp_path / "moved")
    shutil.rmtree(experiment.work)
    loaded = NetworkModel.load(moved)
    probabilities = posterior(loaded, tone(300))
    assert loaded.classes[probabilities.argmax()] == scored["predicted"]
    assert probabilities.max() == pytest.approx(float(scored["confidence"]), abs=0.02)
    (moved / "model.json").write_text(json.dumps({"format": 999}))
    with pytest.raises(FewsoundError, match="newer fewsound"):
        NetworkModel.load(moved)


@pytest.mark.slow
def test_methods_share_draws_and_pretraining_and_a_grid_extends(experiment):
    grid = {"model": "dnn envnet2", "pretrain": "none color5", "folds": 1}
    experiment(**grid, shots="1 2")
    added = experiment(**grid, shots="1 2", repeats=2)
    assert len(added) == 8 * 3
    assert all("_repeat2/" in job for job in added)
    draws = []
    for repeat in (1, 2):
        saved = read_table(experiment.work / f"data/own/draws/fold1_shots2_repeat{repeat}")
        draws.append({key for key, side in saved.items() if side == "train"})
        used = [set(read_table(path)) for path in experiment.work.glob(f"exp/*/*shots2/*repeat{repeat}/model/utt2role")]
        assert used == [draws[-1]] * 5  # the forest too
    assert len(draws[0]) == 6
    assert draws[0] != draws[1]
    assert len(results(experiment.work)) == 16
    experiment(**grid, shots="1", seed=1, stop_stage=0)
    assert [path.name for path in experiment.work.glob("data/own/draws/fold*")] == ["fold1_shots1_repeat1"]


def test_an_interrupted_grid_is_reported_as_incomplete(experiment):
    experiment(pretrain="none", folds="1 2", shots=1)
    experiment(pretrain="none", shots=1, stage=4, stop_stage=5)
    assert r"\* \[2/3\]" in (experiment.work / "exp" / "RESULTS.md").read_text()
    assert "* [2/3]" in (experiment.work / "exp" / "report" / "table1.csv").read_text()


@pytest.mark.slow
def test_large_weights_are_kept_only_for_the_first_run(experiment):
    def run(**values):
        return experiment({"keep_megabytes": 0}, pretrain="none", **values)

    run()
    assert list(weights(experiment.work)) == [
        "exp/dnn_2x32/none_freeze0_shotsall/fold1_repeat1/model/weights.safetensors"
    ]
    assert len(results(experiment.work)) == 3
    assert run() == set()
    assert run(keep_models=True) == jobs("23", "model", "none")


def test_a_moved_work_directory_is_reused_and_damage_is_redone(experiment, tmp_path):
    experiment(pretrain="self", folds=1)
    experiment.work = experiment.work.rename(tmp_path / "moved")
    assert experiment(pretrain="self", folds=1) == set()
    assert "/moved/" in (experiment.work / "data" / "own" / "feats.scp").read_text()
    (experiment.work / "data/own/fbank_16000/1/feats.ark").write_bytes(b"cut short")
    assert experiment(pretrain="self", folds=1) == {"data/own/fbank_16000/1"}


@pytest.mark.parametrize(("model", "source", "saves"), [("dnn", "self", 11), ("envnet2", "color5", 4)])
@pytest.mark.slow
def test_training_resumes_from_any_checkpoint_to_the_same_weights(
    experiment, monkeypatch, caplog, model, source, saves
):
    for clip in experiment.data.parent.glob("*.wav"):  # long enough for several shuffle buffers
        save(clip, tone(int(clip.stem[4:]) * 100 + 200, 8, seed=int(clip.stem[4:])))
    small = {"buffer_frames": 10_000, "stride": 10}
    arguments = {"settings": {"dnn": {"pretrain": small, "finetune": small}}, "model": model, "pretrain": source}
    experiment(**arguments, folds=1)
    unbroken = weights(experiment.work)
    shutil.rmtree(experiment.work / "exp")

    real_save, seen = checkpoint.Checkpoint.save, set()

    def save_and_stop(self, tensors, state):
        self.due = 0
        real_save(self, tensors, state)
        if (moment := (self.path, json.dumps(state))) not in seen:
            seen.add(moment)
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
    for _ in range(50):
        try:
            experiment(**arguments, folds=1)
            break
        except KeyboardInterrupt:
            continue
    assert caplog.text.count("resuming") == len(seen) >= saves
    assert weights(experiment.work) == unbroken
    assert not list(experiment.work.rglob("*.checkpoint"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "envnet2", "pretrain": "wsj"}, "Valid pairings:\n  envnet2: none color5 pcolor50"),
        ({"model": "se-envnet2", "pretrain": "self"}, "cannot use --pretrain self"),
        ({"model": "envnet"}, "Did you mean 'envnet2'"),
        ({"model": "envnet2", "layers": 3}, "size the dnn"),
        ({"pretrain": "libri_speech"}, "Did you mean 'librispeech'"),
        ({"pretrain": "rm"}, "LDC93S3A.*--speech DIR or RM_ROOT.*--pretrain librispeech"),
        ({"model": "cnn", "pretrain": "pcolor50"}, "Valid pairings:\n  cnn: none procedural"),
        ({"model": "cnn", "encoder": "/nowhere"}, "no encoder or folder /nowhere"),
        ({"model": "cnn", "settings": {"cnn": {"pretrain": {"steps": 5}}}}, "add --encoder retrain"),
        ({"encoder": "retrain"}, "belongs to the cnn"),
        ({"settings": {"dnn": {"layers": True}}}, "'layers' cannot be true or false"),
        ({"settings": {"slurm": {"training": {"gpu": 1}}}}, "Did you mean 'gpus'"),
        ({"settings": {"dnn": {"units": 10**6}}}, "dnn.units.*16384"),
        ({"model": "cnn", "encoder": "retrain", "nproc": 3}, "3 processes cannot share"),
        ({"snr": "10"}, "--snr needs --noise"),
        ({"noise": "/nowhere"}, "--noise: /nowhere is not a folder"),
        ({"noise": "/nowhere", "snr": "10 loud"}, "--snr: .*number"),
        ({"noise": "/nowhere", "snr": "nan"}, "--snr"),
        ({"freeze": 3}, "only 2 hidden layers"),
        ({"shots": "1 0"}, "--shots: '0' should be 'all' or a whole number from 1"),
        ({"shots": ""}, "--shots"),
        ({"units": "many"}, "--units"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"stage": 3, "stop_stage": 2}, "comes after"),
        ({"settings": {"dnn": {"finetune": {"rat": 1}}}}, "dnn.finetune: unknown setting 'rat'. Did you mean 'rate'"),
        ({"settings": {"dnn": {"pretrain": {"momentum": 1.5}}}}, "dnn.pretrain.momentum.*less than 1, not 1.5"),
    ],
)
def test_bad_requests_are_refused_before_any_work(experiment, values, message, monkeypatch):
    monkeypatch.delenv("RM_ROOT", raising=False)
    with pytest.raises(FewsoundError, match=message):
        experiment(**values)
    assert not experiment.work.exists()


@pytest.mark.slow
def test_a_dry_run_lists_the_jobs_that_then_run(experiment, capsys):
    def listed(state):
        assert experiment(pretrain="self", dry_run=True) == set()
        lines = [line for line in capsys.readouterr().out.splitlines() if "forest_mfcc" not in line]
        return {line.split()[-1] for line in lines if line.startswith("stage") and state in line and "exp/" in line}

    planned = listed("to do")
    assert not experiment.work.exists()
    assert planned == experiment(pretrain="self") - FEATURES
    capsys.readouterr()
    assert listed("done") == planned
