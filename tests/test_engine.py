"""The engine, on jobs that have nothing to do with a recipe."""

import json
import os

import pytest
from helpers import ROOT, kaldi_launcher
from toy_jobs import Squares

from fewsound import FewsoundError
from fewsound.engine.launch import run_jobs
from fewsound.engine.launchers.slurm import _sbatch_options
from fewsound.engine.options import LaunchOptions
from fewsound.engine.run_lock import locked

ONE_WORKER = LaunchOptions(nj=1)


def squares(source):
    return [int((job.folder / "square.txt").read_text()) for job in source.jobs()]


def test_a_failure_spares_the_other_jobs_and_a_rerun_does_only_what_changed(tmp_path, capsys):
    with pytest.raises(FewsoundError, match=r"(?s)job1: it is negative.*log/job1\.log"):
        run_jobs(Squares(tmp_path, [2, -3, 4]), ONE_WORKER)
    run_jobs(source := Squares(tmp_path, [2, 3, 4]), ONE_WORKER)
    assert "1 of 3 jobs to run" in capsys.readouterr().out
    assert squares(source) == [4, 9, 16]


def test_another_process_rebuilds_the_jobs_and_progress_can_leave_stdout_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
    options = LaunchOptions((str(kaldi_launcher(tmp_path)),), nj=1, progress_to_stderr=True)
    run_jobs(source := Squares(tmp_path / "a $work", [2, 3]), options)
    assert squares(source) == [4, 9]
    printed = capfd.readouterr()
    assert printed.out == "" and "[2/2] job1" in printed.err


@pytest.mark.parametrize("key", ["checksums", "seals"])  # 0.3.0 wrote the second
def test_asking_for_a_state_finds_damage_and_changes_no_file_time(tmp_path, key):
    run_jobs(source := Squares(tmp_path, [4]), ONE_WORKER)
    (job,) = source.jobs()
    output, record = job.folder / "square.txt", job.record
    record[key] = record.pop("checksums")
    (job.folder / "record.json").write_text(json.dumps(record))
    os.utime(output, ns=(1000, 1000))
    assert (job.state(), output.stat().st_mtime_ns) == ("done", 1000)
    output.write_text("61")
    assert job.state() == "missing"


def test_a_second_run_is_refused_until_the_first_has_ended(tmp_path, monkeypatch):
    monkeypatch.setattr("fewsound.engine.run_lock.GRACE_SECONDS", -1)
    with locked(tmp_path), pytest.raises(FewsoundError, match="another run is using"), locked(tmp_path):
        pass
    with locked(tmp_path):
        pass


def test_sbatch_options_in_cmd():
    words = ["--mem=2G", "--exclusive", "--partition", "long"]
    assert _sbatch_options(words) == {"mem": "2G", "exclusive": True, "partition": "long"}
    for bad in (["-p", "long"], ["--mem=2G", "long"], ["--comment=two\nlines"], ["--comment", "two\nlines"]):
        with pytest.raises(FewsoundError, match="long options"):
            _sbatch_options(bad)
