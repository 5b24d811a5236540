"""Kills, interrupts, full disks, damaged files, concurrent runs, bad clips and divergence."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
from functools import partial

import kills
import numpy as np
import pytest
import torch
from helpers import (
    KNOCKS,
    checkpoints,
    knock,
    knock_corpus,
    processes_in,
    results,
    run_sh,
    save,
    started,
    wait_until,
    weights,
    write_config,
)

from fewsound import FewsoundError, SoundClassifier
from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.weights import save_weights
from fewsound.cli import main


@pytest.mark.slow
def test_the_demo_ends_the_same_wherever_it_is_killed(tmp_path):
    longer = {"finetune": {"min_steps": 900, "hold_epochs": 20, "max_epochs": 6}}
    config = write_config(
        tmp_path / "my.yaml", {"demo": {"clips_per_class": 4}, "dnn": {"sources": ["self"], **longer}}
    )
    outcomes = list(kills.trials(tmp_path, 2, ["--config", config, "--stop-stage", 4, "--device", "cpu"]))
    assert [(outcome.same, outcome.strays) for outcome in outcomes] == [(True, [])] * 2


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)]
)
@pytest.mark.slow
def test_a_stopped_run_leaves_no_process_and_earlier_results_intact(experiment, tmp_path, send, number):
    experiment(pretrain="none")
    work, before = experiment.work, (results(experiment.work), weights(experiment.work))
    config = write_config(tmp_path / "my.yaml", {"dnn": {"finetune": {"hold_epochs": 10**6, "max_epochs": 10**6}}})
    arguments = ["--data", experiment.data, "--work", work, "--config", config, "--pretrain", "none", "--stage", 3]
    with started(*arguments, "--nj", 2, "--device", "cpu") as run:
        wait_until(lambda: checkpoints(work))
        if number == signal.SIGINT:
            assert "another run is using" in run_sh(*arguments, ok=False)
        send(run.pid, number)
        printed = run.communicate()[0]  # returns once all processes that hold the pipe have ended
    assert run.returncode and printed.count("interrupted") == 1 and "Traceback" not in printed
    assert not processes_in(work)
    assert (results(work), weights(work)) == before
    assert experiment(pretrain="none") == set()


def small_files(size):
    """Writes past `size` fail, as on a full disk."""
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.slow
def test_a_failing_disk_is_named_and_costs_no_earlier_result(experiment, tmp_path):
    experiment(pretrain="none", folds=1)
    before = results(experiment.work)
    arguments = ["--data", experiment.data, "--work", experiment.work, "--config", tmp_path / "tiny.yaml"]
    printed = run_sh(*arguments, "--pretrain", "none", "--stage", 3, ok=False, preexec_fn=small_files(30_000))
    assert re.search(r"fold2_repeat1/model: .*File too large", printed)
    assert results(experiment.work) == before
    assert not any("fold1" in job for job in experiment(pretrain="none"))
    assert len(results(experiment.work)) == 3


@pytest.mark.slow
def test_a_model_survives_a_replacement_that_cannot_be_written(command, tmp_path):
    command(*(train := ["train", knock_corpus(tmp_path / "clips"), "--out", tmp_path / "model"]))
    before = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    done = subprocess.run(["fewsound", *train], capture_output=True, text=True, preexec_fn=small_files(30_000))
    assert re.fullmatch("error: .*File too large.*\n", done.stderr)
    assert {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()} == before


def overwrite_some_bytes(path):
    content = bytearray(path.read_bytes())
    content[-40:-8] = bytes(32) if any(content[-40:-8]) else b"\x01" * 32
    path.write_bytes(content)


def test_damage_that_keeps_a_files_size_is_redone_and_a_copy_is_not(experiment, tmp_path):
    experiment(pretrain="self", folds=1)
    before = weights(experiment.work)
    experiment.work = shutil.copytree(experiment.work, tmp_path / "copy", copy_function=shutil.copyfile)
    assert experiment(pretrain="self", folds=1) == set()
    damaged = {"data/own/fbank_16000/1": "feats.ark", "exp/pretrain/dbn32_self/fold1/layer1": "weights.safetensors"}
    for folder, name in damaged.items():
        overwrite_some_bytes(experiment.work / folder / name)
    with pytest.raises(FewsoundError, match="run from --stage 1"):
        experiment(pretrain="self", folds=1, stage=3)
    assert experiment(pretrain="self", folds=1) == set(damaged)
    assert weights(experiment.work) == before
    (experiment.work / "data/own/fbank_16000/1/record.json").write_text('{"format": 1, "files": {}}')
    assert experiment(pretrain="self", folds=1) == {"data/own/fbank_16000/1"}


@pytest.mark.parametrize("damage", [overwrite_some_bytes, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_damaged_checkpoint_is_ignored(tmp_path, damage, caplog):
    checkpoint = Checkpoint(tmp_path / "saved")
    checkpoint.due = 0
    checkpoint.save({"a": torch.full([99], 2.0)}, {"history": [1]})
    damage(tmp_path / "saved")
    tensor, state = torch.ones(99), {"history": []}
    checkpoint.restore({"a": tensor}, state)
    assert (set(tensor.tolist()), state) == ({1}, {"history": []})
    assert "damaged" in caplog.text


@pytest.mark.slow
def test_a_model_with_one_changed_weight_is_refused(command, tmp_path):
    command("train", knock_corpus(tmp_path / "clips"), "--out", tmp_path / "model")
    overwrite_some_bytes(tmp_path / "model/weights.safetensors")
    assert "weights.safetensors is damaged" in command("classify", tmp_path / "model", tmp_path / "clips", fails=True)


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"envnet2": {"finetune": {"rate": 1e30}}}, {"model": "envnet2", "pretrain": "none"}),
        ({"dnn": {"finetune": {"rate": 1e6}}}, {"pretrain": "none"}),
        ({"dnn": {"pretrain": {"gaussian_rate": 1e38}}}, {"pretrain": "self"}),
        (
            {"cnn": {"finetune": {"steps": 3, "batch": 4, "scratch_rate": 1e30}}},
            {"model": "cnn", "pretrain": "none", "freeze": 0},
        ),
    ],
)
def test_divergence_stops_with_its_cause_and_saves_nothing(experiment, settings, values):
    with pytest.raises(FewsoundError, match=r"(?s)diverged.*log: "):
        experiment(settings, folds=1, **values)
    assert not weights(experiment.work)


def test_weights_that_are_not_finite_are_never_written(tmp_path):
    with pytest.raises(FewsoundError, match="diverged"):
        save_weights(tmp_path, {"a": torch.tensor([1, torch.inf])})
    assert not list(tmp_path.iterdir())


BAD = {"empty.wav": "is empty", "cut.wav": "is truncated", "cut.flac": "is truncated", "nan.wav": "NaN"}


@pytest.fixture
def with_bad_clips(tmp_path):
    """Good clips, and bad ones of which some show only when they are decoded."""
    folder = knock_corpus(tmp_path / "knocks")
    (folder / "low/empty.wav").touch()
    for path in (save(folder / "mid" / name, knock(700, seconds=2)) for name in ("cut.wav", "cut.flac")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    save(folder / "lost/nan.wav", np.full(999, np.nan), subtype="FLOAT")
    return folder


def lists_each_bad_clip(text):
    return all(len(re.findall(f"{name}: .*{cause}", text)) == 1 for name, cause in BAD.items())


def test_a_recipe_lists_all_bad_clips_at_once_or_reports_them_as_skipped(experiment, with_bad_clips):
    with pytest.raises(FewsoundError, match=r"--skip-bad \(4\)") as caught:
        experiment(data=with_bad_clips)
    assert lists_each_bad_clip(str(caught.value))
    experiment(data=with_bad_clips, pretrain="none", skip_bad=True, stop_stage=5)
    report = (experiment.work / "exp/RESULTS.md").read_text()
    assert lists_each_bad_clip(report) and "no clip is left of these classes: lost" in report
    assert sum(int(row["clips"]) for row in results(experiment.work)) == 12


def test_a_pipe_that_failed_once_is_tried_again(experiment, tmp_path):
    (folder := tmp_path / "kaldi").mkdir()
    files = sorted(experiment.data.parent.glob("*.wav"))
    flaky = (
        f"cd {folder}; test -e once || {{ touch once; cat {files[0]}; exit; }}; mkdir twice && exit 1; cat {files[0]}"
    )
    lines = [f"{files[0].stem} sh {folder}/script |", *(f"{path.stem} {path}" for path in files[1:])]
    (folder / "wav.scp").write_text("\n".join(lines))
    (folder / "utt2label").write_text("".join(f"{path.stem} {path.stem[4]}\n" for path in files))
    (folder / "script").write_text(flaky)
    with pytest.raises(FewsoundError, match="the command failed"):
        experiment(data=folder, stop_stage=0)
    assert experiment(data=folder, stop_stage=0) == {"data/own"}


@pytest.mark.parametrize("missing", [float("nan"), None, ""])
def test_a_missing_label_is_no_class(missing):
    with pytest.raises(FewsoundError, match="none missing"):
        SoundClassifier().fit([(knock(300), 16000)] * 3, ["a", "b", missing])


@pytest.mark.slow
def test_the_commands_list_all_bad_clips_at_once(command, with_bad_clips, tmp_path):
    train = ["train", with_bad_clips, "--out", tmp_path / "model"]
    assert lists_each_bad_clip(command(*train, fails=True)) and not (tmp_path / "model").exists()
    assert lists_each_bad_clip(command("evaluate", with_bad_clips, fails=True))
    assert lists_each_bad_clip(command("check", with_bad_clips, fails=True))
    assert lists_each_bad_clip(command("evaluate", with_bad_clips, "--skip-bad"))
    assert lists_each_bad_clip(command(*train, "--skip-bad"))
    assert lists_each_bad_clip("\n".join(json.loads((tmp_path / "model/training.json").read_text())["skipped"]))
    printed = command("classify", tmp_path / "model", with_bad_clips, fails=True)
    assert lists_each_bad_clip(printed) and printed.count("\t") == 2 * 12


def test_python_lists_all_bad_clips_at_once(with_bad_clips):
    paths = sorted(with_bad_clips.glob("*/*"))
    labels = [path.parent.name for path in paths]
    with pytest.raises(FewsoundError, match="skip_bad=True") as caught:
        SoundClassifier().fit(paths, labels)
    with pytest.warns(UserWarning) as warned:
        model = SoundClassifier(skip_bad=True).fit(paths, labels)
    assert lists_each_bad_clip(str(caught.value)) and lists_each_bad_clip(str(warned[0].message))
    assert {paths[place].name for place in model.skipped_} == set(BAD)
    assert list(model.classes_) == sorted(KNOCKS)


def test_a_misspelt_option_gets_the_nearest(capsys):
    with pytest.raises(SystemExit):
        main(["train", "clips", "--out", "model", "--skip_bad"])
    assert "Did you mean '--skip-bad'" in capsys.readouterr().err
