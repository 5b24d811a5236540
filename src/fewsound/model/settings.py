"""What planning must know of a model folder, without importing torch."""

from typing import Literal

DESCRIPTION = "model.json"
Pooling = Literal["mean", "log", "vote"]
