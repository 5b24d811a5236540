"""Saving a model where a user asks for it, without harm to other files or to another process's save."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from fewsound import __version__
from fewsound.errors import FewsoundError
from fewsound.files import RECORD, json_bytes, read_json, read_versioned_json
from fewsound.model.base import Model
from fewsound.model.folder import FORMAT, holds_other_files, write_folder
from fewsound.model.settings import DESCRIPTION

NOTES = "training.json"
LOCK = ".lock"


def replaced_classes(folder: Path) -> list[Any]:
    """The classes of the model that a save would replace, if any. Refuses a folder that must not be written to.

    A model may go into a new or empty folder, or take the place of one that was saved by `save`.
    """
    if not folder.exists() or (folder.is_dir() and not holds_other_files(folder)):
        return []
    description = read_versioned_json(folder / DESCRIPTION, FORMAT)[1]
    if NOTES not in description.get("files", ()) and "fewsound" not in read_json(folder / NOTES):
        reason = "was made by a recipe" if (folder / RECORD).exists() else "exists and is not a model"
        raise FewsoundError(f"{folder} {reason}, so it is left alone; choose a new folder")
    return description.get("classes", [])


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process or thread is writing to a model folder, and keep them out."""
    replaced_classes(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        yield


def write(model: Model, folder: Path, notes: Mapping[str, Any]) -> None:
    """Write a model and notes on its training into a `locked` folder. Other files there stay."""
    write_folder(folder, model.description(), {**model.files(), NOTES: json_bytes({"fewsound": __version__, **notes})})


def save(model: Model, folder: Path, notes: Mapping[str, Any]) -> None:
    with locked(folder):
        write(model, folder, notes)
