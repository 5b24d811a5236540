"""Pre-training under torchrun, in two CPU processes."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from helpers import (
    ROOT,
    TINY_CNN,
    checkpoints,
    processes_in,
    results,
    run_sh,
    started,
    tone_corpus,
    wait_until,
    weights,
    write_config,
)

from fewsound.encoders.procedural.network import ConvNetwork

pytestmark = pytest.mark.slow

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1", "--local-addr=127.0.0.1"]


def torchrun(*words):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run([*TORCHRUN, *words], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_two_processes_take_the_steps_of_one_process_with_the_whole_batch(tmp_path):
    import distributed_steps

    torchrun(ROOT / "tests/distributed_steps.py", tmp_path)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, distributed_steps.gradients(), rtol=1e-3, atol=1e-5)
    assert all(gradient.any() for gradient in first.values())


def test_the_encoder_script_runs_under_torchrun(tmp_path):
    config = write_config(tmp_path / "my.yaml", {"cnn": TINY_CNN})
    printed = torchrun(ROOT / "utils/train_encoder.py", tmp_path / "out", "--config", config, "--device", "cpu")
    assert printed.count("step 4/4") == 1
    assert not ConvNetwork.load(tmp_path / "out").untrained
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my.yaml", "out"]


@pytest.fixture
def arguments(tmp_path):
    def given(**pretrain):
        settings = {"synthesis": {"clips_per_class": 4}, "envnet2": {"pretrain": pretrain}}
        words = ["--data", tmp_path / "clips/labels.csv", "--config", write_config(tmp_path / "my.yaml", settings)]
        return [*words, "--model", "envnet2", "--pretrain", "color5", "--folds", 1, "--nproc", 2, "--device", "cpu"]

    tone_corpus(tmp_path / "clips")
    return given


def test_killed_processes_end_and_resume_to_the_same_weights(arguments, tmp_path):
    words, whole, work = [*arguments(epochs=250), "--stop-stage", 4], tmp_path / "whole", tmp_path / "killed"
    run_sh(*words, "--work", whole)
    with started(*words, "--work", work) as run:
        wait_until(lambda: checkpoints(work))
        assert sum("fewsound.engine.torchrun" in command for command in processes_in(work)) == 3
        os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(work))
    assert run_sh(*words, "--work", work).count("resuming from the checkpoint") == 1
    assert (weights(work), results(work)) == (weights(whole), results(whole))


def test_a_failure_under_torchrun_is_named(arguments, tmp_path):
    assert "color5: training diverged" in run_sh(*arguments(rate=1e30), "--work", tmp_path / "work", ok=False)
