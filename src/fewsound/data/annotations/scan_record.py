"""What `detect --out` remembers about each file that it wrote, in a hidden folder beside that file."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from fewsound.files import read_json, write_json
from fewsound.hashing import digest

FOLDER = ".fewsound"


@dataclass(frozen=True)
class ScanRecord:
    """Links a file of detections to its recording, and shows whether it is out of date or was edited.

    Attributes:
        recording: The absolute path of the recording.
        relative: The same from the folder of the detections, which still holds after both were moved together.
        size_and_time: Of the recording. They tell one that was moved from another with its name.
        fingerprint: Of the model, the recording and the settings.
        digests: Of the content that `detect` wrote: the latest, and the one that it replaced.
    """

    recording: str
    relative: str
    size_and_time: list[int]
    fingerprint: str
    digests: list[str]

    @classmethod
    def of(cls, output: Path) -> Self | None:
        """The record of a file of detections, if it has one."""
        stored = read_json(_path(output))
        return cls(**stored) if stored.keys() == {field.name for field in fields(cls)} else None

    @classmethod
    def all_in(cls, folder: Path) -> Iterator[tuple[Path, Self]]:
        """The files that `detect` wrote into `folder`, present or not, each with its record."""
        for path in sorted((folder / FOLDER).glob("[!.]*.json")):
            if record := cls.of(folder / path.stem):
                yield folder / path.stem, record

    def save(self, output: Path) -> None:
        write_json(_path(output), asdict(self))

    def find_recording(self, output: Path) -> Path:
        moved = Path(os.path.normpath(output.parent.resolve() / self.relative))
        return moved if moved.exists() else Path(self.recording)

    def is_about(self, recording: Path, output: Path) -> bool:
        """Whether `output` was made from the file at this path, or from the same file before it was moved."""
        scanned = self.find_recording(output)
        if scanned.resolve() == recording.resolve():
            return True
        return not scanned.exists() and size_and_time(recording) == self.size_and_time


def _path(output: Path) -> Path:
    return output.parent / FOLDER / f"{output.name}.json"


def size_and_time(path: Path) -> list[int]:
    """A file's bytes and modification time; empty if there is no such file."""
    return [(status := path.stat()).st_size, status.st_mtime_ns] if path.is_file() else []


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return digest(file)


def is_unedited(output: Path) -> bool:
    """Whether an existing file is exactly as `detect` wrote it."""
    record = ScanRecord.of(output)
    return record is not None and file_digest(output) in record.digests
