"""Files that appear whole or not at all, and the version that stored JSON carries."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fewsound.errors import FewsoundError

FORMAT = 1  # of all stored files but model.json, which has a version of its own
RECORD = "record.json"  # in every folder that a recipe makes
WEIGHTS = "weights.safetensors"  # the tensors of a model or a pre-training job
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \t\r\"]*[=+@-])")  # some locales split cells at semicolons too


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) if error.errno else error from None
    finally:
        temporary.unlink(missing_ok=True)


def require_replaceable(path: Path, *suffixes: str) -> None:
    """Refuse, before any work, to write over a folder or a file of another kind."""
    if path.is_dir() or (path.exists() and path.suffix.lower() not in suffixes):
        raise FewsoundError(f"{path} exists and is not a {suffixes[0]} file, so it is left alone; choose another name")


def write_bytes(path: Path, content: bytes) -> None:
    """Write atomically, and leave a file that already has this content untouched."""
    if not (path.is_file() and path.read_bytes() == content):
        with replacing(path) as temporary:
            temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FewsoundError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def json_bytes(content: Mapping[str, Any], version: int = FORMAT) -> bytes:
    return (json.dumps({"format": version, **content}, indent=1, default=to_jsonable_python) + "\n").encode()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote. A missing or damaged file reads as empty."""
    return read_versioned_json(path, FORMAT)[1]


def read_versioned_json(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    """A file's format and its content, as `read_json` gives it. A format above `newest` is refused."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, RecursionError, ValueError):
        return FORMAT, {}
    if not isinstance(content, dict) or not isinstance(version := content.pop("format", FORMAT), int):
        return FORMAT, {}
    if version > newest:
        raise FewsoundError(f"{path} was written by a newer fewsound; upgrade to open it")
    return version, content


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """A table in which no text can be taken for a spreadsheet formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    write_text(path, csv_text(rows))
