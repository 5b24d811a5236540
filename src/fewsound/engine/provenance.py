"""The versions and the commit that an output records."""

import platform
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import fewsound


@cache
def provenance() -> dict[str, Any]:
    from importlib.metadata import version

    versions = {name: version(name) for name in ("torch", "numpy", "scipy", "soundfile", "soxr")}
    versions |= {"fewsound": fewsound.__version__, "python": platform.python_version()}
    return {"versions": versions, "commit": _commit()}


def _commit() -> str | None:
    """None outside a git checkout of the project."""
    checkout = Path(fewsound.__file__).parents[2]
    command = ["git", "--git-dir", ".git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None
