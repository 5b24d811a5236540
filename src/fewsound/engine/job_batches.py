"""The order of a stage's jobs, and how the cores are shared among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from fewsound.engine.job import Job
from fewsound.engine.machine import find_device
from fewsound.recipe.options import Options
from fewsound.threads import cores

TRAINERS, OTHER_WORKERS = 4, 16  # the most workers by default; each holds a network or clips of its own


@dataclass(frozen=True)
class JobBatch:
    """Jobs that do not depend on each other, and either all train or all do not. A job takes `processes` of `threads`.

    Cores are shared out by all the batch's jobs, not the pending ones, so that a resumed job has the same
    number of threads, and so the same rounding, as an unbroken one.
    """

    pending: Sequence[Job]
    trains: bool
    workers: int
    processes: int
    threads: int
    device: str

    @property
    def stage(self) -> int:
        return self.pending[0].stage


def job_batches(jobs: Sequence[Job], options: Options) -> list[JobBatch]:
    """The jobs that are not done, in the order in which they can run."""
    undone = {job for job in jobs if job.state() != "done"}
    if not undone:
        return []
    members, kinds = set(jobs), defaultdict(list)

    @cache
    def depth(job: Job) -> int:
        return max((depth(earlier) + 1 for earlier in job.follows if earlier in members), default=0)

    for job in jobs:
        kinds[depth(job), not job.light, job.workload() is None, options.nproc if job.shareable else 1].append(job)
    return [
        _batch(kinds[kind], undone, kind[-1], options) for kind in sorted(kinds) if undone.intersection(kinds[kind])
    ]


def _batch(jobs: Sequence[Job], undone: set[Job], processes: int, options: Options) -> JobBatch:
    pending, trains = [job for job in jobs if job in undone], jobs[0].workload() is not None
    if jobs[0].stage == 2:  # longest first, so that no worker is left alone with one at the end
        pending.sort(key=lambda job: -load.examples if (load := job.workload()) else 0)
    device = "cpu" if jobs[0].stage < 2 or jobs[0].light else options.device
    if options.local:  # other workers look at the machines that they land on
        device = find_device(device)
    room = max(1, cores() // processes)
    wanted = options.nj or (1 if "cuda" in device else min(room, TRAINERS if trains else OTHER_WORKERS))
    slots = min(len(jobs), wanted, room if options.local else wanted)
    return JobBatch(pending, trains, min(slots, len(pending)), processes, max(1, room // slots), device)
