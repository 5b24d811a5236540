"""The machine that a step or worker runs on."""

import os
import threading
import time

from fewsound.errors import FewsoundError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def end_with(parent: int) -> None:
    """Exit once the parent process has gone, however it was killed, so that no training is left running."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
