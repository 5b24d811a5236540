"""Pre-training the encoder: it learns to pick out, in a batch of scenes, the other take of the same patch."""

import logging
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from fewsound.backend import distributed
from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.torch_setup import autocast, seeded
from fewsound.backend.weights import require_finite
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.scenes import Scenes
from fewsound.encoders.procedural.settings import ContrastiveSettings

log = logging.getLogger(__name__)

ROUND = 50  # steps between records and checkpoints
PROJECTION = (256, 128)


def _rows(weight: Tensor) -> Tensor:
    """A view of a linear or channels-last convolution weight with a row for each output."""
    return weight.detach().movedim(1, -1).view(len(weight), -1)


class Projector(nn.Module):
    """The network, and a projection of each of some stages."""

    def __init__(self, network: ConvNetwork, stages: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self.stages = network, stages
        hidden, size = PROJECTION
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Linear(2 * network.shape.widths[stage - 1], hidden, bias=False),
                nn.BatchNorm1d(hidden),
                nn.ReLU(),
                nn.Linear(hidden, size),
            )
            for stage in stages
        )

    def forward(self, power: Tensor) -> list[Tensor]:
        return [head(pooled) for head, pooled in zip(self.heads, self.network(power, self.stages), strict=True)]


class ContrastiveTrainer:
    """InfoNCE on a projection of each stage in `settings.losses`. Muon moves the matrices, and AdamW the rest.

    In a distributed run, each process has scenes of its own, and a take is picked out among those of all.
    """

    def __init__(self, network: ConvNetwork, scenes: Scenes, settings: ContrastiveSettings) -> None:
        self.network, self.scenes, self.settings, self.device = network.train(), scenes, settings, scenes.device
        self.stages = tuple(sorted(settings.losses))
        self.model = Projector(network, self.stages).to(self.device)
        self.parallel = distributed.data_parallel(self.model)
        self.matrices = {weight: _rows(weight) for weight in network.stages[1:].parameters() if weight.ndim > 1}
        others = [weight for weight in self.model.parameters() if weight not in self.matrices]
        self.optimizers = {
            torch.optim.Muon(self.matrices.values(), 0, settings.weight_decay, 0.9): settings.muon_rate,
            torch.optim.AdamW(others, 0, weight_decay=settings.weight_decay, fused=True): settings.rate,
        }
        for weight in self.model.parameters():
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

    def step(self, share: float = 1.0) -> Tensor:
        """Train on one batch at a share of the full rates; return the top stage's loss and accuracy."""
        power = self.scenes.batch()
        with autocast(self.device):
            projected = self.parallel(power)
        takes = torch.arange(distributed.size() * len(power), device=self.device).view(distributed.size(), 2, -1)
        partners = takes.flip(1).flatten()
        total = power.new_zeros(())
        for stage, vectors in zip(self.stages, projected, strict=True):
            units = distributed.all_gather(nn.functional.normalize(vectors.float()))
            scores = (units @ units.T / self.settings.temperature).fill_diagonal_(-torch.inf)
            loss = nn.functional.cross_entropy(scores, partners)
            total = total + self.settings.losses[stage] * loss
        total.backward()
        self._update(share)
        return torch.stack([loss.detach(), (scores.argmax(1) == partners).float().mean()])

    def train(self, seed: int, checkpoint: Checkpoint) -> list[dict[str, float]]:
        """Run the whole schedule and return a record of each round of steps."""
        state: dict[str, Any] = {"history": []}
        checkpoint.restore(self.tensors, state)
        history, steps = state["history"], self.settings.steps
        for first in range(ROUND * len(history), steps, ROUND):
            done = min(first + ROUND, steps)
            loss, accuracy = self._round(range(first, done), seed).tolist()
            history.append({"step": done, "loss": loss, "accuracy": 100 * accuracy})
            log.info("step %d/%d: loss %.3f, accuracy %.1f%%", done, steps, loss, 100 * accuracy)
            checkpoint.save(self.tensors, state)
        self.network.eval()
        return history

    def _round(self, steps: Iterable[int], seed: int) -> Tensor:
        records = []
        for step in steps:
            self.scenes.advance(step)
            with seeded(*distributed.rank_seed(seed, step)):
                records.append(self.step(self.settings.share_at(step)))
        require_finite([*records, *self.network.parameters()])
        return torch.stack(records).mean(0)
