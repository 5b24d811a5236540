"""How long training will take, from a few real steps of each kind of job."""

import time
from collections.abc import Hashable, Sequence

from fewsound.engine.job import Workload
from fewsound.engine.job_batches import JobBatch

TIMING_SECONDS = 0.1


def seconds_needed(job_batches: Sequence[JobBatch]) -> float:
    speeds: dict[Hashable, float] = {}
    total = 0.0
    for batch in job_batches:
        times = []
        for load in filter(None, (job.workload() for job in batch.pending)):
            key = (load.kind, batch.threads)
            if key not in speeds:
                speeds[key] = _examples_per_second(load, batch)
            times.append(load.examples / speeds[key] / batch.processes)
        total += max([sum(times) / batch.workers, *times])
    return total


def _examples_per_second(load: Workload, batch: JobBatch) -> float:
    import torch

    torch.set_num_threads(batch.threads)
    device = torch.device(batch.device)
    step, examples = load.make_step(device)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < TIMING_SECONDS:  # the first step only warms up
        started = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - started)
    return examples * len(times[1:]) / sum(times[1:])


def format_duration(seconds: float) -> str:
    """A round figure with its unit, such as "3 hours"."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
