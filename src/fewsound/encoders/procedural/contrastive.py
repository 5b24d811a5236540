"""Pre-training the encoder: it learns to pick out, in a batch of scenes, the other take of the same patch."""

import torch
from torch import Tensor, nn

from fewsound.backend import distributed
from fewsound.backend.torch_setup import autocast
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.scenes import Scenes
from fewsound.encoders.procedural.settings import ContrastiveSettings
from fewsound.encoders.trainer import Trainer, info_nce

PROJECTION = (256, 128)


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


class ContrastiveTrainer(Trainer):
    """InfoNCE on a projection of each stage in `settings.losses`. In a distributed run, each process has its scenes."""

    def __init__(self, network: ConvNetwork, scenes: Scenes, settings: ContrastiveSettings) -> None:
        self.network, self.scenes, self.settings, self.device = network, scenes, settings, scenes.device
        self.stages = tuple(sorted(settings.losses))
        model = Projector(network.train(), self.stages).to(self.device)
        self.parallel = distributed.data_parallel(model)
        super().__init__(model, network.stages[1:], settings)

    def advance(self, step: int) -> None:
        self.scenes.advance(step)

    def step(self, share: float = 1.0) -> Tensor:
        """Train on one batch at a share of the full rates; return the top stage's loss and accuracy."""
        power = self.scenes.batch()
        with autocast(self.device):
            projected = self.parallel(power)
        total = power.new_zeros(())
        for stage, vectors in zip(self.stages, projected, strict=True):
            loss, accuracy = info_nce(vectors, self.settings.temperature)
            total = total + self.settings.losses[stage] * loss
        total.backward()
        self._update(share)
        return torch.stack([loss.detach(), accuracy])
