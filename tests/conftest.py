import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import ROOT
from hypothesis import settings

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
