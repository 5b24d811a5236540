#!/usr/bin/env python3
"""Kill the demo at random moments, rerun it, and compare its results with an unbroken run's.

Usage: tests/kills.py COUNT [options of run.sh]
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from helpers import processes_in, run_sh, started, weights


class Outcome(NamedTuple):
    moment: float
    stage: str
    same: bool
    strays: list


def outputs(work):
    patterns = ("exp/*.csv", "exp/report/*.csv", "exp/*/*/*/score/predictions.csv")
    tables = {path.relative_to(work): path.read_bytes() for pattern in patterns for path in work.glob(pattern)}
    return tables, weights(work, baseline=True)


def killed(work, arguments, moment, send):
    """The stage that a fresh run had reached; nothing if it had ended."""
    shutil.rmtree(work, ignore_errors=True)
    with started("--work", work, *arguments) as run:
        time.sleep(moment)
        send(run.pid, signal.SIGKILL)
        stages = ["start", *(line for line in run.communicate()[0].splitlines() if line.startswith("== "))]
    return stages[-1] if run.returncode == -signal.SIGKILL else ""


def trials(folder, count, arguments):
    """In turn, all the run's processes are killed, or run.sh alone."""
    work, rng, began = folder / "work", random.Random(0), time.monotonic()
    run_sh("--work", work, *arguments)
    length, expected = time.monotonic() - began, outputs(work)
    for number in range(count):
        share = (number + rng.random()) / count
        while not (stage := killed(work, arguments, moment := share * length, os.kill if number % 2 else os.killpg)):
            length *= 0.9  # the run had ended by then
        strays = processes_in(work)
        run_sh("--work", work, *arguments)
        yield Outcome(round(moment, 1), stage, outputs(work) == expected, strays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        failures = 0
        for outcome in trials(Path(scratch), int(sys.argv[1]), sys.argv[2:]):
            print(outcome, flush=True)
            failures += not outcome.same or bool(outcome.strays)
    sys.exit(f"{failures} failed" if failures else 0)
