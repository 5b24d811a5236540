"""Working on many clips at once."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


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


class _TorchThreads:
    """torch's number of threads belongs to the process. Callers that overlap share the number that the first found."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.callers, self.threads = threading.Lock(), 0, 1

    @contextmanager
    def borrowed(self) -> Iterator[int]:
        import torch

        with self.lock:
            if not self.callers:
                self.threads = torch.get_num_threads()
            self.callers += 1
            _use_one_thread()
        try:
            yield self.threads
        finally:
            with self.lock:
                self.callers = max(0, self.callers - 1)
                torch.set_num_threads(self.threads)


_TORCH_THREADS = _TorchThreads()


def _use_one_thread() -> None:
    import torch

    torch.get_num_threads()  # a new thread's first call would otherwise replace the setting with the process's
    torch.set_num_threads(1)


def _after_fork() -> None:
    """OpenMP's threads do not survive a fork, and a child that waits for them hangs for good."""
    _TORCH_THREADS.reset()
    if "torch" in sys.modules:
        _use_one_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def clip_threads() -> Iterator[Pool]:
    """torch's threads, each with clips of its own: faster than sharing a clip, and the same on any number of cores."""
    with _TORCH_THREADS.borrowed() as threads, Pool(min(threads, cores()), _use_one_thread) as pool:
        yield pool
