"""A folder through which workers, on any machines, take a batch's jobs and say how each ended."""

import fcntl
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from fewsound.files import read_json, write_json

ORDER = "order.json"


class Queue:
    """It is open while its order exists. A job is claimed by making the folder with its number."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._told = folder, set[int]()
        self.first_log: Path | None = None  # of the first worker, which explains why none took a job

    @classmethod
    @contextmanager
    def opened(cls, logs: Path, order: Mapping[str, Any]) -> Iterator[Self]:
        logs.mkdir(parents=True, exist_ok=True)
        queue = cls(Path(tempfile.mkdtemp(prefix="queue.", dir=logs)))
        try:
            write_json(queue.folder / ORDER, order)
            yield queue
        finally:
            queue.close()

    @classmethod
    def close_abandoned(cls, logs: Path) -> None:
        """Stop the workers that a killed run left on other machines."""
        for folder in logs.glob("queue.*"):
            cls(folder).close()

    def close(self) -> None:
        (self.folder / ORDER).unlink(missing_ok=True)
        self.wait_for_workers()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def closed(self) -> bool:
        return not (self.folder / ORDER).exists()

    @contextmanager
    def attended(self) -> Iterator[dict[str, Any]]:
        """A worker's stay, which a lock shows. The order is empty if the queue has closed."""
        with ExitStack() as stay:
            with suppress(FileNotFoundError):
                fcntl.flock(stay.enter_context((self.folder / f"{uuid.uuid4().hex}.worker").open("w")), fcntl.LOCK_EX)
            yield read_json(self.folder / ORDER)

    def wait_for_workers(self) -> None:
        for sign in self.folder.glob("*.worker"):
            with sign.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX)

    def claim(self, number: int, **facts: str) -> bool:
        try:
            (self.folder / str(number)).mkdir()  # atomic, on network file systems too
        except (FileExistsError, FileNotFoundError):
            return False
        self.note(number, **facts)
        return True

    def note(self, number: int, **facts: str) -> None:
        with suppress(OSError):  # on a full disk, the job's own error says more
            write_json(self.folder / str(number) / "notes.json", self.notes(number) | facts)

    def notes(self, number: int) -> dict[str, Any]:
        """`worker_log` once a job is claimed; `line` and `problem` once it has ended."""
        return read_json(self.folder / str(number) / "notes.json")

    def relay(self, count: int) -> bool:
        """Print the line of each job that has newly ended; return whether all have."""
        for number in sorted(set(range(count)) - self._told):
            if line := self.notes(number).get("line"):
                self._told.add(number)
                print(line, flush=True)
        return len(self._told) == count
