"""The machine that a step or worker runs on."""

import os
import threading
import time
from collections.abc import Callable

from fewsound.errors import FewsoundError
from fewsound.threads import cores


def find_device(wanted: str) -> str:
    """The device that a value of --device means here."""
    if wanted == "cpu":
        return wanted
    import torch

    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if (torch.device(wanted).index or 0) >= torch.cuda.device_count():
        raise FewsoundError(f"--device {wanted}: torch finds {torch.cuda.device_count()} CUDA devices")
    return wanted


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


def configure_torch(threads: int, device: str) -> None:
    """Set this process's number of threads and its current GPU."""
    import torch

    torch.set_num_threads(min(threads, cores()))
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)


def watch(gone: Callable[[], bool], leave: Callable[[], object] = lambda: os._exit(1)) -> None:
    """Call `leave` from a background thread as soon as `gone()`, so that no job outlives the run that started it."""

    def wait() -> None:
        while not gone():
            time.sleep(0.1)
        leave()

    threading.Thread(target=wait, daemon=True).start()
