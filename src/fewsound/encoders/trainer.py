"""What the training of every encoder shares: the optimisers, the schedule, checkpoints and the contrastive loss."""

import logging
from collections.abc import Iterable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from fewsound.backend import distributed
from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.torch_setup import seeded
from fewsound.backend.weights import require_finite

log = logging.getLogger(__name__)

ROUND = 50  # steps between records and checkpoints


class Schedule(Protocol):
    @property
    def steps(self) -> int: ...
    @property
    def rate(self) -> float: ...
    @property
    def muon_rate(self) -> float: ...
    @property
    def weight_decay(self) -> float: ...


def share_at(step: int, steps: int) -> float:
    """The share of the full rates: a short rise, a plateau, and a straight fall over the last 70% of the steps."""
    return min((step + 1) / 25, 1, (1 - step / steps) / 0.7)


def _rows(weight: Tensor) -> Tensor:
    """A view of a linear or channels-last convolution weight with a row for each output."""
    return weight.detach().movedim(1, -1).view(len(weight), -1)


def info_nce(vectors: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """The loss and accuracy of picking out each take's partner, which is half of `vectors` away.

    In a distributed run, a take is picked out among those of all processes.
    """
    takes = torch.arange(distributed.size() * len(vectors), device=vectors.device).view(distributed.size(), 2, -1)
    partners = takes.flip(1).flatten()
    units = distributed.all_gather(nn.functional.normalize(vectors.float()))
    scores = (units @ units.T / temperature).fill_diagonal_(-torch.inf)
    return nn.functional.cross_entropy(scores, partners), (scores.argmax(1) == partners).float().mean()


class Trainer:
    """Muon moves the matrices of `inner`, a part of `model`, and AdamW the rest."""

    def __init__(self, model: nn.Module, inner: nn.Module, schedule: Schedule) -> None:
        self.model, self.schedule = model.train(), schedule
        self.matrices = {weight: _rows(weight) for weight in inner.parameters() if weight.ndim > 1}
        others = [weight for weight in self.model.parameters() if weight.requires_grad and weight not in self.matrices]
        self.optimizers = {
            torch.optim.Muon(self.matrices.values(), 0, schedule.weight_decay, 0.9): schedule.muon_rate,
            torch.optim.AdamW(others, 0, weight_decay=schedule.weight_decay, fused=True): schedule.rate,
        }
        for weight in (*self.matrices, *others):
            weight.grad = torch.zeros_like(weight)
        self._update(0)  # creates the optimisers' state, which a checkpoint holds
        self.tensors = dict(self.model.state_dict())
        for number, state in enumerate(state for optimizer in self.optimizers for state in optimizer.state.values()):
            self.tensors |= {f"optimizer.{number}.{name}": value for name, value in state.items()}

    def _update(self, share: float) -> None:
        for weight, rows in self.matrices.items():
            assert weight.grad is not None
            rows.grad = _rows(weight.grad)
        for optimizer, rate in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = share * rate
            optimizer.step()
        self.model.zero_grad()

    def advance(self, step: int) -> None:
        """Prepare the examples of this step."""

    def step(self, share: float = 1.0) -> Tensor:
        """Train on one batch at a share of the full rates; return the loss and accuracy."""
        raise NotImplementedError

    def train(self, seed: int, checkpoint: Checkpoint) -> list[dict[str, float]]:
        """Run the whole schedule and return a record of each round of steps."""
        state: dict[str, Any] = {"history": []}
        checkpoint.restore(self.tensors, state)
        history, steps = state["history"], self.schedule.steps
        for first in range(ROUND * len(history), steps, ROUND):
            done = min(first + ROUND, steps)
            loss, accuracy = self._round(range(first, done), seed).tolist()
            history.append({"step": done, "loss": loss, "accuracy": 100 * accuracy})
            log.info("step %d/%d: loss %.3f, accuracy %.1f%%", done, steps, loss, 100 * accuracy)
            checkpoint.save(self.tensors, state)
        self.model.eval()
        return history

    def _round(self, steps: Iterable[int], seed: int) -> Tensor:
        records = []
        for step in steps:
            self.advance(step)
            with seeded(*distributed.rank_seed(seed, step)):
                records.append(self.step(share_at(step, self.schedule.steps)))
        require_finite([*records, *self.model.parameters()])
        return torch.stack(records).mean(0)
