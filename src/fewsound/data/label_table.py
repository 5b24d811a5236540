"""Lists of labelled clips in CSV files, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection
from math import inf
from pathlib import Path

from fewsound.data.clip import Clip, as_key, file_clip
from fewsound.data.folders import walk
from fewsound.errors import FewsoundError
from fewsound.files import read_text

COLUMNS = ("path", "label", "group", "fold", "start", "end")


def read_rows(path: Path, required: Collection[str]) -> dict[int, dict[str, str]]:
    """Rows by line number, keyed by lower-case column name. The header is the first row with the required columns."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise FewsoundError(f"{path}, line {reader.line_num}: {error}") from None
        for first, cells in lines:
            header = [cell.lower() for cell in cells]
            if set(required) <= set(header):
                return {line: _row(path, line, header, row, required) for line, row in lines if line > first}
    raise FewsoundError(f"{path} needs a header row with the columns {', '.join(required)}")


def find_rows(root: Path, name: str, required: Collection[str]) -> list[dict[str, str]]:
    """The rows of the first file under `root` with this lower-case name; none if there is no such file."""
    path = next((path for path in walk(root) if path.name.lower() == name), None)
    return list(read_rows(path, required).values()) if path else []


def _row(path: Path, line: int, header: list[str], cells: list[str], required: Collection[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise FewsoundError(f"{path}, line {line}: more cells than columns; put quotes around a cell with a separator")
    row = dict(zip(header, cells, strict=False))
    for name in required:
        if not row.get(name) or header.count(name) > 1:
            raise FewsoundError(f"{path}, line {line}: needs exactly one value for '{name}'")
    return row


def labelled_csv(path: Path) -> list[Clip]:
    """Columns path and label; optionally group, fold, start and end. Paths count from the CSV's folder."""
    rows = read_rows(path, COLUMNS[:2])
    segmented = any(row.get("start") or row.get("end") for row in rows.values())
    clips = []
    for line, row in rows.items():
        name = row["path"].replace("\\", "/")
        segment = _segment(f"{path}, line {line}", row) if segmented else None
        # Kaldi needs ids to sort as their groups do, which holds if no group has a character that sorts before "-".
        group = as_key(row.get("group") or (name if segment else ""), also=r"!-\-")
        unique = f"{group}-{name}" if row.get("group") and not segment else name
        fold = as_key(re.sub(r"(?<=\d)[.,]0+$", "", row.get("fold", "")))  # a spreadsheet may save 1 as 1.0
        clips.append(file_clip(path.parent / name, unique, group, row["label"], fold, segment))
    return clips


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
