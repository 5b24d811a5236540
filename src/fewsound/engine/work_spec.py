"""What the workers of one batch are asked to do."""

import json
import pkgutil
from functools import lru_cache
from typing import Any

from fewsound.config import Config
from fewsound.engine.job_source import JobSource


class WorkSpec(Config, frozen=True):
    """Stored as JSON in the batch's queue."""

    source: str  # the JobSource's class, as "module:name"
    arguments: dict[str, Any]  # for its from_arguments
    jobs: tuple[str, ...]  # names, in the order in which to start them
    device: str
    gpus: tuple[int, ...]  # if any, the workers take these in turn instead of `device`
    threads: int  # in each process
    processes: int  # for each job; more than one means torchrun
    progress_to_stderr: bool

    def rebuild_source(self) -> JobSource:
        """The same object for successive batches of one source."""
        return _rebuild(self.source, json.dumps(self.arguments))


@lru_cache(maxsize=1)
def _rebuild(source: str, arguments: str) -> JobSource:
    return pkgutil.resolve_name(source).from_arguments(json.loads(arguments))
