import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import torch
from archive_server import Handler, Server
from helpers import ROOT, run_stages, tone_corpus, write_config
from hypothesis import settings

from fewsound.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def unavailable(what):
    """CI names what it provides in FEWSOUND_REQUIRE, so that those tests cannot be skipped unnoticed."""
    if what in os.environ.get("FEWSOUND_REQUIRE", "").split():
        pytest.fail(f"{what} is required but was not found")
    pytest.skip(f"no {what}: see docs/development.md")


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("FEWSOUND_CORPORA", ROOT.parent / "shared" / "corpora"))
    return folder if folder.is_dir() else unavailable("corpora")


@pytest.fixture(scope="session")
def kaldi():
    """Runs one of Kaldi's programs."""
    found = shutil.which("compute-fbank-feats", path=os.environ.get("KALDI_BIN")) or unavailable("kaldi")

    def run(program, *arguments):
        done = subprocess.run([Path(found).with_name(program), *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        unavailable("cuda")
    return torch.device(request.param)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def quick_time_estimate(monkeypatch):
    """Stages that run in this process take their time estimate from the fewest steps."""
    monkeypatch.setattr("fewsound.engine.estimate.TIMING_SECONDS", 0)


@pytest.fixture
def without_detector(monkeypatch):
    """For tests that save models but never detect: fitting the detector is most of their time."""
    monkeypatch.setattr("fewsound.model.encoder_model.fit_detector", lambda *arguments: None)


@pytest.fixture
def command(capsys):
    """Runs `fewsound`, and returns what it printed and then its error."""

    def run(*arguments, fails=False):
        error = ""
        try:
            main(list(map(str, arguments)))
        except SystemExit as ended:
            error = str(ended.code)
        assert bool(error) == fails, error
        return capsys.readouterr().out + error

    return run


@pytest.fixture
def experiment(tmp_path):
    """Runs the stages on 27 tones in three folds, and returns the folders of the jobs that ran, but the baseline's."""
    data, work = tone_corpus(tmp_path / "clips"), tmp_path / "work"

    def stamps():
        records = [path for path in run.work.rglob("record.json") if "forest_mfcc" not in path.parts]
        return {path.parent: path.stat().st_mtime_ns for path in records}

    def run(settings=None, **values):
        before = stamps()
        run_stages(run.work, **{"data": data, "config": write_config(tmp_path / "tiny.yaml", settings or {})} | values)
        return {str(folder.relative_to(run.work)) for folder, stamp in stamps().items() if before.get(folder) != stamp}

    run.data, run.work = data, work
    return run
