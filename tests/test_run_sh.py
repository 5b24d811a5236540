"""The shell scripts, run as a user runs them."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT, kaldi_launcher, results, run_sh, tone_corpus, weights, write_config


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


def test_help_imports_no_large_library():
    code = "import sys, fewsound.cli; sys.exit(bool({'numpy', 'torch', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
