"""--cmd slurm, on a real one-node Slurm."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import unavailable
from helpers import (
    ROOT,
    checkpoints,
    knocking,
    results,
    run_sh,
    started,
    tone_corpus,
    wait_until,
    weights,
    write_config,
)

pytestmark = pytest.mark.slow

ONE_CORE = {"slurm": {"training": {"cpus": 1, "memory_gb": 1.5, "gpus": 1}, "sbatch": {"comment": "mine"}}}
ENDLESS = {"dnn": {"finetune": {"min_steps": 500, "hold_epochs": 9999, "max_epochs": 9999}}}


@pytest.fixture(scope="module", autouse=True)
def slurm():
    if not all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("munged", "slurmctld", "slurmd")
    ):
        unavailable("slurm")
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [str(server.getsockname()[1]) for server in (one, other)]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        command, log = [ROOT / "tests/slurm_node.sh", folder, *ports], Path(folder) / "log"
        with log.open("w") as file, subprocess.Popen(command, stdin=-1, stdout=-1, stderr=file) as node:
            assert node.stdout.readline() == b"ready\n", log.read_text()
            yield


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def running():
    return ask("squeue", "--noheader", "--array", "--format=%i").split()


@pytest.fixture
def common(tmp_path):
    def arguments(*settings):
        config = write_config(tmp_path / "my.yaml", ONE_CORE, *settings)
        return ["--data", tmp_path / "clips/labels.csv", "--config", config, "--nj", 2]

    tone_corpus(tmp_path / "clips")
    return arguments


def test_arrays_ask_for_what_conf_says_and_give_the_local_results(common, tmp_path):
    arguments, work = [*common(), "--pretrain", "self", "--layers", 1, "--stop-stage", 4], tmp_path / "it's a $work"
    run_sh(*arguments, "--work", tmp_path / "local", "--device", "cpu")
    (tmp_path / "statistics.py").write_text("raise SystemExit('a file of the user was imported')")
    printed = run_sh(*arguments, "--work", work, "--cmd", "slurm --time=7", cwd=tmp_path)
    assert len(results(work)) == 3
    assert results(work) == results(tmp_path / "local")
    assert weights(work) == weights(tmp_path / "local")
    features, _, pretraining, *_ = (ask("scontrol", "show", "job", n) for n in re.findall(r"job (\d+):", printed))
    assert "MinMemoryNode=2G" in features and "TimeLimit=00:07:00" in features and "gpu" not in features
    assert re.findall(r"ArrayTaskId=(\d)", pretraining) in (["0", "1"], ["1", "0"])
    assert re.search(r"(?s)MinMemoryNode=1.50G.*Comment=mine.*gpu:1", pretraining)
    assert "Slurm job" not in run_sh(*arguments, "--work", work, "--cmd", "slurm")


def test_a_failed_job_shows_its_log_and_a_refused_one_the_reason(common, tmp_path):
    rest = ["--pretrain", "none", "--folds", 1, "--work", tmp_path / "work"]
    run_sh(*common(), *rest, "--stop-stage", 1)
    rest += ["--stage", 3, "--cmd", "slurm"]
    printed = run_sh(*common({"dnn": {"finetune": {"rate": 1e6}}}), *rest, ok=False)
    assert re.search(r"(?s)fold1_repeat1/model: training diverged.*\| epoch 3: rate", printed)
    assert re.search("never start|refused", run_sh(*common({"slurm": {"training": {"cpus": 9}}}), *rest, ok=False))
    assert "for a pattern" in run_sh(*common(), *rest, "--work", tmp_path / "%j", ok=False)
    assert "invalid partition" in run_sh(*common({"slurm": {"sbatch": {"partition": "no"}}}), *rest, ok=False)


def test_a_rerun_does_only_the_cancelled_job(common, tmp_path):
    slow = {"dnn": {"finetune": {"min_steps": 2500, "hold_epochs": 20, "max_epochs": 10}}}
    arguments = [*common(slow), "--pretrain", "none", "--folds", "1 2", "--work", (work := tmp_path / "work")]
    run_sh(*arguments, "--stop-stage", 1)
    arguments += ["--stage", 3, "--stop-stage", 3, "--cmd", "slurm"]
    with started(*arguments) as run:
        wait_until(lambda: len(checkpoints(work)) == 2)
        ask("scancel", running()[0])
        printed = run.communicate()[0]
    assert run.returncode == 1
    assert re.search(r"(?s)\(1\):\n.*was cancelled or killed.*\| .*CANCELLED", printed)
    (finished,) = work.glob("exp/dnn*/*/*/model/record.json")
    stamp = finished.stat().st_mtime_ns
    assert "3 of 4 jobs to run" in run_sh(*arguments)  # with the two forests, which were yet to start
    assert finished.stat().st_mtime_ns == stamp
    assert sum("resuming" in log.read_text() for log in work.glob("exp/log/dnn*/*/*/model.log")) == 1


def test_a_scan_gives_the_local_detections_and_names_a_bad_file(command, tmp_path, monkeypatch):
    def written(folder):
        return {path.name: path.read_text() for path in Path(folder).glob("*.txt")}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fewsound.cli.detect.interrupt_on_termination", lambda: None)
    Path("first.txt").write_text(knocking(Path("first.wav"), 0))
    command("train", "first.wav", "--out", "model")
    for seed, name in enumerate("ac", 1):
        knocking(Path(f"night/{name}.wav"), seed)
    command("detect", "model", "night", "--out", "local")
    Path("night/b.wav").write_text("not audio")
    scan = ["detect", "model", "night", "--out", "it's found", "--cmd", "slurm --time=7", "--nj", 2]
    printed = command(*scan, fails=True)
    assert re.search(r"(?s)Slurm job \d+: 2 tasks.*Scanned 2 recordings.*night/b.wav", printed)
    assert written("it's found") == written("local") and all(written("local").values())
    Path("night/b.wav").unlink()
    assert "Slurm job" not in command(*scan)
    wait_until(lambda: not running())  # slurmd cannot be stopped while a task is ending


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_task_outlives_an_interrupt_or_the_next_run(common, tmp_path, number):
    arguments = [*common(ENDLESS), "--pretrain", "none", "--folds", 1, "--work", (work := tmp_path / "work")]
    run_sh(*arguments, "--stop-stage", 1)
    with started(*arguments, "--stage", 3, "--cmd", "slurm") as run:
        wait_until(lambda: checkpoints(work))
        os.killpg(run.pid, number)
    if number == signal.SIGKILL:
        assert running()
        run_sh(*arguments, "--stop-stage", 0)
    wait_until(lambda: not running())
