"""The pass over shuffled frames that RBM and DNN training share."""

import logging
from collections.abc import Mapping
from functools import reduce
from typing import Any, Protocol

import torch
from torch import Tensor

from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.weights import require_finite
from fewsound.features.frames import FrameStream
from fewsound.hashing import derive_seed
from fewsound.methods.dbn.settings import FrameSampling

log = logging.getLogger(__name__)


class Learner(Protocol):
    """`tensors` and `state` are all that must survive a restart."""

    @property
    def tensors(self) -> Mapping[str, Tensor]: ...

    state: dict[str, Any]

    def reseed(self, seed: int) -> None: ...

    def step(self, frames: Tensor, labels: Tensor) -> Tensor:
        """Learn from a batch; return statistics that are means over its frames."""


def run_epoch(
    learner: Learner, stream: FrameStream, sampling: FrameSampling, seed: int, checkpoint: Checkpoint
) -> list[float]:
    """Run or finish an epoch, with a checkpoint between buffers, and return the means of its statistics."""
    done: list[list[float]] = learner.state.setdefault("buffers", [])
    steps = max(1, sampling.epoch_frames(stream.frames) // (sampling.batch * stream.buffers))
    for index in range(len(done), stream.buffers):
        checkpoint.save(learner.tensors, learner.state)
        if stream.buffers > 1:
            log.info("epoch %d, buffer %d/%d", len(learner.state["history"]) + 1, index + 1, stream.buffers)
        buffer = stream.buffer(index, seed)
        order = buffer.random_order(steps * sampling.batch, derive_seed(seed, index, "order"))
        learner.reseed(derive_seed(seed, index, "samples"))
        # Summed as they come: thousands of small tensors kept between the large ones would fragment the heap.
        statistics = (
            reduce(torch.add, (learner.step(*batch) for batch in buffer.batches(sampling.batch, order))) / steps
        )
        require_finite([statistics, *learner.tensors.values()])
        done.append(statistics.tolist())
        del buffer  # before the next one is loaded
    return torch.tensor(learner.state.pop("buffers")).mean(0).tolist()
