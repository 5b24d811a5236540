"""What every launcher has in common."""

import os
import shlex
import sys
from pathlib import Path

from fewsound.engine import worker
from fewsound.engine.job_batches import JobBatch
from fewsound.engine.queue import Queue
from fewsound.files import write_text
from fewsound.recipe.plan import Plan

WORKER = [sys.executable, "-P", "-m", worker.__name__]  # -P: the current folder is the user's, not a place for modules
POLL_SECONDS = 0.25
_PASSED_ON = ("PATH", "PYTHON", "MALLOC_", "OPENBLAS_", "LD_LIBRARY_PATH")  # slurm.pl passes on nothing but PATH


class Launcher:
    """Making one refuses what could not be launched."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def fitted(self, batch: JobBatch) -> JobBatch:
        """The batch, with the workers, threads and device that it gets here."""
        return batch

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        """Return once no worker is at work, with any problems that are not noted in the queue."""
        raise NotImplementedError

    def close(self) -> None:
        pass


def write_script(queue: Queue) -> Path:
    """A script that starts a worker on another machine. Its argument is the log that the launcher writes."""
    lines = [f"export {shlex.quote(f'{k}={v}')}" for k, v in os.environ.items() if k.startswith(_PASSED_ON)]
    lines += ["log=$1; [[ $log == /* ]] || log=$PWD/$log"]
    lines += [f'cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join([*WORKER, str(queue.folder)])} "$log"']
    write_text(script := queue.folder / "work.sh", "\n".join(lines) + "\n")
    return script
