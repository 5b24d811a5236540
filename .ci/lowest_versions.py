#!/usr/bin/env python3
"""Run the README's walk-through on own recordings at the lowest versions that pyproject.toml allows.

They are installed into a virtual environment of their own, which is kept until they change. torch is left at the
version in conf/constraints.txt unless --torch is given, because a second release costs several GB on Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fewsound"
TEST_TOOLS = ["psutil", "pytest"]


def lower_bound(name: str, allowed: SpecifierSet) -> str:
    bounds = [specifier.version for specifier in allowed if specifier.operator == ">="]
    return bounds[0] if bounds else sys.exit(f"error: pyproject.toml gives {name} no lower bound")


def lowest_versions(lowest_torch: bool) -> tuple[str, list[str]]:
    """The Python command and the exact requirements, of the package, its export extra and its build."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["export"] + settings["build-system"]["requires"]
    pins = {need.name: f"{need.name}=={lower_bound(need.name, need.specifier)}" for need in map(Requirement, wanted)}
    constraints = {line.partition("==")[0]: line for line in (ROOT / "conf/constraints.txt").read_text().splitlines()}
    pins |= {name: constraints[name] for name in (TEST_TOOLS if lowest_torch else [*TEST_TOOLS, "torch"])}
    return "python" + lower_bound("Python", SpecifierSet(project["requires-python"])), sorted(pins.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", action="store_true", help="take the lowest version of torch too")
    python, pins = lowest_versions(parser.parse_args().torch)
    if not shutil.which(python):
        sys.exit(f"error: {python}, the lowest Python that pyproject.toml allows, is not on PATH")
    venv, wanted = CACHE / "lowest-versions", " ".join([python, *pins])
    print(wanted, flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command: str | Path) -> None:
        if status := subprocess.run(command, cwd=ROOT, env=environment).returncode:
            sys.exit(status)

    stamp = venv / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        run(python, "-m", "venv", "--clear", venv)
        run(venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:", *pins)
        stamp.write_text(wanted)
    # The test builds and installs the package itself. Only its helpers, which write the clips, import it from src.
    test = ["tests/test_install.py", "--noconftest", "-m", "slow", "-o", "pythonpath=tests src"]
    run(venv / "bin/python", "-m", "pytest", *test)


if __name__ == "__main__":
    main()
