"""A worker takes jobs from a queue until none is left, so a grid pays for few Python start-ups.

Given a queue and its own log, it serves that queue, on any machine. Given nothing, it serves those named on its input.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

from fewsound.engine import torchrun
from fewsound.engine.job_log import log_path, logged, say
from fewsound.engine.machine import find_device, use_threads, watch
from fewsound.engine.queue import Queue
from fewsound.program import program
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan


@cache
def _plan(options: Options) -> Plan:
    return Plan(options)


def work(queue: Queue, plan: Plan | None = None, worker_log: str = "") -> dict[int, str]:
    """Returns the problems of the jobs that failed here, which a full disk may keep out of the queue."""
    problems = {}
    with queue.attended() as order:
        if not order:
            return {}
        plan = plan or _plan(Options.parse(order["options"], queue.folder))
        jobs = {plan.name(job): job for job in plan.jobs(order["stage"])}
        device = find_device(order["device"])
        use_threads(order["threads"], device)
        for number, name in enumerate(order["jobs"]):
            if not queue.claim(number, worker_log=worker_log):
                continue
            started = time.monotonic()
            if order["processes"] > 1:
                problem = torchrun.launch(queue, number, order, log_path(plan.exp, name))
            else:
                problem = logged(partial(jobs[name].execute, device), name, log_path(plan.exp, name))
            outcome = "FAILED" if problem else f"{time.monotonic() - started:.1f} s"
            say(line := f"[{number + 1}/{len(order['jobs'])}] {name}: {outcome}")
            queue.note(number, line=line, problem=problem)
            problems[number] = problem
    return problems


def _serve_input() -> None:
    """The input ends when the step does, however it was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folders = SimpleQueue[str]()

    def listen() -> None:
        for line in sys.stdin:
            folders.put(json.loads(line))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        with suppress(OSError):  # the step meets the same trouble, and reports it
            work(Queue(Path(folders.get())))


if __name__ == "__main__":
    with program():
        if len(sys.argv) == 1:
            _serve_input()
        given = Queue(Path(sys.argv[1]))
        watch(lambda: given.closed, lambda: os._exit(0))
        work(given, worker_log=sys.argv[2])
