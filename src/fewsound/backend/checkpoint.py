"""Saving and restoring a training loop."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound.backend import distributed
from fewsound.backend.weights import read_tensors, write_tensors

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 1.0  # seconds
TIME_SHARE = 0.02  # the most time that saving may take


class Checkpoint:
    """A loop's tensors and JSON state in one file. Without a path, nothing is saved.

    No random state is kept: loops derive their seeds from the position that the state records.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.due = time.monotonic() + SHORTEST_INTERVAL

    def restore(self, tensors: Mapping[str, Tensor], state: dict[str, Any]) -> None:
        """Overwrite `tensors` and `state` in place, if there is something to resume from."""
        if self.path is None or not self.path.exists():
            return
        try:
            saved, text = read_tensors(self.path)
            values = {name: saved[name].view_as(tensor) for name, tensor in tensors.items()}
            state.update(json.loads(text))
        except (KeyError, RuntimeError, ValueError):
            log.warning("the checkpoint is damaged; starting this job again")
            return
        for name, tensor in tensors.items():
            tensor.detach().copy_(values[name])
        log.warning("resuming from the checkpoint")

    def save(self, tensors: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
        """Save, unless the last save is too recent."""
        started = time.monotonic()
        if self.path is None or started < self.due or distributed.rank():
            return
        write_tensors(self.path, tensors, json.dumps(state))
        self.due = started + max(SHORTEST_INTERVAL, (time.monotonic() - started) / TIME_SHARE)
