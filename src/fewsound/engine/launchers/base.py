"""What every launcher has in common."""

import os
import shlex
import sys
from pathlib import Path

from fewsound.engine import worker
from fewsound.engine.job_batches import JobBatch
from fewsound.engine.job_source import JobSource
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue
from fewsound.files import write_text

WORKER = [sys.executable, "-P", "-m", worker.__name__]  # -P: never import from the user's current folder
POLL_SECONDS = 0.25
_PASSED_ON = ("PATH", "PYTHON", "MALLOC_", "OPENBLAS_", "LD_LIBRARY_PATH")  # slurm.pl passes on nothing but PATH


class Launcher:
    """Starts workers for a queue. The constructor raises FewsoundError if it could not do so."""

    def __init__(self, source: JobSource, options: LaunchOptions) -> None:
        self.source, self.options = source, options

    def adjust(self, batch: JobBatch) -> JobBatch:
        """The batch, with the workers, threads and device that it gets under this launcher."""
        return batch

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        """Wait until the workers have finished. Returns, by job number, errors that may not be in the queue."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop any workers that were kept for later batches."""


def write_script(queue: Queue) -> Path:
    """A script that starts a worker on another machine. It takes the launcher's log and the worker's number."""
    lines = [f"export {shlex.quote(f'{k}={v}')}" for k, v in os.environ.items() if k.startswith(_PASSED_ON)]
    lines += ["log=$1; [[ $log == /* ]] || log=$PWD/$log"]
    command = f'{shlex.join(WORKER)} "${{2:-1}}" {shlex.quote(str(queue.folder))} "$log"'
    lines += [f"cd {shlex.quote(str(Path.cwd()))} && exec {command}"]
    write_text(script := queue.folder / "work.sh", "\n".join(lines) + "\n")
    return script
