"""A folder through which workers, on any machines, take a batch's jobs and report how each ended."""

import fcntl
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fewsound.engine.work_spec import WorkSpec
from fewsound.files import read_json, write_json

SPEC, STATUS = "spec.json", "status.json"


@dataclass(frozen=True)
class JobStatus:
    """What is known of a job that a worker has claimed."""

    worker_log: str = ""
    summary: str = ""  # the line of progress to print; empty until the job has ended
    problem: str = ""


class Queue:
    """A queue is open while its WorkSpec file exists. A worker claims a job by making a folder with its number."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._printed = folder, set[int]()
        self.first_log: Path | None = None  # the first worker's log, shown if no worker took a job

    @classmethod
    @contextmanager
    def opened(cls, log_dir: Path, spec: WorkSpec) -> Iterator[Self]:
        log_dir.mkdir(parents=True, exist_ok=True)
        queue = cls(Path(tempfile.mkdtemp(prefix="queue.", dir=log_dir)))
        try:
            write_json(queue.folder / SPEC, dict(spec))
            yield queue
        finally:
            queue.close()

    @classmethod
    def close_abandoned(cls, log_dir: Path) -> None:
        """Stop the workers that a killed run left on other machines."""
        for folder in log_dir.glob("queue.*"):
            cls(folder).close()

    def close(self) -> None:
        (self.folder / SPEC).unlink(missing_ok=True)
        self.wait_for_workers()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def closed(self) -> bool:
        return not (self.folder / SPEC).exists()

    @contextmanager
    def registered_worker(self) -> Iterator[WorkSpec | None]:
        """Register a worker, and yield what it is to do, or None if the queue has closed.

        The worker's lock is held while it is alive; a free lock means that it has finished or died.
        """
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                lock = stack.enter_context((self.folder / f"{uuid.uuid4().hex}.worker").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            values = read_json(self.folder / SPEC)
            yield WorkSpec.parse(values, self.folder) if values else None

    def wait_for_workers(self) -> None:
        for path in self.folder.glob("*.worker"):
            with path.open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)

    def claim(self, number: int, worker_log: str) -> bool:
        """Take a job; False if another worker has it or the queue has closed."""
        try:
            (self.folder / str(number)).mkdir()  # atomic, on network file systems too
        except (FileExistsError, FileNotFoundError):
            return False
        self.update(number, worker_log=worker_log)
        return True

    def update(self, number: int, **changes: str) -> None:
        """Set some fields of a job's JobStatus."""
        path = self.folder / str(number) / STATUS
        with suppress(OSError):  # on a full disk, the job's own error says more
            write_json(path, read_json(path) | changes)

    def status(self, number: int) -> JobStatus | None:
        """None until a worker has claimed the job."""
        values = read_json(self.folder / str(number) / STATUS)
        return JobStatus(**values) if values else None

    def print_progress(self, count: int) -> bool:
        """Print a line for each job that has ended since the last call; return whether all `count` have ended."""
        for number in sorted(set(range(count)) - self._printed):
            if (status := self.status(number)) and status.summary:
                self._printed.add(number)
                print(status.summary, flush=True)
        return len(self._printed) == count
