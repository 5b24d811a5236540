"""Running a stage's jobs through the launcher that --cmd names."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from fewsound.engine.job import Job
from fewsound.engine.job_batches import JobBatch, job_batches
from fewsound.engine.job_log import log_path, tail
from fewsound.engine.launchers.base import Launcher
from fewsound.engine.launchers.kaldi import Kaldi
from fewsound.engine.launchers.local import Local
from fewsound.engine.launchers.slurm import Slurm
from fewsound.engine.queue import Queue
from fewsound.errors import refuse_all
from fewsound.recipe.plan import Plan

SHOWN_LOGS = 3


def launcher_of(plan: Plan) -> Launcher:
    kind = Local if plan.options.local else Slurm if plan.options.cmd[0] == "slurm" else Kaldi
    return kind(plan)


def run_jobs(plan: Plan, jobs: Sequence[Job]) -> None:
    """Run those of `jobs` that are not done. A failure stops the stage once its batch has ended."""
    todo = job_batches(jobs, plan.options)
    if jobs:
        count = sum(len(batch.pending) for batch in todo)
        print(f"{count} of {len(jobs)} jobs to run" if count else f"all {len(jobs)} jobs are up to date", flush=True)
    with closing(launcher_of(plan)) as launcher:
        for batch in todo:
            if batch.pending[0].light:
                for job in batch.pending:
                    job.execute()
            else:
                _run_batch(plan, launcher.fitted(batch), launcher)


def _run_batch(plan: Plan, batch: JobBatch, launcher: Launcher) -> None:
    names = [plan.name(job) for job in batch.pending]
    order = {"stage": batch.stage, "jobs": names, "options": plan.options, "device": batch.device}
    with Queue.opened(plan.exp / "log", order | {"threads": batch.threads, "processes": batch.processes}) as queue:
        problems, failures = launcher.run(batch, queue), list[str]()
        for number, job in enumerate(batch.pending):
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
