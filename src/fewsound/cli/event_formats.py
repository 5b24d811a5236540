"""Detected events as lines of an Audacity label track, a Raven selection table, a CSV, or JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fewsound.cli.lines import tab_separated
from fewsound.detection.anomalies import Anomaly
from fewsound.detection.differences import Difference
from fewsound.detection.events import Continuation, Event
from fewsound.files import csv_text

SUFFIXES = {"audacity": ".txt", "raven": ".Table.1.selections.txt", "csv": ".csv", "json": ".jsonl"}
CSV_COLUMNS = ("path", "start", "end", "label", "confidence")
RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Annotation", "Confidence", "Begin Path"),
)


@dataclass
class EventFormatter:
    """Formats the events of one table, each as a line with its line break.

    Attributes:
        format: A key of SUFFIXES, or "text": Audacity's form with any further columns, which Audacity ignores.
        alarms: Whether the events are those of an alarm, and so say how the sound differs from normal.
        several: Whether the table covers several recordings, so that every line must name its own.
        elapsed: The seconds in the table's earlier recordings. Raven counts time from the start of the first.
    """

    format: str
    alarms: bool = False
    several: bool = False
    elapsed: float = 0.0
    _selections: int = 0

    def header(self) -> str:
        if self.format == "raven":
            more = *["File Offset (s)"] * self.several, *["Differences"] * self.alarms
            return tab_separated(*RAVEN_COLUMNS, *more) + "\n"
        return csv_text([(*CSV_COLUMNS, *["differences"] * self.alarms)]) if self.format == "csv" else ""

    def line(self, event: Event, path: str, rate: int) -> str:
        """`path` and `rate` are those of the event's recording."""
        start, end, confidence = round(event.start, 3), round(event.end, 3), round(event.confidence, 4)
        differences = event.differences if isinstance(event, Anomaly) else ()
        described = ["; ".join(map(str, differences))] * self.alarms
        if self.format == "csv":
            return csv_text([(path, start, end, event.label, confidence, *described)])
        if self.format == "json":
            fields = {"start": start, "end": end, "label": event.label, "confidence": confidence}
            fields |= {"continued": True} if isinstance(event, Continuation) else {}
            fields |= {"differences": _as_json(differences)} if self.alarms else {}
            return json.dumps(({"path": path} if self.several else {}) | fields) + "\n"
        if self.format == "raven":
            self._selections += 1
            times = f"{self.elapsed + start:.3f}", f"{self.elapsed + end:.3f}"
            cells = self._selections, "Spectrogram 1", 1, *times, 0.0, rate / 2, _as_text(str(event.label)), confidence
            source = path if path == "-" else Path(path).absolute()
            return tab_separated(*cells, source, *[f"{start:.3f}"] * self.several, *described) + "\n"
        more = described if self.format == "text" and differences else []
        return tab_separated(*[path] * self.several, f"{start:.3f}", f"{end:.3f}", event.label, *more) + "\n"


def _as_json(differences: Sequence[Difference]) -> list[dict[str, Any]]:
    return [{name: round(value, 3) for name, value in asdict(difference).items()} for difference in differences]


def _as_text(cell: str) -> str:
    """Raven tables are often opened as spreadsheets, where a cell's first character can begin a formula or a quote."""
    if re.match(r'[ "]*[=+@-]', cell):
        return f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if cell.startswith('"') else cell
