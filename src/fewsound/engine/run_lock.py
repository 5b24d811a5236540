"""A step's ties to the run.sh that started it: they share the lock of the work directory, and end together."""

import fcntl
import os
import signal
import time
from pathlib import Path

from fewsound.engine.machine import watch
from fewsound.errors import FewsoundError

LOCK_DESCRIPTOR = 9  # run.sh holds exp/.lock open, so that the lock outlasts each step
GRACE_SECONDS = 2


def lock(work: Path) -> None:
    """Allows for the time that the steps of a killed run take to end."""
    deadline = time.monotonic() + GRACE_SECONDS + 1
    while True:
        try:
            return fcntl.flock(LOCK_DESCRIPTOR, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise FewsoundError(f"another run is using {work}; wait, or choose another --work") from None
            time.sleep(0.05)


def end_with_run() -> None:
    """Stop as on Ctrl-C, which cancels jobs elsewhere too, when told to or when run.sh has gone."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)

    def leave() -> None:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    run = int(os.environ.get("FEWSOUND_RUN", os.getppid()))
    watch(lambda: os.getppid() != run, leave)
