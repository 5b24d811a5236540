"""A job makes one folder, which is reused only while the fingerprint of its inputs matches."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from fewsound.files import RECORD, read_json, write_json
from fewsound.hashing import fingerprint
from fewsound.recipe.provenance import provenance

if TYPE_CHECKING:
    import torch

    from fewsound.training.checkpoint import Checkpoint

State = Literal["done", "stale", "missing"]


@dataclass(frozen=True)
class Bench:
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
        from fewsound.training.checkpoint import Checkpoint

        return Checkpoint(self.checkpoint_path)


@dataclass(frozen=True)
class Workload:
    """Training examples to get through. Jobs with the same `kind` have the same speed.

    `rehearse(device)` sets the training up on random data, and returns a step and the examples in it.
    """

    kind: Hashable
    examples: int
    rehearse: Callable[[torch.device], tuple[Callable[[], object], int]]


class Job:
    stage: ClassVar[int]
    kind: ClassVar[str]  # raise its number when a change in the code alters what the job makes
    light: ClassVar[bool] = False  # quicker to run in place than to send to a worker

    folder: Path
    needs: Sequence[Job] = ()

    def inputs(self) -> dict[str, Any]:
        """All that the output depends on, apart from `needs`. No paths: a work directory may move."""
        raise NotImplementedError

    def run(self, bench: Bench) -> None:
        raise NotImplementedError

    def workload(self) -> Workload | None:
        return None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.kind, self.inputs(), [job.fingerprint for job in self.needs])

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / RECORD)

    def state(self) -> State:
        record = self.record
        if record and record["fingerprint"] != self.fingerprint:
            return "stale"
        whole = record and all(self.has(name, size) for name, size in record["files"].items())
        return "done" if whole else "missing"

    def has(self, name: str, size: int) -> bool:
        path = self.folder / name
        return path.is_file() and path.stat().st_size == size

    def execute(self, device: str = "cpu") -> None:
        """Run beside the folder, from a checkpoint of the same inputs if there is one, then rename into place."""
        started = time.monotonic()
        staging = self.folder.with_name(f".{self.folder.name}.partial")
        bench = Bench(staging / "out", staging / f"{self.fingerprint}.checkpoint", device)
        for leftover in staging.iterdir() if staging.exists() else ():
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover != bench.checkpoint_path:
                leftover.unlink()
        bench.out.mkdir(parents=True)
        self.run(bench)
        files = sorted(path for path in bench.out.rglob("*") if path.is_file())
        record = {
            "job": self.kind,
            "fingerprint": self.fingerprint,
            "inputs": self.inputs(),
            "needs": [job.fingerprint for job in self.needs],
            "seconds": round(time.monotonic() - started, 2),
            "device": device,
            **provenance(),
            "files": {path.relative_to(bench.out).as_posix(): path.stat().st_size for path in files},
        }
        write_json(bench.out / RECORD, record)
        if self.folder.exists():
            self.folder.rename(staging / "replaced")
        bench.out.rename(self.folder)
        shutil.rmtree(staging)
