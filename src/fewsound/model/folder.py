"""Reading and writing the files of a model folder, so that a reader gets one whole model whatever a writer does.

model.json lists the digest of each other file. A writer puts the new files beside the old ones under names that end
in their digests, replaces model.json in one rename, and then gives the files their plain names. A reader looks under
both names, and starts again if model.json has changed meanwhile.
"""

import io
import os
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from safetensors.torch import load
from torch import Tensor

from fewsound.backend.weights import load_weights
from fewsound.errors import FewsoundError
from fewsound.files import RECORD, WEIGHTS, json_bytes, read_versioned_json
from fewsound.hashing import digest
from fewsound.model.settings import DESCRIPTION

FORMAT = 3
ATTEMPTS = 100  # a reader starts again only when another save has finished
_PENDING = re.compile(r"\w+\.(?:safetensors|json)\.[0-9a-f]{32}(?:\.partial)?")
_OWN_FILE = re.compile(r"\w+\.(?:safetensors|json)")

Result = TypeVar("Result")
Files = Mapping[str, bytes | Path]  # the content of each file, or an existing file to link to


@dataclass(frozen=True)
class StoredModel:
    """A model folder as one version of its model.json describes it."""

    folder: Path
    format: int
    description: dict[str, Any]
    written: tuple[int, int]  # the inode and time of model.json, which tell two saves of one model apart

    def has(self, name: str) -> bool:
        return name in self.description.get("files", {})

    def still_has(self, name: str) -> bool:
        """Like `has`, but False for a file that has been deleted."""
        if not self.has(name):
            return False
        pending = self.folder / _pending_name(name, self.description["files"][name])
        return pending.exists() or (self.folder / name).exists()

    def tensors(self, name: str) -> dict[str, Tensor]:
        """The tensors in a file, which must be the one that was saved with this description."""
        return load_weights(self.folder, name) if self.format == 1 else load(self.content(name))

    def content(self, name: str) -> bytes:
        expected, path = self.description["files"][name], self.folder / name
        for candidate in (self.folder / _pending_name(name, expected), path):  # the order in which it is renamed
            with suppress(FileNotFoundError):
                if _digest(content := candidate.read_bytes()) == expected:
                    return content
        if not path.exists():
            raise FewsoundError(f"{path} is missing; copy the whole folder, or train again")
        raise FewsoundError(
            f"{path} is damaged or belongs to another model, as its checksum is not the one in {DESCRIPTION}; "
            "copy the whole folder again, or train again"
        )


def read_folder(folder: Path, build: Callable[[StoredModel], Result]) -> Result:
    """`build` applied to the model in a folder."""
    for _ in range(ATTEMPTS):
        stored = _describe(folder)
        try:
            result = _build(stored, build)
        except (FewsoundError, OSError):
            if _describe(folder) == stored:
                raise
        else:
            if stored.format > 1 or _describe(folder) == stored:  # format 1 has no digests
                return result
    raise FewsoundError(f"{folder} was saved again each time that it was read; try again later")


def _describe(folder: Path) -> StoredModel:
    status = path.stat() if (path := folder / DESCRIPTION).is_file() else None
    version, description = read_versioned_json(path, FORMAT)
    if not (status and description):
        raise FewsoundError(f"{folder} is not a model folder: it has no readable {DESCRIPTION}")
    if (folder / RECORD).exists() and not (folder / WEIGHTS).exists():
        raise FewsoundError(f"the weights in {folder} were not kept; run stage 3 with --keep-models true")
    return StoredModel(folder, version, description, (status.st_ino, status.st_mtime_ns))


def _build(stored: StoredModel, build: Callable[[StoredModel], Result]) -> Result:
    try:
        return build(stored)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise FewsoundError(f"{stored.folder / DESCRIPTION} is incomplete or damaged: {error}") from None


def write_folder(folder: Path, description: Mapping[str, Any], files: Files) -> None:
    """Write a model, in place of any that is there. The caller must be the only writer; see `model.saving`."""
    folder.mkdir(parents=True, exist_ok=True)
    digests = {name: _digest(content) for name, content in files.items()}
    earlier = read_versioned_json(folder / DESCRIPTION, FORMAT)[1].get("files", {})
    text = json_bytes({**description, "files": digests}, FORMAT)
    try:
        for name, content in files.items():
            _write_pending(folder / _pending_name(name, digests[name]), content)
        _write_pending(pending := folder / _pending_name(DESCRIPTION, _digest(text)), text)
    except OSError as error:  # such as a full disk; the earlier model stays
        _remove_pending(folder, keep={_pending_name(*entry) for entry in earlier.items()})
        raise OSError(error.errno, error.strerror, str(folder)) from None
    pending.replace(folder / DESCRIPTION)
    for name in files:
        (folder / _pending_name(name, digests[name])).replace(folder / name)
    for name in filter(_OWN_FILE.fullmatch, earlier.keys() - files.keys() - {DESCRIPTION}):
        (folder / name).unlink(missing_ok=True)
    _remove_pending(folder, keep=set())


def _write_pending(path: Path, content: bytes | Path) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)
    if isinstance(content, bytes):
        partial.write_bytes(content)
    else:
        try:
            os.link(content, partial)
        except OSError:  # a file system without hard links
            shutil.copyfile(content, partial)
    partial.replace(path)


def _remove_pending(folder: Path, keep: set[str]) -> None:
    for path in folder.iterdir():
        if _PENDING.fullmatch(path.name) and path.name not in keep:
            path.unlink()


def _pending_name(name: str, file_digest: str) -> str:
    return f"{name}.{file_digest}"


def _digest(content: bytes | Path) -> str:
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream:
        return digest(stream)


def holds_other_files(folder: Path) -> bool:
    """Whether a folder has anything but hidden files and what an unfinished save left."""
    return any(not (path.name.startswith(".") or _PENDING.fullmatch(path.name)) for path in folder.iterdir())
