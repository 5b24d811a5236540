"""--cmd slurm: a job array for each batch, submitted through submitit with the requests in conf/slurm.yaml."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from fewsound.engine.job_batches import JobBatch
from fewsound.engine.launchers.base import POLL_SECONDS, Launcher, write_script
from fewsound.engine.launchers.settings import Request
from fewsound.engine.queue import Queue
from fewsound.errors import FewsoundError, counted
from fewsound.recipe.plan import Plan

LONGEST_PAUSE = 30  # seconds between questions to the controller
PATIENCE = 20  # questions in a row that it may leave unanswered
HOPELESS = re.compile("Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|PerJob")


def _become_worker(script: str) -> None:
    """submitit's handlers would ignore a cancellation, and end with the process that it runs."""
    import submitit

    os.execvp("bash", ["bash", script, str(submitit.JobEnvironment().paths.stdout)])


class Slurm(Launcher):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.conf = plan.settings.slurm
        if len(plan.options.cmd) > 1:
            raise FewsoundError("--cmd slurm takes no options: set them as in conf/slurm.yaml, through --config")
        if re.search(r"[%\\\n]", str(plan.exp)):
            raise FewsoundError(f"Slurm would take the % or \\ in {plan.exp} for a pattern; choose another --work")
        if missing := [name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)]:
            raise FewsoundError(f"--cmd slurm: cannot find Slurm's {', '.join(missing)} on this machine")

    def _request(self, batch: JobBatch) -> tuple[Request, int]:
        """What a process of the batch asks for, and its GPUs."""
        request = self.conf.training if batch.trains else self.conf.features if batch.stage < 2 else self.conf.scoring
        wanted = int("cuda" in batch.device) if request.gpus is None else request.gpus
        return request, 0 if batch.device == "cpu" else wanted

    def fitted(self, batch: JobBatch) -> JobBatch:
        request, gpus = self._request(batch)
        workers = min(len(batch.pending), self.plan.options.nj or self.conf.workers)
        return replace(batch, workers=workers, threads=request.cpus, device=batch.device if gpus else "cpu")

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        array, queue.first_log = self._submit(batch, queue)
        cores = counted(batch.threads * batch.processes, "core")
        print(
            f"Slurm job {array}: {counted(batch.workers, 'task')} of {cores}",
            flush=True,
        )
        try:
            _wait(array, queue, len(batch.pending))
        except BaseException:
            _slurm("scancel", array)
            raise
        _slurm("scancel", "--state=PENDING", array)  # tasks that would find nothing left to do
        return {}

    def _submit(self, batch: JobBatch, queue: Queue) -> tuple[str, Path]:
        import submitit

        (request, gpus), processes = self._request(batch), batch.processes
        options = {name.replace("-", "_"): value for name, value in (self.conf.sbatch | request.sbatch).items()}
        executor = submitit.SlurmExecutor(self.plan.exp / "log" / "slurm", python=shlex.join([sys.executable, "-P"]))
        executor.update_parameters(
            job_name=f"fewsound-stage{batch.stage}",
            cpus_per_task=request.cpus * processes,
            mem=f"{math.ceil(1024 * request.memory_gb * processes)}M",
            gres=f"gpu:{gpus * processes}" if gpus else None,
            time=math.ceil(60 * request.hours),
            additional_parameters={name: value for name, value in options.items() if value is not False},
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
        )
        try:
            tasks = executor.submit_array([partial(_become_worker, str(write_script(queue)))] * batch.workers)
        except submitit.core.utils.FailedJobError as error:
            raise FewsoundError(f"Slurm refused the job; its requests are in conf/slurm.yaml. {error}") from None
        return tasks[0].job_id.partition("_")[0], tasks[0].paths.stdout


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True)


def _wait(array: str, queue: Queue, count: int) -> None:
    """Until every job has ended or no task is left. squeue is asked, as not every cluster keeps accounts."""
    started, due, unanswered, told = time.monotonic(), 0.0, 0, {"None"}
    while not queue.relay(count):
        time.sleep(POLL_SECONDS)
        if (waited := time.monotonic() - started) < due:
            continue
        due = waited + min(LONGEST_PAUSE, 1 + waited / 10)
        answer = _slurm("squeue", "--noheader", "--jobs", array, "--format=%T %r")
        tasks = [line.split(maxsplit=1) for line in answer.stdout.splitlines()]
        unanswered = unanswered + 1 if answer.returncode and "Invalid job id" not in answer.stderr else 0
        if unanswered > PATIENCE:
            raise FewsoundError(f"Slurm does not answer: {answer.stderr.strip()}")
        if not (tasks or unanswered):
            queue.relay(count)
            return
        if all(state == "PENDING" for state, _ in tasks) and (reasons := {reason for _, reason in tasks} - told):
            told |= reasons
            if hopeless := next(filter(HOPELESS.search, reasons), None):
                raise FewsoundError(f"Slurm can never start this job ({hopeless}); ask for less, as in conf/slurm.yaml")
            print(f"  waiting in Slurm's queue: {', '.join(sorted(reasons))}", flush=True)
