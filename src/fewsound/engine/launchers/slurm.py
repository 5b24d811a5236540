"""--cmd slurm: a job array for each batch, submitted through submitit."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fewsound.engine.job_batches import JobBatch
from fewsound.engine.job_source import JobSource
from fewsound.engine.launchers.base import POLL_SECONDS, Launcher, write_script
from fewsound.engine.launchers.settings import Request
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue
from fewsound.errors import FewsoundError, counted

MAX_POLL_SECONDS = 30  # between calls of squeue
MAX_FAILED_POLLS = 20  # in a row
NEVER_STARTS = re.compile("Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|PerJob")
HOW_TO_ASK = 'change the request with sbatch options, as in --cmd "slurm --mem=2G", or in a recipe\'s conf/slurm.yaml'


def _sbatch_options(words: Sequence[str]) -> dict[str, str | bool]:
    """The words after `slurm` in --cmd: `--name=value`, `--name value` or `--flag`."""
    options: dict[str, str | bool] = {}
    name = ""  # the last option, if the next word may be its value
    for word in words:
        if match := re.fullmatch(r"--([a-z][a-z-]*)(?:=(.+))?", word):
            options[match[1]], name = match[2] or True, "" if match[2] else match[1]
        elif name and re.fullmatch(r"[^-\n].*", word):
            options[name], name = word, ""
        else:
            raise FewsoundError(f"--cmd slurm takes sbatch's long options, such as --partition=long, and not '{word}'")
    return options


def _become_worker(script: str) -> None:
    """Replace submitit's process with a worker, because submitit's signal handlers would ignore a cancellation."""
    import submitit

    os.execvp("bash", ["bash", script, str(submitit.JobEnvironment().paths.stdout)])


class Slurm(Launcher):
    def __init__(self, source: JobSource, options: LaunchOptions) -> None:
        super().__init__(source, options)
        self.conf, self.sbatch = options.slurm, _sbatch_options(options.cmd[1:])
        if re.search(r"[%\\\n]", str(source.log_dir)):
            raise FewsoundError(f"Slurm would take the % or \\ in {source.log_dir} for a pattern; choose another path")
        if missing := [name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)]:
            raise FewsoundError(f"--cmd slurm: cannot find Slurm's {', '.join(missing)} on this machine")
        if not find_spec("submitit"):
            raise FewsoundError("--cmd slurm needs the package submitit: pip install submitit")

    def _request(self, batch: JobBatch) -> tuple[Request, int]:
        """The request for one process of the batch, and its number of GPUs."""
        request = self.conf.training if batch.trains else getattr(self.conf, batch.pending[0].request)
        wanted = int("cuda" in batch.device) if request.gpus is None else request.gpus
        return request, 0 if batch.device == "cpu" else wanted

    def adjust(self, batch: JobBatch) -> JobBatch:
        request, gpus = self._request(batch)
        workers = min(len(batch.pending), self.options.nj or self.conf.workers)
        return replace(batch, workers=workers, threads=request.cpus, device=batch.device if gpus else "cpu")

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        array, queue.first_log = self._submit(batch, queue)
        cores = counted(batch.threads * batch.processes, "core")
        print(f"Slurm job {array}: {counted(batch.workers, 'task')} of {cores}", flush=True)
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
        layers = (self.conf.sbatch, request.sbatch, self.sbatch)
        options = {name.replace("-", "_"): value for layer in layers for name, value in layer.items()}
        executor = submitit.SlurmExecutor(self.source.log_dir / "slurm", python=shlex.join([sys.executable, "-P"]))
        executor.update_parameters(
            job_name=f"fewsound-{self.source.title}",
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
            raise FewsoundError(f"Slurm refused the job; {HOW_TO_ASK}. {error}") from None
        return tasks[0].job_id.partition("_")[0], tasks[0].paths.stdout


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True)


def _wait(array: str, queue: Queue, count: int) -> None:
    """Wait until every job has ended or no task is left. This polls squeue, as not every cluster has sacct."""
    started, due, unanswered, shown = time.monotonic(), 0.0, 0, {"None"}
    while not queue.print_progress(count):
        time.sleep(POLL_SECONDS)
        if (waited := time.monotonic() - started) < due:
            continue
        due = waited + min(MAX_POLL_SECONDS, 1 + waited / 10)
        answer = _slurm("squeue", "--noheader", "--jobs", array, "--format=%T %r")
        tasks = [line.split(maxsplit=1) for line in answer.stdout.splitlines()]
        unanswered = unanswered + 1 if answer.returncode and "Invalid job id" not in answer.stderr else 0
        if unanswered > MAX_FAILED_POLLS:
            raise FewsoundError(f"Slurm does not answer: {answer.stderr.strip()}")
        if not (tasks or unanswered):
            queue.print_progress(count)
            return
        if all(state == "PENDING" for state, _ in tasks) and (reasons := {reason for _, reason in tasks} - shown):
            shown |= reasons
            if reason := next(filter(NEVER_STARTS.search, reasons), None):
                raise FewsoundError(f"Slurm can never start this job ({reason}); {HOW_TO_ASK}")
            print(f"  waiting in Slurm's queue: {', '.join(sorted(reasons))}", flush=True)
