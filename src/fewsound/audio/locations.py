"""Where encoded sound comes from: a file, a named pipe, standard input, or an entry of a Kaldi wav.scp."""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from fewsound import limits
from fewsound.audio.byte_ranges import CHUNK_BYTES, read_at, size_of, view
from fewsound.errors import FewsoundError

STANDARD_INPUT = ("-", "/dev/stdin")


def is_pipe(location: str) -> bool:
    """Whether a location is a shell command, which wav.scp marks with a final `|`."""
    return location.endswith("|")


def file_location(path: str | PathLike[str]) -> str:
    """The location of a file, which is never taken for a command, whatever its name."""
    return f"{Path(path)}/." if is_pipe(str(Path(path))) else str(Path(path))


def source_file(location: str) -> Path:
    """The file behind a location that is not a command: `wav.ark` for `wav.ark:1234`, otherwise the path itself."""
    return _file_and_offset(location)[0]


def _file_and_offset(location: str) -> tuple[Path, int | None]:
    path, entry = Path(location), re.fullmatch(r"(.+):([0-9]{1,18})", location)
    return (Path(entry[1]), int(entry[2])) if entry and not path.exists() else (path, None)


@contextmanager
def naming(location: str) -> Iterator[None]:
    """Put the location in front of the message of any error in the block."""
    try:
        yield
    except (FewsoundError, OSError) as error:
        name = "standard input" if location == "-" else location
        raise FewsoundError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def open_bytes(location: str) -> Iterator[BinaryIO]:
    """The seekable bytes of a location that will be read again later. Any error in the block names the location."""
    with naming(location):
        if location in STANDARD_INPUT or (not is_pipe(location) and Path(location).is_fifo()):
            raise FewsoundError("is a pipe, which can be read only once; save the sound to a file first")
        with open_source(location) as stream:
            yield stream


@contextmanager
def open_source(location: str) -> Iterator[BinaryIO]:
    """The bytes of any location. They are not seekable if they come from a named pipe or a piped standard input."""
    if is_pipe(location):
        yield _run(location[:-1])
    elif location in STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise FewsoundError("has no sound piped into it")
        stdin = sys.stdin.buffer
        yield view(stdin, (stdin.tell(), size_of(stdin))) if stdin.seekable() else stdin
    else:
        path, offset = _file_and_offset(location)
        if not (path.is_file() or path.is_fifo()):
            cause = "is a folder" if path.is_dir() else "is not a file" if path.exists() else "no such file"
            raise FewsoundError(cause)
        with path.open("rb") as file:
            yield file if offset is None else _archive_entry(file, offset)


@contextmanager
def seekable(stream: BinaryIO) -> Iterator[BinaryIO]:
    """The stream itself or, for a pipe, a temporary file with all that the pipe delivers."""
    if stream.seekable():
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(CHUNK_BYTES):
            copy.write(chunk)
            limits.require_piped_bytes(copy.tell())
        yield view(copy, (0, copy.tell()))


def _run(command: str) -> BinaryIO:
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise FewsoundError(f"the command failed with status {done.returncode}: {reason}")
    return io.BytesIO(done.stdout)


def _archive_entry(archive: BinaryIO, offset: int) -> BinaryIO:
    """One WAV of an archive that Kaldi's wav-copy wrote."""
    head = read_at(archive, offset, 8)
    if not head.startswith(b"RIFF"):
        raise FewsoundError(f"the archive has no WAV at byte {offset}")
    return view(archive, (offset, min(offset + 8 + int.from_bytes(head[4:], "little"), size_of(archive))))
