"""The installer, and the README's walk-through from a wheel, outside the checkout and without kaldiio."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import KNOCKS, RATE, ROOT, knock, knock_corpus, save, tone


@pytest.mark.slow
def test_the_readme_walk_through_runs_from_a_wheel(tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True, capture_output=True)
    shutil.rmtree(source)
    (site / "kaldiio.py").write_text("raise ImportError")
    knock_corpus(home / "clips")
    save(home / "new.wav", knock(KNOCKS["mid"], 40))
    save(home / "long.wav", np.pad(knock(KNOCKS["high"], 41), 5 * RATE))

    section = (ROOT / "README.md").read_text().partition("## Your own recordings")[2].partition("\n## ")[0]
    shell, python = (re.findall(f"(?s)```{language}\n(.*?)```", section)[0] for language in ("sh", "python"))
    program = shlex.join([sys.executable, str(site / "bin/fewsound")])  # pip's own wrapper fails in a path with a $
    script = f'fewsound() {{ {program} "$@"; }}\n' + re.sub("(?m)^pip install.*", "", shell)
    environment = os.environ | {"PYTHONPATH": str(site)}

    def run(*command, stdin=None):
        done = subprocess.run(command, stdin=stdin, cwd=home, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    printed = run("bash", "-e", "-c", script)
    assert "new.wav\tmid\t" in printed
    assert re.search(r"(?m)^[45]\.\d+\t5\.\d+\thigh$", printed)
    assert (home / "model.onnx").stat().st_size > 1e6
    printed = run(sys.executable, "-c", f"{python}\nimport fewsound; print(fewsound.__file__)")
    assert "mid" in printed
    assert str(site) in printed

    with save(home / "long.raw", np.pad(knock(KNOCKS["high"], 41), 5 * RATE), subtype="PCM_16").open("rb") as raw:
        printed = run(sys.executable, ROOT / "examples/listen.py", "model.onnx", stdin=raw)
    assert re.fullmatch(r"[45]\.\d+\t5\.\d+\thigh\t.*\n", printed)

    for take in range(6):
        save(home / f"added/top/{take}.wav", knock(2600, take))
        save(home / f"running/normal/{take}.wav", tone(200, 1, seed=take))
    save(home / "top.wav", knock(2600, 9))
    save(home / "fault.wav", np.concatenate([tone(200, 3, seed=9), tone(200, 3, seed=10) + tone(1700, 3)]))
    commands = ["update model added", "classify model top.wav", "train running --out alarm", "detect alarm fault.wav"]
    printed = run("bash", "-e", "-c", "\n".join(f"{program} {words}" for words in commands))
    assert "top.wav\ttop\t" in printed
    assert re.search(r"(?m)^[23]\.\d+\t6\.0+\tunknown", printed)


FAKE_PYTHON = """#!/bin/sh
if [ "$1" = -m ]; then echo "chose ${{0##*/}}" >&2; exit 9; fi
exec {real} -I -c 'import platform, sys; {pretence}; exec(sys.stdin.read())'
"""
INTEL_MAC = 'platform.system = lambda: "Darwin"; platform.machine = lambda: "x86_64"'


@pytest.fixture
def install(tmp_path):
    """Runs utils/install.sh with only the given Pythons on PATH, as far as the creation of .venv."""
    for name in ("pyproject.toml", "conf/constraints.txt", "utils/install.sh"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cat", "cksum", "dirname", "rm"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(pythons):
        for name, pretence in pythons.items():
            (tmp_path / name).write_text(FAKE_PYTHON.format(real=shlex.quote(sys.executable), pretence=pretence))
            (tmp_path / name).chmod(0o755)
        environment = {"PATH": str(tmp_path / "bin")}
        return subprocess.run([tmp_path / "utils/install.sh"], env=environment, capture_output=True, text=True).stderr

    return run


def version(minor):
    return f"sys.version_info = (3, {minor}, 0)"


@pytest.mark.parametrize(
    ("pythons", "outcome"),
    [
        ({"bin/python3": version(15), "bin/python3.13": version(13)}, "chose python3.13\n"),
        ({"bin/python3": version(10), "bin/python3.14": version(14)}, "chose python3.14\n"),
        ({"bin/python3": version(11), "bin/python3.13": version(13)}, "chose python3\n"),
        ({"bin/python3": version(15)}, "needs Python 3.11 to 3.14"),
        ({"bin/python3": f"{version(12)}; {INTEL_MAC}"}, "built for Intel Macs"),
    ],
)
def test_the_installer_chooses_a_python_that_torch_has_a_wheel_for(install, pythons, outcome):
    assert outcome in install(pythons)


def test_the_installer_replaces_an_environment_that_it_made_with_too_new_a_python(install, tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/location").write_text(f"{tmp_path}\n")
    assert "chose python3" in install({".venv/bin/python": version(15), "bin/python3": version(13)})
    assert not (tmp_path / ".venv").exists()
