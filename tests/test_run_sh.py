"""The shell scripts, run as a user runs them."""

import os
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from helpers import ROOT, results, run_sh, tone_corpus, weights, write_config

# Keeps to the contract of Kaldi's launchers: options, JOB=1:N, a log, then a command for a shell.
LAUNCHER = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do shift 2; done
for ((job = 1; job <= ${1#JOB=1:}; job++)); do
  command="${*:3}"
  bash -c "${command//JOB/$job}" >"${2//JOB/$job}" 2>&1 &
done
wait
"""


def test_the_demo_runs_from_any_directory_and_a_rerun_does_nothing(tmp_path):
    config = write_config(tmp_path / "tiny.yaml", {"demo": {"clips_per_class": 4}, "models": ["cnn", "dnn"]})
    arguments = ["--work=it's a $HOME", "--config", config.name]
    printed = run_sh(*arguments, cwd=tmp_path)
    work = tmp_path / "it's a $HOME"
    assert "no evidence of accuracy" in printed.split("Stage 5")[1]
    assert "likely to take" in printed
    assert printed.count("%CER") == len(results(work)) == 4
    assert printed.splitlines()[-1].startswith("Report: it's a $HOME/exp/report.html")

    def stamps():
        return {path: path.stat().st_mtime_ns for path in work.rglob("*.*") if path.name != ".lock"}

    before = stamps()
    profiled = run_sh(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert stamps() == before
    imported = {line.split()[-1] for line in profiled.splitlines() if line.startswith("import time")}
    assert "numpy" in imported
    assert not imported & {"torch", "scipy", "matplotlib"}
    assert run_sh(*arguments, "--stage", 3, "--stop-stage", 3, cwd=tmp_path).count("== Stage") == 1
    with FileLock(work / "exp" / ".lock"):
        assert "another run is using" in run_sh(*arguments, cwd=tmp_path, ok=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stages", "1"], "unknown option --stages"),
        (["--stage"], "needs a value"),
        (["--stage", "x[$(false)]"], "take a number"),
        (["--stage", "6"], "--stage: .*5"),
        (["--pretrain", "none", "self"], "a list needs quotes"),
        (["--corpus", "."], "use --data"),
    ],
)
def test_bad_options(arguments, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        run_sh("--work", tmp_path, *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("script", ["run.sh", *map(str, sorted(ROOT.glob("egs/*/run.sh")))])
def test_help(script):
    assert "--stop-stage" in run_sh("--help", script=script)


def test_a_missing_licensed_corpus_is_reported_before_anything_is_downloaded(tmp_path):
    environment = os.environ | {"FEWSOUND_DOWNLOADS": str(tmp_path), "WSJ_ROOT": ""}
    printed = run_sh(
        "--pretrain", "wsj", "--work", tmp_path, "--dry-run", script="egs/rwcp/run.sh", ok=False, env=environment
    )
    assert all(words in printed for words in ("LDC93S6B", "--speech", "WSJ_ROOT", "--pretrain librispeech"))
    assert not list(tmp_path.iterdir())


def test_a_kaldi_launcher_gives_the_local_results(tmp_path):
    launcher = tmp_path / "launch.pl"
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    common = ["--data", tone_corpus(tmp_path / "clips"), "--config", write_config(tmp_path / "tiny.yaml")]
    common += ["--pretrain", "none", "--nj", 2, "--stop-stage", 3, "--device", "cpu"]
    run_sh(*common, "--work", tmp_path / "local")
    run_sh(*common, "--work", tmp_path / "a $work", "--cmd", "./launch.pl --mem 2G", cwd=tmp_path)
    assert len(weights(tmp_path / "local")) == 3
    assert weights(tmp_path / "a $work") == weights(tmp_path / "local")
    assert (tmp_path / "a $work" / "exp" / "log" / "stage3.2.log").exists()


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    slow = {"dnn": {"units": 128, "finetune": {"min_steps": 1500, "hold_epochs": 20, "max_epochs": 12}}}
    common = ["--data", tone_corpus(tmp_path / "clips"), "--config", write_config(tmp_path / "slow.yaml", slow)]
    common += ["--pretrain", "none", "--folds", "1 2", "--nj", "2", "--stop-stage", "3", "--device", "cpu"]
    run_sh(*common, "--work", tmp_path / "whole")
    work = tmp_path / "killed"
    with subprocess.Popen([ROOT / "run.sh", *common, "--work", work], stdout=subprocess.PIPE) as process:
        while process.poll() is None and not list(work.glob("exp/*/*/*/.model.partial/[!.]*.checkpoint")):
            time.sleep(0.02)
        process.kill()
        process.communicate()  # returns once the step and its workers, which share the pipe, have ended too
    assert "resuming from the checkpoint" in run_sh(*common, "--work", work)
    assert weights(work) == weights(tmp_path / "whole")


def test_help_imports_no_large_library():
    code = "import sys, fewsound.cli; sys.exit(bool({'numpy', 'torch', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
