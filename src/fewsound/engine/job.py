"""A job makes one folder, which is reused only while the fingerprint of its inputs matches."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from fewsound.engine.machine import usable_gpus
from fewsound.engine.provenance import provenance
from fewsound.files import RECORD, read_json, write_bytes, write_json
from fewsound.hashing import checksum, fingerprint

if TYPE_CHECKING:
    import torch

    from fewsound.backend.checkpoint import Checkpoint

State = Literal["done", "stale", "missing"]


@dataclass(frozen=True)
class JobContext:
    """Where a running job works: it writes its files into `out`."""

    out: Path
    checkpoint_path: Path
    device_name: str

    @property
    def device(self) -> torch.device:
        import torch

        return torch.device(self.device_name)

    @property
    def checkpoint(self) -> Checkpoint:
        from fewsound.backend.checkpoint import Checkpoint

        return Checkpoint(self.checkpoint_path)


@dataclass(frozen=True)
class Workload:
    """The amount of training in a job, for the time estimate. Jobs with the same `kind` have the same speed.

    `make_step(device)` sets up training on random data. It returns a function that runs one step, and the number of
    examples in a step.
    """

    kind: Hashable
    examples: int
    make_step: Callable[[torch.device], tuple[Callable[[], object], int]]


class Job:
    """A unit of work that writes one folder. A subclass sets `kind` and `folder`, and defines `inputs` and `run`.

    Jobs are compared by identity, so a dataclass needs `eq=False`.
    """

    kind: ClassVar[str]  # raise its number when a change in the code makes older outputs wrong or unreadable
    inline: ClassVar[bool] = False  # whether it is so quick that it runs in the calling process, not in a worker
    distributed: ClassVar[bool] = False  # whether several processes can run it together, under torchrun
    request: ClassVar[Literal["features", "scoring"]] = "scoring"  # Slurm resources, if it has no workload

    folder: Path
    needs: Sequence[Job] = ()

    def inputs(self) -> dict[str, Any]:
        """All that the output depends on, apart from `needs`. No paths: a work directory may move."""
        raise NotImplementedError

    def run(self, context: JobContext) -> None:
        """Write the output files into `context.out`."""
        raise NotImplementedError

    def workload(self) -> Workload | None:
        """The size of the job, if it trains in steps."""
        return None

    def process_workload(self, processes: int) -> Workload | None:
        """The workload of one process, when `processes` run the job together. A distributed job overrides this."""
        return self.workload()

    def uses_gpu(self) -> bool:
        """Whether the job runs on --device. Other jobs share the cores, and leave the GPU alone."""
        return True

    @property
    def follows(self) -> Sequence[Job]:
        """The jobs that must run first."""
        return self.needs

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.kind, self.inputs(), [job.fingerprint for job in self.needs])

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / RECORD)

    def state(self) -> State:
        """Done, stale (made from other inputs) or missing (absent or damaged). This changes nothing on disk."""
        record = self.record
        if not {"fingerprint", "files"} <= record.keys():
            return "missing"
        if record["fingerprint"] != self.fingerprint:
            return "stale"
        present = all(self.has(name, size) for name, size in record["files"].items())
        intact = present and all(_file_checksum(path) == expected for path, _, expected in self._touched_files(record))
        return "done" if intact else "missing"

    def restore_file_times(self) -> None:
        """Reset the modification times of intact files, which copying changes, so that `state` need not read them."""
        for path, written, expected in self._touched_files(self.record):
            with suppress(OSError):
                if _file_checksum(path) == expected:
                    os.utime(path, ns=(written, written))

    def amend(self, name: str, content: bytes) -> None:
        """Replace one file of a finished job, and bring the record up to date so that the job stays done."""
        path, record = self.folder / name, self.record
        write_bytes(path, content)
        record["files"][name] = len(content)
        _checksums(record)[name] = [path.stat().st_mtime_ns, checksum([content])]
        write_json(self.folder / RECORD, record)

    def _touched_files(self, record: dict[str, Any]) -> Iterator[tuple[Path, int, int]]:
        """The output files whose time is not the recorded one, each with its recorded time and checksum."""
        for name, (written, expected) in _checksums(record).items():
            if (path := self.folder / name).exists() and path.stat().st_mtime_ns != written:
                yield path, written, expected

    def has(self, name: str, size: int) -> bool:
        """Whether an output file is present with its recorded size."""
        path = self.folder / name
        return path.is_file() and path.stat().st_size == size

    def _context(self, device: str) -> JobContext:
        staging = self.folder.with_name(f".{self.folder.name}.partial")
        return JobContext(staging / "out", staging / f"{self.fingerprint}.checkpoint", device)

    def execute_distributed(self, device: str) -> None:
        """As `execute`, in each of the processes that torchrun started. Only rank 0's files are kept."""
        from fewsound.backend import distributed

        with distributed.process_group(device, () if device == "cpu" else usable_gpus()) as own_device:
            if not distributed.rank():
                return self.execute(own_device)
            with tempfile.TemporaryDirectory() as scratch:
                return self.run(replace(self._context(own_device), out=Path(scratch)))

    def execute(self, device: str = "cpu") -> None:
        """Run in a staging folder, from a checkpoint of the same inputs if there is one, then rename into place."""
        started, context = time.monotonic(), self._context(device)
        staging = context.out.parent
        for leftover in staging.iterdir() if staging.exists() else ():
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover != context.checkpoint_path:
                leftover.unlink()
        context.out.mkdir(parents=True)
        try:
            self.run(context)
        except Exception:
            shutil.rmtree(context.out, ignore_errors=True)  # the disk may be full
            raise
        files = {
            path.relative_to(context.out).as_posix(): path for path in sorted(context.out.rglob("*")) if path.is_file()
        }
        record = {
            "job": self.kind,
            "fingerprint": self.fingerprint,
            "inputs": self.inputs(),
            "needs": [job.fingerprint for job in self.needs],
            "seconds": round(time.monotonic() - started, 2),
            "device": device,
            **provenance(),
            "files": {name: path.stat().st_size for name, path in files.items()},
            "checksums": {name: [path.stat().st_mtime_ns, _file_checksum(path)] for name, path in files.items()},
        }
        write_json(context.out / RECORD, record)
        if self.folder.exists():
            self.folder.rename(staging / "replaced")
        context.out.rename(self.folder)
        shutil.rmtree(staging)


def _checksums(record: dict[str, Any]) -> dict[str, list[int]]:
    """The time and checksum of each output file."""
    return record.get("checksums", record.get("seals", {}))  # 0.3.0 wrote them as "seals"


def _file_checksum(path: Path) -> int:
    with path.open("rb") as file:
        return checksum(iter(lambda: file.read(1 << 18), b""))
