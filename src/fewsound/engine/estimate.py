"""How long training will take, from a few real steps of each kind of job."""

import gc
import time
from collections.abc import Hashable, Sequence

from fewsound.engine.job import Workload
from fewsound.engine.job_batches import JobBatch
from fewsound.engine.machine import configure_torch

TIMING_SECONDS = 0.1


def seconds_needed(batches: Sequence[JobBatch]) -> float:
    """The wall time of the batches' training. The time that processes spend exchanging gradients is left out."""
    speeds: dict[Hashable, float] = {}
    total = 0.0
    for batch in batches:
        times = []
        for load in filter(None, (job.process_workload(batch.processes) for job in batch.pending)):
            key = (load.kind, batch.threads)
            if key not in speeds:
                speeds[key] = _examples_per_second(load, batch)
                _release_gpu_memory(batch.device)
            times.append(load.examples / speeds[key])
        total += max([sum(times) / batch.workers, *times])
    return total


def _examples_per_second(load: Workload, batch: JobBatch) -> float:
    import torch

    configure_torch(batch.threads, batch.device)
    device = torch.device(batch.device)
    step, examples = load.make_step(device)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < TIMING_SECONDS:  # the first step only warms up
        started = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - started)
    return examples * len(times[1:]) / sum(times[1:])


def _release_gpu_memory(device: str) -> None:
    """torch would keep the timed step's memory cached in this process, although other processes need it to train."""
    import torch

    if device != "cpu":
        gc.collect()
        torch.cuda.empty_cache()


def format_duration(seconds: float) -> str:
    """A round figure with its unit, such as "3 hours"."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
