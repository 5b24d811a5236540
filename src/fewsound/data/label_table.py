"""Lists of labelled clips in CSV files, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import partial
from math import inf
from pathlib import Path

from fewsound.data.clip import Clip, as_key, file_clip
from fewsound.data.folders import walk
from fewsound.errors import FewsoundError
from fewsound.files import read_text

COLUMNS = ("path", "label", "group", "fold", "start", "end")
END = "\uffff"  # follows the last line, to show whether that lies within quotes
_reader = partial(csv.reader, skipinitialspace=True)


def read_rows(path: Path, required: Collection[str]) -> dict[int, dict[str, str]]:
    """Rows by line number, keyed by lower-case column name. The header is the first row with the required columns."""
    lines = list(io.StringIO(read_text(path)))
    for delimiter in ",;\t":
        for first, line in enumerate(lines):
            if all(name in line.lower() for name in required):
                header = [cell.strip().lower() for cell in next(_reader([line[:10_000]], delimiter=delimiter))]
                if set(required) <= set(header):
                    body = _body(path, lines, first + 1, delimiter)
                    return {number: _row(path, number, header, cells, required) for number, cells in body}
    raise FewsoundError(f"{path} needs a header row with the columns {', '.join(required)}")


def _body(path: Path, lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows from `first` that are not empty, each with the number of its first line."""
    reader, number = _reader([*lines[first:], "\n", END], delimiter=delimiter), first + 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\n" + END):
                raise csv.Error("a quote is opened and never closed")
            if "".join(cells).strip() and cells != [END]:
                yield number, [cell.strip() for cell in cells]
            number = first + reader.line_num + 1
    except csv.Error as error:
        raise FewsoundError(f"{path}, line {number}: {error}") from None


def find_rows(root: Path, name: str, required: Collection[str]) -> list[dict[str, str]]:
    """The rows of the first file under `root` with this lower-case name; none if there is no such file."""
    path = next((path for path in walk(root) if path.name.lower() == name), None)
    return list(read_rows(path, required).values()) if path else []


def _row(path: Path, line: int, header: list[str], cells: list[str], required: Collection[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise FewsoundError(f"{path}, line {line}: more cells than columns; put quotes around a cell with a separator")
    row = dict(zip(header, cells, strict=False))
    for name in (*required, *COLUMNS):
        if "\n" in row.get(name, ""):
            raise FewsoundError(f"{path}, line {line}: '{name}' runs on to the next line; is there a stray quote?")
        if header.count(name) > 1 or (name in required and not row.get(name)):
            raise FewsoundError(f"{path}, line {line}: needs exactly one value for '{name}'")
    return row


def labelled_csv(path: Path) -> list[Clip]:
    """Columns path and label; optionally group, fold, start and end. Paths count from the CSV's folder."""
    rows = read_rows(path, COLUMNS[:2])
    _refuse_near_misses(path, {name for row in rows.values() for name in row})
    blank = [line for line, row in rows.items() if not row.get("group")]
    if 0 < len(blank) < len(rows):  # as merged cells are saved
        raise FewsoundError(f"{path}, line {blank[0]}: 'group' is empty, though other rows have one; fill in every row")
    segmented = any(row.get("start") or row.get("end") for row in rows.values())
    clips = []
    for line, row in rows.items():
        name = row["path"].replace("\\", "/")
        segment = _segment(f"{path}, line {line}", row) if segmented else None
        # Kaldi needs ids to sort as their groups do, which holds if no group has a character that sorts before "-".
        group = as_key(row.get("group") or (name if segment else ""), also=r"!-\-")
        unique = f"{group}-{name}" if row.get("group") and not segment else name
        fold = as_key(re.sub(r"(?<=\d)[.,]0+$", "", row.get("fold", "")))  # a spreadsheet may save 1 as 1.0
        clips.append(file_clip(_as_stored(path.parent, name), unique, group, row["label"], fold, segment))
    return clips


def _refuse_near_misses(path: Path, columns: set[str]) -> None:
    """Without the column that was meant, the split would be another, and the score wrong."""
    for meant, pattern in (("group", r"gr[ou]+p+e?s?(\W?_?(id|name|no))?"), ("fold", r"folds?(\W?_?(id|no|number))?")):
        if meant not in columns and (near := sorted(name for name in columns if re.fullmatch(pattern, name))):
            raise FewsoundError(
                f"{path}: is the column '{near[0]}' meant as '{meant}'? Call it that, or something else"
            )


def _as_stored(folder: Path, name: str) -> Path:
    """A name that was typed has composed accents, and one that came from macOS has not."""
    spellings = [] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return folder / next((spelling for spelling in spellings if (folder / spelling).exists()), name)


def unused_columns(path: Path) -> str:
    """A remark on the columns of a list of clips that mean nothing here; empty if there are none."""
    named = dict.fromkeys(name for row in read_rows(path, COLUMNS[:2]).values() for name in row)
    unused = [name for name in named if name and name not in COLUMNS]
    return f"columns not used: {', '.join(unused)} (those used are {', '.join(COLUMNS)})" if unused else ""


def _segment(place: str, row: dict[str, str]) -> tuple[float, float]:
    """An empty start is 0, and an empty end is Kaldi's -1: the end of the recording."""
    try:
        start, end = (float(text.replace(",", ".")) for text in (row.get("start") or "0", row.get("end") or "inf"))
        if 0 <= start < end:
            return start, -1.0 if end == inf else end
    except ValueError:
        pass
    raise FewsoundError(f"{place}: start and end must be seconds, with 0 <= start < end")
