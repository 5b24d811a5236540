"""The shell scripts, run as a user runs them."""

import os
import shlex
import subprocess
import sys

import pytest
from helpers import ROOT, kaldi_launcher, results, run_sh, tone_corpus, weights, write_config

from fewsound.engine.run_lock import locked
from fewsound.recipe.options import Options


@pytest.mark.slow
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

    def imported(printed):
        return {line.split()[-1] for line in printed.splitlines() if line.startswith("import time")}

    assert imported(profiled) & {"numpy", "torch", "matplotlib"} == {"numpy"}
    assert "scipy" not in imported(profiled.split("== Stage 4")[0])  # an interval over few groups needs it
    assert run_sh(*arguments, "--stage", 3, "--stop-stage", 3, cwd=tmp_path).count("== Stage") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stages", "1"], "unknown option --stages. Did you mean --stage?"),
        (["--skipbad"], "Did you mean --skip-bad"),
        (["--device", "gpu"], "should be auto, cpu, cuda"),
        (["--cmd", "slurn"], "built-in launchers are local and slurm"),
        (["--nproc", "2"], "use --nj"),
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


@pytest.mark.slow
def test_a_kaldi_launcher_gives_the_local_results(tmp_path):
    kaldi_launcher(tmp_path)
    common = ["--data", tone_corpus(tmp_path / "clips"), "--config", write_config(tmp_path / "tiny.yaml")]
    common += ["--pretrain", "none", "--nj", 2, "--stop-stage", 3, "--device", "cpu"]
    run_sh(*common, "--work", tmp_path / "local")
    run_sh(*common, "--work", tmp_path / "a $work", "--cmd", "./launch.pl --mem 2G", cwd=tmp_path)
    assert len(weights(tmp_path / "local")) == 3
    assert weights(tmp_path / "a $work") == weights(tmp_path / "local")
    assert (tmp_path / "a $work" / "exp" / "log" / "stage3.2.log").exists()


def test_a_cluster_launcher_gets_its_options_and_no_name_that_a_shell_would_run(tmp_path):
    (launcher := tmp_path / "queue.pl").write_text('#!/bin/sh\nmkdir -p log; echo "no queue for $*" >log/stage1.1.log')
    launcher.chmod(0o755)
    common = ["--data", tone_corpus(tmp_path / "clips"), "--cmd", f"{launcher} --mem 2G"]
    assert "| no queue for --mem 2G JOB=1:1 log/" in run_sh(*common, "--work", tmp_path / "work", ok=False)
    assert "to a shell unquoted" in run_sh(*common, "--work", tmp_path / "$(true)", ok=False)


def step(name, *arguments):
    command = [sys.executable, ROOT / "steps" / f"{name}.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_steps_have_the_options_and_defaults_of_run_sh():
    script = (ROOT / "run.sh").read_text()
    defaults = dict(word.split("=") for word in shlex.split(script.split("from conf/.\n")[1].split("options=(")[0]))
    assert defaults.keys() == Options.model_fields.keys() - {"root"}
    assert Options.parse(defaults | {"root": ROOT, "cmd": "local"}, "run.sh") == Options.parse({"root": ROOT}, "steps")
    assert all(f"--{name.replace('_', '-')}" in script for name in defaults.keys() - {"recipe"})


def test_a_step_runs_alone_with_its_own_help_and_lock(tmp_path):
    assert "Stage 1: compute the features" in step("make_features", "--help").stdout
    assert "Did you mean '--shots'" in step("score", "--shot", 1).stderr
    arguments = ["--data", tone_corpus(tmp_path / "clips"), "--work", tmp_path / "work", "--skip-bad"]
    assert "run from --stage 0" in step("make_features", *arguments).stderr
    assert "found 27 clips" in step("prepare_data", *arguments).stdout
    with locked(tmp_path / "work/exp"):
        assert "another run is using" in step("make_features", *arguments).stderr


@pytest.mark.slow
def test_the_steps_one_by_one_give_the_results_of_run_sh(tmp_path):
    common = ["--data", tone_corpus(tmp_path / "clips"), "--config", write_config(tmp_path / "tiny.yaml")]
    common += ["--pretrain", "self", "--folds", 1, "--device", "cpu", "--nj", 1]
    run_sh(*common, "--work", tmp_path / "whole", "--stop-stage", 4)
    for name in ("prepare_data", "make_features", "pretrain", "finetune", "score", "report"):
        done = step(name, *common, "--work", tmp_path / "steps")
        assert done.returncode == 0, done.stderr
    assert weights(tmp_path / "steps") == weights(tmp_path / "whole")
    assert results(tmp_path / "steps") == results(tmp_path / "whole")


def test_help_imports_no_large_library():
    code = "import sys, fewsound.cli; sys.exit(bool({'numpy', 'torch', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
