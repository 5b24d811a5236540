"""The README's walk-through, from a wheel, outside the checkout and without kaldiio."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
from helpers import KNOCKS, RATE, ROOT, knock, knock_corpus, save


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

    def run(*command):
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    printed = run("bash", "-e", "-c", script)
    assert "new.wav\tmid\t" in printed
    assert re.search(r"(?m)^[45]\.\d+\t5\.\d+\thigh$", printed)
    assert (home / "model.onnx").stat().st_size > 1e6
    printed = run(sys.executable, "-c", f"{python}\nimport fewsound; print(fewsound.__file__)")
    assert "mid" in printed
    assert str(site) in printed
