"""Where encoded sound comes from: a file, or a pipe in a Kaldi wav.scp."""

import io
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from fewsound.errors import FewsoundError


def is_pipe(location: str) -> bool:
    return location.endswith("|")


def file_location(path: str | PathLike[str]) -> str:
    """The location of a file, which is never taken for a command, whatever its name."""
    return f"{Path(path)}/." if is_pipe(str(Path(path))) else str(Path(path))


@contextmanager
def open_bytes(location: str) -> Iterator[BinaryIO]:
    """The bytes of a file, or the output of a command that ends in `|`. Any error in the block names the location."""
    try:
        with _run(location[:-1]) if is_pipe(location) else _open(Path(location)) as stream:
            yield stream
    except (FewsoundError, OSError) as error:
        raise FewsoundError(f"{location}: {getattr(error, 'strerror', None) or error}") from None


def _run(command: str) -> BinaryIO:
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise FewsoundError(f"the command failed with status {done.returncode}: {reason}")
    return io.BytesIO(done.stdout)


def _open(path: Path) -> BinaryIO:
    if not path.is_file():
        raise FewsoundError("is a folder" if path.is_dir() else "no such file")
    return path.open("rb")
