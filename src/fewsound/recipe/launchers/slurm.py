"""--cmd slurm: a job array for each wave, submitted through submitit with the requests in conf/slurm.yaml."""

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

from fewsound.errors import FewsoundError, counted
from fewsound.recipe.launchers.base import POLL_SECONDS, Launcher, write_script
from fewsound.recipe.plan import Plan
from fewsound.recipe.queue import Queue
from fewsound.recipe.settings import Request
from fewsound.recipe.waves import Wave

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

    def _request(self, wave: Wave) -> tuple[Request, int]:
        """What a process of the wave asks for, and its GPUs."""
        request = self.conf.training if wave.trains else self.conf.features if wave.stage < 2 else self.conf.scoring
        wanted = int("cuda" in wave.device) if request.gpus is None else request.gpus
        return request, 0 if wave.device == "cpu" else wanted

    def fitted(self, wave: Wave) -> Wave:
        request, gpus = self._request(wave)
        workers = min(len(wave.pending), self.plan.options.nj or self.conf.workers)
        return replace(wave, workers=workers, threads=request.cpus, device=wave.device if gpus else "cpu")

    def run(self, wave: Wave, queue: Queue) -> dict[int, str]:
        array, queue.first_log = self._submit(wave, queue)
        print(
            f"Slurm job {array}: {counted(wave.workers, 'task')} of {counted(wave.threads * wave.processes, 'core')}",
            flush=True,
        )
        try:
            _wait(array, queue, len(wave.pending))
        except BaseException:
            _slurm("scancel", array)
            raise
        _slurm("scancel", "--state=PENDING", array)  # tasks that would find nothing left to do
        return {}

    def _submit(self, wave: Wave, queue: Queue) -> tuple[str, Path]:
        import submitit

        (request, gpus), processes = self._request(wave), wave.processes
        options = {name.replace("-", "_"): value for name, value in (self.conf.sbatch | request.sbatch).items()}
        executor = submitit.SlurmExecutor(self.plan.exp / "log" / "slurm", python=shlex.join([sys.executable, "-P"]))
        executor.update_parameters(
            job_name=f"fewsound-stage{wave.stage}",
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
            tasks = executor.submit_array([partial(_become_worker, str(write_script(queue)))] * wave.workers)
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
