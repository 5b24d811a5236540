"""The machine that a step or worker runs on."""

import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache

from fewsound.errors import FewsoundError
from fewsound.threads import cores


def find_device(wanted: str) -> str:
    """The torch device that a value of --device means on this machine.

    `auto` is the first GPU that this build of torch can use, or else the CPU. Asking for any other GPU is an error.
    """
    if wanted == "cpu":
        return wanted
    import torch

    usable, count = usable_gpus(), torch.cuda.device_count()
    if wanted == "auto":
        if usable:
            return f"cuda:{usable[0]}" if usable[0] else "cuda"
        if torch.cuda.is_available():
            _warn_once(f"using the CPU, because {_no_kernels(0)}")
        return "cpu"
    number = torch.device(wanted).index or 0
    if number >= count or not torch.cuda.is_available():
        raise FewsoundError(f"--device {wanted}: torch finds {count if torch.cuda.is_available() else 0} CUDA devices")
    if number not in usable:
        raise FewsoundError(f"--device {wanted}: {_no_kernels(number)}")
    return wanted


def usable_gpus() -> tuple[int, ...]:
    """The numbers of the visible GPUs for which this build of torch has kernels."""
    import torch

    if not torch.cuda.is_available():
        return ()
    with warnings.catch_warnings(action="ignore"):  # torch's own warning about such a GPU fills a screen
        built = torch.cuda.get_arch_list()
        return tuple(
            n for n in range(torch.cuda.device_count()) if _runs_on(built, torch.cuda.get_device_capability(n))
        )


def _runs_on(architectures: Sequence[str], capability: tuple[int, int]) -> bool:
    """NVIDIA's compatibility rules for the entries of `torch.cuda.get_arch_list()`.

    Binary code (sm_86) runs on later minor versions of its major one, and PTX (compute_90) on any later GPU.
    The suffix `f` limits either to its major version, and `a` to its exact version.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(architectures))
    for kind, major, minor, suffix in targets:
        version = (int(major), int(minor))
        portable = (kind, suffix) == ("compute", "") or (version[0] == capability[0] and suffix != "a")
        if capability == version or (capability > version and portable):
            return True
    return not targets  # a ROCm build has no sm_ or compute_ targets


def _no_kernels(number: int) -> str:
    import torch

    major, minor = torch.cuda.get_device_capability(number)
    return (
        f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(number)} (compute capability "
        f"{major}.{minor}); to use that GPU, install a build of torch that supports it"
    )


@cache
def _warn_once(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


def configure_torch(threads: int, device: str) -> None:
    """Set this process's number of threads and its current GPU."""
    import torch

    torch.set_num_threads(min(threads, cores()))
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)


def start_watchdog(should_stop: Callable[[], bool], stop: Callable[[], object] = lambda: os._exit(1)) -> None:
    """Poll `should_stop` in a background thread, then call `stop`, so that no job outlives the run that started it."""

    def wait() -> None:
        while not should_stop():
            time.sleep(0.1)
        stop()

    threading.Thread(target=wait, daemon=True).start()
