"""How a worker in another process, or on another machine, gets the same jobs as the process that planned them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from fewsound.engine.job import Job


class JobSource(ABC):
    """A list of jobs that can be rebuilt from JSON. Subclasses must be importable by their module and name.

    Attributes:
        root: An absolute path that holds every job's folder. A job is named by its path from here.
        log_dir: An absolute path for logs and queues. Kaldi's launchers run in its parent.
        title: A plain word that names the launchers' logs and the Slurm jobs.
        longest_first: Whether the jobs with most training start first. Otherwise they start in their given order.
    """

    root: Path
    log_dir: Path
    title: str
    longest_first: bool = False

    @abstractmethod
    def jobs(self) -> Sequence[Job]:
        """All the jobs, finished or not."""

    @abstractmethod
    def arguments(self) -> Mapping[str, Any]:
        """What `from_arguments` needs. It is sent as JSON, so paths arrive as strings and settings as dicts."""

    @classmethod
    @abstractmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Rebuild the source. A worker does this once, so the source may hold what its jobs share, such as a model."""

    def name(self, job: Job) -> str:
        return job.folder.relative_to(self.root).as_posix()

    def jobs_by_name(self) -> dict[str, Job]:
        return {self.name(job): job for job in self.jobs()}

    def log_path(self, name: str) -> Path:
        """The log of the job with this name. The tree of logs mirrors the job folders beside `log_dir`."""
        folder, beside = self.root / name, self.log_dir.parent
        return self.log_dir / f"{folder.relative_to(beside) if folder.is_relative_to(beside) else name}.log"
