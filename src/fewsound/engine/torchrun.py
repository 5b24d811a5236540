"""One job in a team of processes on this machine: starting torchrun, and what each of its processes runs."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fewsound.engine.job_log import log_path, logged
from fewsound.engine.machine import find_device, watch
from fewsound.engine.queue import Queue
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan
from fewsound.threads import cores

MODULE = "fewsound.engine.torchrun"


def launch(queue: Queue, number: int, order: Mapping[str, Any], log: Path) -> str:
    """Run a job of the queue, and return what went wrong, if anything did."""
    command = [sys.executable, "-P", "-m", "torch.distributed.run", f"--nproc-per-node={order['processes']}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1", "--local-addr=127.0.0.1"]
    command += ["--no-python", sys.executable, "-P", "-m", MODULE, str(queue.folder), str(number)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = loopback | os.environ | {"OMP_NUM_THREADS": str(min(order["threads"], cores()))}
    errors = log.with_suffix(".torchrun.log")
    errors.parent.mkdir(parents=True, exist_ok=True)
    with errors.open("wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=file, env=environment)
    assert process.stdin is not None
    with process.stdin:  # the team ends when its input does
        status = process.wait()
    return (
        (queue.notes(number).get("problem") or f"torchrun ended with status {status}; see {errors}") if status else ""
    )


def _take_part(queue: Queue, number: int) -> None:
    watch(lambda: not os.read(0, 1))
    with queue.attended() as order:
        plan, name = Plan(Options.parse(order["options"], queue.folder)), order["jobs"][number]
        job = next(job for job in plan.jobs(order["stage"]) if plan.name(job) == name)
        work = partial(job.execute_distributed, find_device(order["device"]))
        if os.environ["RANK"] != "0":
            logging.disable(logging.WARNING)
            name += f".process{os.environ['RANK']}"
        if problem := logged(work, name, log_path(plan.exp, name)):
            if not queue.notes(number).get("problem"):  # the first is the cause
                queue.note(number, problem=problem)
            os._exit(1)


if __name__ == "__main__":
    _take_part(Queue(Path(sys.argv[1])), int(sys.argv[2]))
