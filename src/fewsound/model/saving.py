"""Writing a model where a user asks for it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewsound import __version__
from fewsound.errors import FewsoundError
from fewsound.files import RECORD, read_json, write_json
from fewsound.model.settings import DESCRIPTION
from fewsound.model.store import Model

NOTES = "training.json"


def require_free(folder: Path) -> None:
    """A model may go into a new or empty folder, or take the place of one that was saved this way."""
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())):
        return
    if "fewsound" not in read_json(folder / NOTES):
        reason = "was made by a recipe" if (folder / RECORD).exists() else "exists and is not a model"
        raise FewsoundError(f"{folder} {reason}, so it is left alone; choose a new folder")


def save(model: Model, folder: Path, notes: Mapping[str, Any]) -> None:
    """All files are written before any is replaced. Other files in the folder stay."""
    require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving", dir=folder) as name:
        staging = Path(name)
        model.save(staging)
        write_json(staging / NOTES, {"fewsound": __version__, **notes})
        (folder / DESCRIPTION).unlink(missing_ok=True)  # so that a mixture of two models can never be opened
        for path in sorted(staging.iterdir(), key=lambda path: (path.name != NOTES, path.name == DESCRIPTION)):
            path.replace(folder / path.name)
