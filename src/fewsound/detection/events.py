"""What a detector reports."""

from dataclasses import dataclass
from typing import Any

BACKGROUND = "background"  # a class of this name, in any case, gives no events
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Event:
    """A sound of one class. `start` and `end` are in seconds, and `confidence` is between 0 and 1."""

    start: float
    end: float
    label: Any
    confidence: float


@dataclass(frozen=True)
class Continuation(Event):
    """A further piece of a lasting state in a stream. It starts where the previous piece with its label ended."""


def is_background(label: Any) -> bool:
    return str(label).lower() == BACKGROUND
