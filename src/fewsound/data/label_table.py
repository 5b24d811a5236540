"""Lists of labelled clips in CSV files, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from math import inf
from pathlib import Path

from fewsound.data.clip import Clip, as_key, file_clip
from fewsound.data.folders import walk
from fewsound.errors import FewsoundError
from fewsound.files import read_text

COLUMNS = ("path", "label", "group", "fold", "start", "end")
HEADER_LINES = 200  # how far down a header is looked for, under titles and notes
END = "\uffff"  # a sentinel after the last line; if it ends up inside a cell, a quote was left open
_OTHER_LAYOUTS = "; or with onset and offset in seconds; or, as Audacity labels, start<TAB>end<TAB>text from line 1"
_reader = partial(csv.reader, skipinitialspace=True)

Rows = dict[int, dict[str, str]]  # by line number, then by lower-case column name


def find_header(lines: Sequence[str], accept: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    """The index, delimiter and lower-case column names of the first line whose names `accept` approves."""
    for index, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in ",;\t":
            header = [cell.strip().lower() for cell in next(_reader([line[:10_000]], delimiter=delimiter), [])]
            if accept(header):
                return index, delimiter, header
    return None


def read_table(path: Path, accept: Callable[[list[str]], bool], required: Collection[str] = ()) -> Rows | None:
    """The rows under the header that `accept` approves, or None if there is no such header."""
    lines = list(io.StringIO(read_text(path)))
    if not (found := find_header(lines, accept)):
        return None
    index, delimiter, header = found
    body = _body(path, lines, index + 1, delimiter)
    return {number: _row(path, number, header, cells, required) for number, cells in body}


def read_rows(path: Path, required: Collection[str], otherwise: str = "") -> Rows:
    """The rows of a CSV whose header is the first line with all the required columns."""
    rows = read_table(path, set(required).issubset, required)
    if rows is None:
        raise FewsoundError(f"{path} needs a header row with the columns {', '.join(required)}{otherwise}")
    return rows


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
    rows = read_rows(path, COLUMNS[:2], otherwise=_OTHER_LAYOUTS)
    check_split_columns(path, rows)
    segmented = any(row.get("start") or row.get("end") for row in rows.values())
    clips = []
    for line, row in rows.items():
        row = without_formula_guards(row)
        name = row["path"].replace("\\", "/")
        segment = _segment(f"{path}, line {line}", row) if segmented else None
        group = group_key(row.get("group") or (name if segment else ""))
        unique = f"{group}-{name}" if row.get("group") and not segment else name
        clips.append(file_clip(as_stored(path.parent, name), unique, group, row["label"], fold_of(row), segment))
    return clips


def without_formula_guards(row: dict[str, str]) -> dict[str, str]:
    """In a row that `detect` wrote, drop the apostrophes that keep a spreadsheet from reading text as a formula."""
    if "confidence" not in row:
        return row
    return {name: re.sub(r"(?:^|(?<=;))'(?=[ \"]*[=+@-])", "", cell) for name, cell in row.items()}


def group_key(name: str) -> str:
    """Kaldi needs ids to sort as their groups do, which holds if no group has a character that sorts before "-"."""
    return as_key(name, also=r"!-\-")


def fold_of(row: dict[str, str]) -> str:
    """The row's fold, if it has one. A spreadsheet may have saved 1 as 1.0."""
    return as_key(re.sub(r"(?<=\d)[.,]0+$", "", row.get("fold", "")))


def check_split_columns(path: Path, rows: Rows) -> None:
    """Refuse a misspelt or partly filled group or fold column, which would silently change the split."""
    columns = {name for row in rows.values() for name in row}
    for meant, pattern in (("group", r"gr[ou]+p+e?s?(\W?_?(id|name|no))?"), ("fold", r"folds?(\W?_?(id|no|number))?")):
        if meant not in columns and (near := sorted(name for name in columns if re.fullmatch(pattern, name))):
            raise FewsoundError(
                f"{path}: is the column '{near[0]}' meant as '{meant}'? "
                f"Rename it to '{meant}' if so, or to something unlike that if not"
            )
    blank = [line for line, row in rows.items() if not row.get("group")]
    if 0 < len(blank) < len(rows):  # a spreadsheet saves merged cells like this
        raise FewsoundError(f"{path}, line {blank[0]}: 'group' is empty, though other rows have one; fill in every row")


def as_stored(folder: Path, name: str) -> Path:
    """The path of `name` in `folder`, whether its accents are stored composed or, as macOS does, decomposed."""
    spellings = [] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return folder / next((spelling for spelling in spellings if (folder / spelling).exists()), name)


def unused_columns(path: Path) -> str:
    """A remark on the columns of a list of clips that are ignored; empty if there are none."""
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
