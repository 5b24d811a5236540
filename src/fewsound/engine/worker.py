"""A worker takes jobs from a queue until none is left, so that many small jobs pay for few Python start-ups.

    python -m fewsound.engine.worker NUMBER QUEUE LOG    serves one queue, on any machine
    python -m fewsound.engine.worker NUMBER              serves the queues named on standard input

NUMBER counts the workers from 1, and chooses among the machine's GPUs.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from fewsound.engine import torchrun
from fewsound.engine.job_log import print_line, progress_stream, run_logged
from fewsound.engine.job_source import JobSource
from fewsound.engine.machine import configure_torch, find_device, start_watchdog
from fewsound.engine.queue import Queue
from fewsound.program import program


def work(queue: Queue, worker: int, source: JobSource | None = None, worker_log: str = "") -> dict[int, str]:
    """Run the queue's jobs until all are claimed.

    Returns the error of each job that it ran, by job number, because a full disk may prevent storing it in the queue.
    """
    problems = {}
    with queue.registered_worker() as spec, progress_stream(bool(spec and spec.progress_to_stderr)):
        if spec is None:
            return {}
        source = source or spec.rebuild_source()
        jobs = source.jobs_by_name()
        device = find_device(f"cuda:{spec.gpus[(worker - 1) % len(spec.gpus)]}" if spec.gpus else spec.device)
        configure_torch(spec.threads, device)
        for number, name in enumerate(spec.jobs):
            if not queue.claim(number, worker_log):
                continue
            started = time.monotonic()
            if spec.processes > 1:
                problem = torchrun.launch(queue, number, spec, source.log_path(name))
            else:
                problem = run_logged(partial(jobs[name].execute, device), name, source.log_path(name))
            outcome = "FAILED" if problem else f"{time.monotonic() - started:.1f} s"
            print_line(summary := f"[{number + 1}/{len(spec.jobs)}] {name}: {outcome}")
            queue.update(number, summary=summary, problem=problem)
            problems[number] = problem
    return problems


def _serve_input(worker: int) -> None:
    """Serve each queue named on standard input. That closes however the parent ends, and the worker then exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folders = SimpleQueue[str]()

    def listen() -> None:
        for line in sys.stdin:
            folders.put(json.loads(line))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        with suppress(OSError):  # the parent meets the same error, and reports it
            work(Queue(Path(folders.get())), worker)


if __name__ == "__main__":
    with program():
        if len(sys.argv) == 2:
            _serve_input(int(sys.argv[1]))
        given = Queue(Path(sys.argv[2]))
        start_watchdog(lambda: given.closed, lambda: os._exit(0))
        work(given, int(sys.argv[1]), worker_log=sys.argv[3])
