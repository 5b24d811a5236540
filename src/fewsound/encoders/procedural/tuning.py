"""Fine-tuning the upper stages of an encoder on labelled clips, with between-class mixing."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewsound.backend.divergence import require_learning
from fewsound.backend.torch_setup import autocast, seeded
from fewsound.backend.weights import require_finite
from fewsound.encoders.procedural.augment import Augmenter
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.settings import CNN_STAGES, TuningSettings
from fewsound.features.filterbank import filterbank

ROUND = 10  # steps in a record


class Tuner:
    """A temporary linear layer gives the loss. Batch-norm statistics move only in a network that has none yet."""

    def __init__(
        self,
        network: ConvNetwork,
        sounds: Sequence[Tensor],
        labels: Sequence[int],
        settings: TuningSettings,
        frozen: int,
    ) -> None:
        self.network, self.settings, self.device = network, settings, next(network.parameters()).device
        fbank, self.frames = network.description.fbank, settings.disturbance.frames
        self.augmenter = Augmenter(fbank, settings.disturbance, self.device)
        gap = (self.frames * fbank.shift,) * 2
        powers = [
            network.relative(filterbank(fbank)(nn.functional.pad(sound, gap))[None])[0].bfloat16() for sound in sounds
        ]
        self.tape = torch.cat(powers)[None].to(self.device)
        # Crops are centred on loud frames, and every class is drawn equally often.
        counts = torch.tensor(labels).bincount()
        loudness = [nn.functional.normalize(power.double().sum(1), 1, 0) for power in powers]
        self.chances = torch.cat([loud / counts[label] for loud, label in zip(loudness, labels, strict=True)]).cumsum(0)
        self.labels = torch.tensor(labels).repeat_interleave(torch.tensor([len(power) for power in powers]))
        width = 2 * network.shape.widths[-1]
        self.output = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, len(counts))).to(self.device)
        network.train(network.untrained).stages[:frozen].requires_grad_(False).eval()
        groups = [{"params": network.stages[frozen:].parameters()}, {"params": self.output.parameters()}]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        self.rates = [settings.scratch_rate if network.untrained else settings.rate, settings.scratch_rate]
        self.classes = len(counts)

    def step(self, share: float = 1.0) -> Tensor:
        """Train on one batch at a share of the full rates; return its loss and accuracy."""
        size = self.settings.batch
        centres = torch.searchsorted(self.chances, torch.rand(size, dtype=torch.float64) * self.chances[-1])
        targets = nn.functional.one_hot(self.labels[centres], self.classes).float().to(self.device)
        starts = (centres - self.frames // 2).to(self.device)
        crops = self.augmenter.moved(self.tape, 0 * starts, starts)
        other = 0.5 * torch.rand(size, 1, device=self.device) ** 2
        mixed = crops + crops.roll(1, 0) * (other / (1 - other))[..., None] ** 2
        targets = torch.lerp(targets, targets.roll(1, 0), other)
        with autocast(self.device):
            (pooled,) = self.network(self.augmenter.recorded(mixed), (CNN_STAGES,))
        logits = self.output(pooled)
        loss = nn.functional.cross_entropy(logits, targets)
        self.optimizer.zero_grad()
        loss.backward()
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = share * rate
        self.optimizer.step()
        return torch.stack([loss.detach(), (logits.argmax(1) == targets.argmax(1)).float().mean()])

    def train(self, seed: int) -> list[dict[str, float]]:
        """The rates rise for the first tenth of the steps and then fall to nothing."""
        steps = self.settings.steps
        with seeded(seed, "tuning"):
            records = torch.stack([self.step(min(10 * (n + 1) / steps, 1 - n / steps)) for n in range(steps)])
        require_finite([records, *self.network.parameters()])
        self.network.eval()
        rounds = [part.mean(0).tolist() for part in records.split(ROUND)]
        require_learning(rounds[-1][0], self.classes)
        return [{"epoch": n, "loss": loss, "accuracy": 100 * right} for n, (loss, right) in enumerate(rounds, 1)]
