"""Notes, warnings and errors about a data set."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A note is for information. A warning may make scores misleading. An error stops training or scoring."""

    severity: Literal["note", "warning", "error"]
    message: str

    def __str__(self) -> str:
        return self.message if self.severity == "note" else f"{self.severity.capitalize()}: {self.message}"


def note(message: str) -> Finding:
    return Finding("note", message)


def warning(message: str) -> Finding:
    return Finding("warning", message)
