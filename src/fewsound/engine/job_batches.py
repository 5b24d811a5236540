"""The order in which jobs run, and how the cores and GPUs are shared among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from fewsound.engine.job import Job
from fewsound.engine.machine import find_device
from fewsound.engine.options import LaunchOptions
from fewsound.threads import cores

# The most workers by default. Each holds a network or data of its own in memory.
MAX_TRAINING_WORKERS, MAX_OTHER_WORKERS = 4, 16


@dataclass(frozen=True)
class JobBatch:
    """Independent jobs that need the same resources. Each takes `processes` processes of `threads` threads."""

    pending: Sequence[Job]
    trains: bool
    workers: int
    processes: int
    threads: int
    device: str


class _Group(NamedTuple):
    """What the jobs of a batch have in common. Batches run in the sort order of this."""

    depth: int  # the length of the longest chain of jobs that must run first
    needs_worker: bool
    no_training: bool
    processes: int
    device: str


def job_batches(jobs: Sequence[Job], options: LaunchOptions, longest_first: bool = False) -> list[JobBatch]:
    """Batches of the jobs that are not done, in an order in which they can run."""
    undone = {job for job in jobs if job.state() != "done"}
    if not undone:
        return []
    members, groups = set(jobs), defaultdict(list)

    @cache
    def depth(job: Job) -> int:
        return max((depth(earlier) + 1 for earlier in job.follows if earlier in members), default=0)

    @cache
    def device() -> str:
        """Workers on other machines resolve `auto` for themselves."""
        return find_device(options.device) if options.on_this_machine else options.device

    for job in jobs:
        processes = options.nproc if job.distributed else 1
        job_device = device() if job.uses_gpu() and not job.inline else "cpu"
        groups[_Group(depth(job), not job.inline, job.workload() is None, processes, job_device)].append(job)
    batches = []
    for group in sorted(groups):
        pending = [job for job in groups[group] if job in undone]
        if longest_first:  # so that no worker is left alone with a long job at the end
            pending.sort(key=lambda job: -load.examples if (load := job.workload()) else 0)
        if pending:
            batches.append(_batch(group, pending, len(groups[group]), options))
    return batches


def _batch(group: _Group, pending: Sequence[Job], total: int, options: LaunchOptions) -> JobBatch:
    """Choose the numbers of workers and threads, by dividing the cores among all `total` jobs, finished or not.

    A resumed job then has the same number of threads, and so the same rounding, as in an uninterrupted run.
    """
    trains, available = not group.no_training, max(1, cores() // group.processes)
    on_cpu = min(available, MAX_TRAINING_WORKERS if trains else MAX_OTHER_WORKERS)
    wanted = options.nj or (1 if "cuda" in group.device else on_cpu)
    slots = min(total, wanted, available if options.on_this_machine else wanted)
    threads = max(1, available // slots)
    return JobBatch(pending, trains, min(slots, len(pending)), group.processes, threads, group.device)
