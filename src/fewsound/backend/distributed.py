"""Training in several processes that torchrun started. Outside `process_group`, a process works alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn

from fewsound.errors import FewsoundError


def size() -> int:
    """The number of processes."""
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    """This process's number. Only rank 0 writes files."""
    return distributed.get_rank() if size() > 1 else 0


def rank_seed(*seed: object) -> tuple[object, ...]:
    """The parts of a seed, extended so that each process has its own random stream."""
    return (*seed, rank()) if rank() else seed


@contextmanager
def process_group(device: str, gpus: Sequence[int] = ()) -> Iterator[str]:
    """Join the process group, if torchrun started this process, and yield this process's device.

    Unless `device` is the CPU, each process takes one of the GPUs whose numbers are in `gpus`.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device != "cpu":
        if int(os.environ["LOCAL_WORLD_SIZE"]) > len(gpus):
            raise FewsoundError(f"each process needs a GPU of its own, and torch can use {len(gpus)}")
        device = f"cuda:{gpus[int(os.environ['LOCAL_RANK'])]}"
        torch.cuda.set_device(device)
    distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    yield device
    distributed.barrier()
    distributed.destroy_process_group()


def data_parallel(module: nn.Module) -> nn.Module:
    """Wrap `module` so that its gradients are averaged over the processes."""
    return nn.parallel.DistributedDataParallel(module) if size() > 1 else module


def mean(values: Tensor) -> Tensor:
    """The mean over the processes. `values` is overwritten with their sum."""
    if size() > 1:
        distributed.all_reduce(values)
    return values / size()


def all_gather(rows: Tensor) -> Tensor:
    """Concatenate the rows of all processes.

    The gradient of this process's rows is scaled by the number of processes. If each process computes the same loss on
    the result, the average of their gradients is then the gradient of that loss.
    """
    if size() == 1:
        return rows
    parts = [torch.empty_like(rows) for _ in range(size())]
    distributed.all_gather(parts, rows.detach().contiguous())
    parts[rank()] = rows.detach() + size() * (rows - rows.detach())
    return torch.cat(parts)
