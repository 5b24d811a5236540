"""How long training will take, from a few real steps of each kind of job."""

import time
from collections.abc import Hashable, Sequence

from fewsound.recipe.job import Workload
from fewsound.recipe.waves import Wave

REHEARSAL_SECONDS = 0.1


def seconds_needed(waves: Sequence[Wave]) -> float:
    speeds: dict[Hashable, float] = {}
    total = 0.0
    for wave in waves:
        times = []
        for load in filter(None, (job.workload() for job in wave.pending)):
            key = (load.kind, wave.threads)
            if key not in speeds:
                speeds[key] = _examples_per_second(load, wave)
            times.append(load.examples / speeds[key] / wave.processes)
        total += max([sum(times) / wave.workers, *times])
    return total


def _examples_per_second(load: Workload, wave: Wave) -> float:
    import torch

    torch.set_num_threads(wave.threads)
    device = torch.device(wave.device)
    step, examples = load.rehearse(device)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < REHEARSAL_SECONDS:  # the first step only warms up
        started = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - started)
    return examples * len(times[1:]) / sum(times[1:])


def spoken(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
