"""Working on many clips at once."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_TURN = threading.RLock()  # the number of threads belongs to the process, so callers take turns


@contextmanager
def clip_threads() -> Iterator[ThreadPoolExecutor]:
    """torch's threads, each with clips of its own: faster than sharing a clip, and the same on any number of cores."""
    with _TURN:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)
