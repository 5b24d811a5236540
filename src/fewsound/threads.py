"""Working on many clips at once."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

_TURN = threading.RLock()  # torch's number of threads belongs to the process, so callers take turns


def cores() -> int:
    """Those that this process may run on, or fewer if a container's quota or OMP_NUM_THREADS says so."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
        counts.append(-(-quota // period))
    with suppress(ValueError):
        counts.append(int(os.environ.get("OMP_NUM_THREADS", "")))
    return max(1, min(counts))


class Pool(ThreadPoolExecutor):
    """Leaving its block drops the work that has not begun."""

    def __init__(self, threads: int, initializer: Callable[[], object] | None = None) -> None:
        super().__init__(threads, initializer=initializer)
        self.threads = threads

    def __exit__(self, *error: object) -> None:
        self.shutdown(cancel_futures=True)

    def results(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """In order. Few tasks are taken ahead, so that memory stays bounded."""
        if self.threads == 1:
            yield from (task() for task in tasks)
            return
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(self.submit(task))
            if len(running) > 4 * self.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def clip_threads() -> Iterator[Pool]:
    """torch's threads, each with clips of its own: faster than sharing a clip, and the same on any number of cores."""
    import torch

    with _TURN:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with Pool(min(threads, cores()), lambda: torch.set_num_threads(1)) as pool:
                yield pool
        finally:
            torch.set_num_threads(threads)
