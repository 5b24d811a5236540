"""Running a stage's jobs: here, in local worker processes, or through one of Kaldi's launchers."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewsound.errors import FewsoundError, refuse_all
from fewsound.files import write_json, write_text
from fewsound.recipe import worker
from fewsound.recipe.job import Job
from fewsound.recipe.machine import cores, find_device
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan

DEFAULT_WORKERS = 4


@dataclass(frozen=True)
class Wave:
    """Jobs that do not depend on each other.

    Cores are shared out by all the wave's jobs, not the pending ones, so that a resumed job has the same
    number of threads, and so the same rounding, as an unbroken one.
    """

    pending: Sequence[Job]
    workers: int
    threads: int
    device: str


def waves(jobs: Sequence[Job], options: Options) -> list[Wave]:
    """The jobs that are not done, in the order in which they can run."""
    depths: dict[Job, int] = {}
    for job in jobs:
        depths[job] = max((depths[need] + 1 for need in job.needs if need in depths), default=0)
    found = []
    for depth in sorted(set(depths.values())):
        members = [job for job in jobs if depths[job] == depth]
        if pending := [job for job in members if job.state() != "done"]:
            device = "cpu" if members[0].stage < 2 or members[0].light else options.device
            if options.cmd == "local":  # a launcher's workers look at the machines that they land on
                device = find_device(device)
            slots = min(len(members), options.nj or (1 if "cuda" in device else min(cores(), DEFAULT_WORKERS)))
            found.append(Wave(pending, min(slots, len(pending)), max(1, cores() // slots), device))
    return found


def run_jobs(plan: Plan, jobs: Sequence[Job]) -> None:
    """Run those of `jobs` that are not done. A failure stops the stage once its wave has ended."""
    todo = waves(jobs, plan.options)
    if jobs:
        count = sum(len(wave.pending) for wave in todo)
        print(f"{count} of {len(jobs)} jobs to run" if count else f"all {len(jobs)} jobs are up to date", flush=True)
    for wave in todo:
        if wave.pending[0].light:
            for job in wave.pending:
                job.execute()
        else:
            _run_wave(plan, wave)


def _run_wave(plan: Plan, wave: Wave) -> None:
    jobs, logs = list(wave.pending), plan.exp / "log"
    if jobs[0].stage == 2:  # longest first, so that no worker is left alone with one at the end
        jobs.sort(key=lambda job: -load.examples if (load := job.workload()) else 0)
    logs.mkdir(parents=True, exist_ok=True)
    for abandoned in logs.glob("queue.*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="queue.", dir=logs, ignore_cleanup_errors=True) as name:
        queue = Path(name)
        order = {"stage": jobs[0].stage, "jobs": [plan.name(job) for job in jobs], "options": plan.options}
        write_json(queue / worker.ORDER, order | {"threads": wave.threads, "device": wave.device})
        command = [sys.executable, "-m", worker.__name__, str(queue)]
        hint = ""
        if plan.options.cmd != "local":
            hint = _run_with_launcher(plan, command, queue, wave)
        elif wave.workers > 1:
            _run_locally(command, wave.workers)
        else:
            worker.work(queue, plan)
        failures = [
            f"{plan.name(job)}: {worker.failure(queue, number)}{hint}"
            for number, job in enumerate(jobs)
            if job.state() != "done"
        ]
    refuse_all("jobs that failed", failures)


def _run_locally(command: list[str], workers: int) -> None:
    processes = [subprocess.Popen([*command, str(os.getpid())]) for _ in range(workers)]
    try:
        for process in processes:
            process.wait()
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _run_with_launcher(plan: Plan, command: list[str], queue: Path, wave: Wave) -> str:
    """Kaldi's launchers pass their words through a shell, so they get only plain, relative names."""
    write_text(queue / "work.sh", f"cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(command)}\n")
    launcher, *arguments = shlex.split(plan.options.cmd)
    if not (program := shutil.which(launcher)):
        raise FewsoundError(f"--cmd: cannot find the program {launcher}; the built-in launcher is 'local'")
    arguments = [str(Path(word).resolve()) if Path(word).is_file() else word for word in arguments]
    log = f"log/stage{wave.pending[0].stage}.JOB.log"
    job = [f"JOB=1:{wave.workers}", log, "bash", f"log/{queue.name}/work.sh"]
    subprocess.run([Path(program).absolute(), *arguments, *job], cwd=plan.exp, check=False)
    return f" (launcher logs: {plan.exp / log})"
