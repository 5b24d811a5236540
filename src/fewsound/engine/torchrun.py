"""One job in several processes on this machine: starting torchrun, and what each of its processes runs."""

import logging
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from fewsound.engine.job_log import run_logged
from fewsound.engine.machine import find_device, start_watchdog
from fewsound.engine.queue import Queue
from fewsound.engine.work_spec import WorkSpec
from fewsound.threads import cores

MODULE = "fewsound.engine.torchrun"


def launch(queue: Queue, number: int, spec: WorkSpec, log: Path) -> str:
    """Run a job of the queue, and return what went wrong, if anything did."""
    command = [sys.executable, "-P", "-m", "torch.distributed.run", f"--nproc-per-node={spec.processes}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1", "--local-addr=127.0.0.1"]
    command += ["--no-python", sys.executable, "-P", "-m", MODULE, str(queue.folder), str(number)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = loopback | os.environ | {"OMP_NUM_THREADS": str(min(spec.threads, cores()))}
    errors = log.with_suffix(".torchrun.log")
    errors.parent.mkdir(parents=True, exist_ok=True)
    with errors.open("wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=file, env=environment)
    assert process.stdin is not None
    with process.stdin:  # the processes end when this pipe closes, however this worker dies
        code = process.wait()
    return (_problem(queue, number) or f"torchrun ended with status {code}; see {errors}") if code else ""


def _problem(queue: Queue, number: int) -> str:
    return status.problem if (status := queue.status(number)) else ""


def _run_rank(queue: Queue, number: int) -> None:
    start_watchdog(lambda: not os.read(0, 1))
    with queue.registered_worker() as spec:
        if spec is None:
            return
        source, name = spec.rebuild_source(), spec.jobs[number]
        work = partial(source.jobs_by_name()[name].execute_distributed, find_device(spec.device))
        if os.environ["RANK"] != "0":
            logging.disable(logging.WARNING)
            name += f".process{os.environ['RANK']}"
        if problem := run_logged(work, name, source.log_path(name)):
            if not _problem(queue, number):  # the first failure causes the others
                queue.update(number, problem=problem)
            os._exit(1)


if __name__ == "__main__":
    _run_rank(Queue(Path(sys.argv[1])), int(sys.argv[2]))
