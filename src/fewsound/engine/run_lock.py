"""One run at a time in a work directory.

A Python program uses `locked`. A shell script keeps the lock file open and has this module lock it:

    exec 9>>"$folder/.lock"
    python -m fewsound.engine.run_lock "$folder" <&9

The lock belongs to the open file, so it lasts until the script and its children have ended.
"""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fewsound.engine.machine import start_watchdog
from fewsound.errors import FewsoundError
from fewsound.program import program

GRACE_SECONDS = 2  # the time that a program has to clean up once its parent has gone


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the lock of `folder`, which is made if need be. Raises FewsoundError if another run holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as file:
        _acquire(file, folder)
        yield


def _acquire(file: IO[str], folder: Path) -> None:
    """Lock `file`, retrying for as long as the processes of a killed run can take to end."""
    deadline = time.monotonic() + GRACE_SECONDS + 1
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise FewsoundError(f"another run is using {folder}; wait, or choose another folder") from None
            time.sleep(0.05)


def interrupt_on_termination() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that jobs on other machines are cancelled too."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(number, signal.default_int_handler)


def end_with_parent(parent: int) -> None:
    """Terminate this process as soon as the process `parent` is no longer its parent."""

    def terminate() -> None:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    start_watchdog(lambda: os.getppid() != parent, terminate)


if __name__ == "__main__":
    with program():
        _acquire(sys.stdin, Path(sys.argv[1]))
