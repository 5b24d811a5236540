"""Running a stage's jobs through the launcher that --cmd names."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from fewsound.errors import refuse_all
from fewsound.recipe.job import Job
from fewsound.recipe.job_log import log_path, tail
from fewsound.recipe.launchers.base import Launcher
from fewsound.recipe.launchers.kaldi import Kaldi
from fewsound.recipe.launchers.local import Local
from fewsound.recipe.launchers.slurm import Slurm
from fewsound.recipe.plan import Plan
from fewsound.recipe.queue import Queue
from fewsound.recipe.waves import Wave, waves

SHOWN_LOGS = 3


def launcher_of(plan: Plan) -> Launcher:
    kind = Local if plan.options.local else Slurm if plan.options.cmd[0] == "slurm" else Kaldi
    return kind(plan)


def run_jobs(plan: Plan, jobs: Sequence[Job]) -> None:
    """Run those of `jobs` that are not done. A failure stops the stage once its wave has ended."""
    todo = waves(jobs, plan.options)
    if jobs:
        count = sum(len(wave.pending) for wave in todo)
        print(f"{count} of {len(jobs)} jobs to run" if count else f"all {len(jobs)} jobs are up to date", flush=True)
    with closing(launcher_of(plan)) as launcher:
        for wave in todo:
            if wave.pending[0].light:
                for job in wave.pending:
                    job.execute()
            else:
                _run_wave(plan, launcher.fitted(wave), launcher)


def _run_wave(plan: Plan, wave: Wave, launcher: Launcher) -> None:
    names = [plan.name(job) for job in wave.pending]
    order = {"stage": wave.stage, "jobs": names, "options": plan.options, "device": wave.device}
    with Queue.opened(plan.exp / "log", order | {"threads": wave.threads, "processes": wave.processes}) as queue:
        problems, failures = launcher.run(wave, queue), list[str]()
        for number, job in enumerate(wave.pending):
            if job.state() != "done":
                problem, logs = _failure(queue, number, log_path(plan.exp, names[number]))
                problem = problems.get(number) or problem
                shown = [
                    line for log in logs for line in tail(log, problem)[: None if len(failures) < SHOWN_LOGS else 1]
                ]
                failures.append("\n    ".join([f"{names[number]}: {problem}", *shown]))
    refuse_all("jobs that failed; the same command does only these again", failures)


def _failure(queue: Queue, number: int, log: Path) -> tuple[str, list[Path]]:
    """Why a job is not done, and the logs that tell more."""
    notes = queue.notes(number)
    if not notes:
        return "no worker took it, or the disk is full", [queue.first_log] if queue.first_log else []
    if "line" in notes:
        return notes["problem"] or "its inputs changed while it ran", [log]
    return "its worker was cancelled or killed (if for memory, lower --nj or ask for more)", [
        log,
        Path(notes["worker_log"]),
    ]
