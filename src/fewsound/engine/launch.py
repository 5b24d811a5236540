"""Running jobs through the launcher that --cmd names."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from fewsound.engine.job import Job
from fewsound.engine.job_batches import JobBatch, job_batches
from fewsound.engine.job_log import progress_stream, tail
from fewsound.engine.job_source import JobSource
from fewsound.engine.launchers.base import Launcher
from fewsound.engine.launchers.kaldi import Kaldi
from fewsound.engine.launchers.local import Local
from fewsound.engine.launchers.slurm import Slurm
from fewsound.engine.machine import usable_gpus
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue
from fewsound.engine.work_spec import WorkSpec
from fewsound.errors import refuse_all

SHOWN_LOGS = 3  # later failures only name their logs


def make_launcher(source: JobSource, options: LaunchOptions) -> Launcher:
    """The launcher for `options.cmd`. Raises FewsoundError if it could not start workers; writes nothing."""
    kind = Local if options.cmd == ("local",) else Slurm if options.cmd[0] == "slurm" else Kaldi
    return kind(source, options)


def run_jobs(source: JobSource, options: LaunchOptions, jobs: Sequence[Job] | None = None) -> None:
    """Run the jobs of `source` that are not done, or only those among `jobs`.

    When a job fails, the rest of its batch still runs. A FewsoundError then lists the failures with their logs.
    """
    jobs = source.jobs() if jobs is None else jobs
    for job in jobs:
        job.restore_file_times()
    batches = job_batches(jobs, options, source.longest_first)
    with progress_stream(options.progress_to_stderr), closing(make_launcher(source, options)) as launcher:
        if count := sum(len(batch.pending) for batch in batches):
            print(f"{count} of {len(jobs)} jobs to run", flush=True)
        elif jobs:
            print(f"all {len(jobs)} jobs are up to date", flush=True)
        for batch in batches:
            if batch.pending[0].inline:
                for job in batch.pending:
                    job.execute()
            else:
                _run_batch(launcher.adjust(batch), launcher)


def _run_batch(batch: JobBatch, launcher: Launcher) -> None:
    source, options = launcher.source, launcher.options
    any_gpu = batch.device != "cpu" and options.device in ("auto", "cuda")
    spread = options.on_this_machine and any_gpu and batch.processes == 1
    spec = WorkSpec(
        source=f"{type(source).__module__}:{type(source).__qualname__}",
        arguments=dict(source.arguments()),
        jobs=tuple(map(source.name, batch.pending)),
        device=batch.device,
        gpus=usable_gpus() if spread else (),
        threads=batch.threads,
        processes=batch.processes,
        progress_to_stderr=options.progress_to_stderr,
    )
    with Queue.opened(source.log_dir, spec) as queue:
        problems, failures = launcher.run(batch, queue), list[str]()
        for number, (name, job) in enumerate(zip(spec.jobs, batch.pending, strict=True)):
            if job.state() != "done":
                problem, logs = _failure(queue, number, source.log_path(name))
                problem = problems.get(number) or problem
                length = None if len(failures) < SHOWN_LOGS else 1
                shown = [line for log in logs for line in tail(log, problem)[:length]]
                failures.append("\n    ".join([f"{name}: {problem}", *shown]))
    refuse_all("jobs that failed; the same command does only these again", failures)


def _failure(queue: Queue, number: int, log: Path) -> tuple[str, list[Path]]:
    """Why a job is not done, and the logs that tell more."""
    status = queue.status(number)
    if status is None:
        return "no worker took it, or the disk is full", [queue.first_log] if queue.first_log else []
    if status.summary:
        return status.problem or "its inputs changed while it ran", [log]
    killed = "its worker was cancelled or killed (if for memory, lower --nj or ask for more)"
    return killed, [log, Path(status.worker_log)]
