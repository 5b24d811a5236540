"""Reading one annotation file: an Audacity label track, a Raven selection table, or a CSV of events."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Literal

from fewsound.data import label_table
from fewsound.data.clip import as_label
from fewsound.errors import FewsoundError
from fewsound.files import read_text

SUFFIXES = (".txt", ".csv", ".tsv")
SNIFFED_BYTES = 1 << 14

# The usual names of each column, best first, as `_plain` spells them.
COLUMN_NAMES = {
    "path": "path, begin path, begin file, filepath, file path, filename, file name, file, audio path, audio filename, "
    "audio file, audiofilename, audio, sound file, sound files, recording, wav",
    "start": "start, begin time, onset, begin, start time, starttime, onset time",
    "end": "end, end time, offset, stop, endtime, stop time, offset time",
    "duration": "duration, delta time",
    "file offset": "file offset",
    "label": "label, annotation, event label, class, class name, species, common name, species code, scientific name, "
    "call type, calltype, sound type, category, event, labels, annotations, tag, tags, type, name",
}
NOT_LABELS = ("selection", "view", "channel", "end file", "end path", "group", "fold", "notes", "comments")

_TIME = r"[-+]?(?:\d+:){0,2}(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?"

Layout = Literal["audacity", "events", "clip list", "empty"]  # a clip list has the columns path, label, start and end


@dataclass(frozen=True, order=True)
class Annotation:
    """A marked stretch of a recording, in seconds. A point label ends where it starts. The label may be empty."""

    start: float
    end: float
    label: str
    group: str = ""
    fold: str = ""


@dataclass
class AnnotationFile:
    """The annotations of one file, by the recording that the file names for them ("" where it names none)."""

    path: Path
    by_recording: dict[str, list[Annotation]] = field(default_factory=dict)
    remark: str = ""


def layout_of(path: Path) -> Layout | None:
    """How a text file is laid out, judged by its first lines; None if it does not look like annotations."""
    with path.open("rb") as file:
        lines = file.read(SNIFFED_BYTES).decode("utf-8-sig", "replace").strip().splitlines()
    if not lines:
        return "empty"
    if found := label_table.find_header(lines, _has_times):
        return "clip list" if {"path", "label", "start", "end"} <= set(found[2]) else "events"
    return "audacity" if _audacity_line(_unquoted(lines[0])) else None


def read_annotation_file(path: Path) -> AnnotationFile:
    """Read a file of any of the layouts. An error names the line at fault."""
    rows = label_table.read_table(path, _has_times)
    if rows is None:
        return AnnotationFile(path, {"": list(_audacity_labels(path))})
    return _event_table(path, rows) if rows else AnnotationFile(path, {"": []})


def _unquoted(line: str) -> str:
    """Audacity writes no quotes, but a spreadsheet that saved the file may have put them around every cell."""
    return "\t".join(next(csv.reader([line[:10_000]], delimiter="\t"))) if line.startswith('"') else line


def _audacity_line(line: str) -> re.Match[str] | None:
    """Start, end and text. Blanks separate them only in a line without tabs, or "1 070,5" would be two times."""
    gap = r" *\t\s*" if "\t" in line.strip() else " +"
    return re.fullmatch(rf"({_TIME}){gap}({_TIME})(?:{gap}(.*))?", line.strip())


def _audacity_labels(path: Path) -> Iterator[Annotation]:
    for number, line in enumerate(map(_unquoted, read_text(path).split("\n")), 1):
        if not line.strip() or line.lstrip().startswith("\\"):  # the frequency range of the label above
            continue
        place = f"{path}, line {number}"
        if not (match := _audacity_line(line)):
            raise FewsoundError(
                f"{place}: expected an Audacity label (start, end and text, separated by tabs), "
                "or a header with columns such as onset, offset and label"
            )
        label, *more = (match[3] or "").strip().split("\t")
        if more and re.fullmatch(_TIME, label):
            raise FewsoundError(f"{place}: more than three columns; add a header row that names them")
        yield Annotation(*_span(place, _seconds(place, match[1]), _seconds(place, match[2])), as_label(label))


def _event_table(path: Path, rows: label_table.Rows) -> AnnotationFile:
    label_table.check_split_columns(path, rows)
    header = list(dict.fromkeys(name for row in rows.values() for name in row))
    column = {role: next(iter(_columns(role, header)), None) for role in COLUMN_NAMES}
    column["label"], remark = _label_column(path, header, rows)
    table, is_clip_list = AnnotationFile(path, remark=remark), layout_of(path) == "clip list"
    several = column["path"] and len({row.get(column["path"], "") for row in rows.values()} - {""}) > 1
    for number, row in rows.items():
        place, row = f"{path}, line {number}", label_table.without_formula_guards(row)
        cells = {role: row.get(name, "") if name else "" for role, name in column.items()}
        if several and not cells["path"]:
            raise FewsoundError(f"{place}: '{column['path']}' is empty; fill in every row")
        annotations = table.by_recording.setdefault(cells["path"].replace("\\", "/"), [])
        if any(cells[role] for role in ("start", "end", "label")):  # DCASE lists a file without events by name alone
            if "\n" in cells["label"]:
                raise FewsoundError(f"{place}: the label runs on to the next line; is there a stray quote?")
            if not (is_clip_list or (cells["start"] and (cells["end"] or cells["duration"]))):
                raise FewsoundError(f"{place}: an event needs both a start and an end")
            start, end = _row_span(place, cells)
            group, fold = row.get("group", ""), label_table.fold_of(row)
            annotations.append(Annotation(start, end, as_label(cells["label"]), group, fold))
    if several and "selection" in header and not column["file offset"]:
        raise FewsoundError(
            f"{path} covers several files, so its times count from the start of the first; "
            "in Raven, add the measurement File Offset and save the table again"
        )
    return table


def _row_span(place: str, cells: dict[str, str]) -> tuple[float, float]:
    """In a clip list, an empty start is 0, and an empty end is the end of the recording."""
    start = _seconds(place, cells["start"] or "0")
    if cells["end"]:
        end = _seconds(place, cells["end"])
    else:
        end = start + _seconds(place, cells["duration"]) if cells["duration"] else inf
    shift = _seconds(place, cells["file offset"]) - start if cells["file offset"] else 0
    return _span(place, start + shift, end + shift)


def _label_column(path: Path, header: list[str], rows: label_table.Rows) -> tuple[str | None, str]:
    """The column with the labels, if any, and a remark if another might have been meant."""
    filled = [name for name in header if any(row.get(name) for row in rows.values())]
    if usual := _columns("label", filled):
        others = ", ".join(f"'{name}'" for name in usual[1:])
        return usual[0], f"labels are taken from the column '{usual[0]}', not from {others}" if others else ""
    text = _text_columns(filled, rows)
    if len(text) > 1:
        raise FewsoundError(f"{path}: which of the columns {', '.join(text)} holds the labels? Rename it to 'label'")
    return (text[0], f"labels are taken from the column '{text[0]}'") if text else (None, "")


def _text_columns(names: list[str], rows: label_table.Rows) -> list[str]:
    """Those with other values than measurements have, apart from the columns whose meaning is known."""
    known = {*NOT_LABELS, *(name for role in COLUMN_NAMES for name in _columns(role, names))}
    unknown = (name for name in names if name and name not in known)
    return [name for name in unknown if any(re.search(r"[^\d\s.,:/+eE-]", row.get(name, "")) for row in rows.values())]


def _plain(name: str) -> str:
    """A column name with single blanks between its words, and without a unit of seconds."""
    return re.sub(r" (s|secs?|seconds)$", "", re.sub(r"[\W_]+", " ", name).strip())


def _columns(role: str, header: Iterable[str]) -> list[str]:
    """The columns that can play a role, best first."""
    present = {_plain(name): name for name in header}
    return [present[name] for name in COLUMN_NAMES[role].split(", ") if name in present]


def _has_times(header: list[str]) -> bool:
    return len(header) > 1 and bool(
        _columns("start", header) and (_columns("end", header) or _columns("duration", header))
    )


def _seconds(place: str, text: str) -> float:
    """Seconds, with a decimal point or comma, or [hours:]minutes:seconds."""
    if not re.fullmatch(_TIME, text):
        raise FewsoundError(f"{place}: '{text}' is not a time; write seconds, such as 83.5, or 1:23.5")
    parts = reversed(text.lstrip("+-").replace(",", ".").split(":"))
    return (-1 if text.startswith("-") else 1) * sum(float(part) * 60**power for power, part in enumerate(parts))


def _span(place: str, start: float, end: float) -> tuple[float, float]:
    """Audacity lets a label begin before the recording does."""
    if end < max(start, 0):
        raise FewsoundError(f"{place}: the event ends at {end:g} s, before its start or the recording's")
    return round(max(start, 0), 6), round(end, 6)
