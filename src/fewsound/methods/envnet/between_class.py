"""Between-class learning: the training method of EnvNet-v2."""

import logging
import math
from typing import Any

import torch
from torch import Tensor

from fewsound.backend import distributed
from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.divergence import require_learning
from fewsound.backend.torch_setup import compute_dtype, seeded
from fewsound.backend.weights import require_finite
from fewsound.methods.envnet.network import EnvNet
from fewsound.methods.envnet.sampler import BetweenClassSampler
from fewsound.methods.envnet.settings import BetweenClassSettings

log = logging.getLogger(__name__)


class BetweenClassTrainer:
    """Nesterov SGD on the KL loss. Frozen layers keep their weights and batch-norm statistics."""

    def __init__(self, network: EnvNet, sampler: BetweenClassSampler, settings: BetweenClassSettings, frozen: int):
        self.network, self.sampler, self.settings = network, sampler, settings
        network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.hidden[:frozen].requires_grad_(False).eval()
        trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.SGD(
            trained.values(),
            settings.rate_at(1),
            settings.momentum,
            weight_decay=settings.weight_decay,
            nesterov=True,
            fused=True,
        )
        self.tensors = dict(network.state_dict())
        for name, weight in trained.items():
            velocity = self.optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            self.tensors[f"velocity.{name}"] = velocity
        self.parallel = distributed.data_parallel(network)
        self.dtype = compute_dtype(network.device)
        self.scaler = torch.amp.GradScaler(network.device.type, enabled=self.dtype == torch.float16)

    def step(self, size: int) -> Tensor:
        """Train on one batch, shared by all processes; return its summed loss and the count of right answers."""
        network, settings = self.network, self.settings
        part = math.ceil(size / distributed.size())
        inputs, targets = self.sampler.batch(part, network.output.out_features, settings.stretch, settings.gain_db)
        with torch.autocast(network.device.type, self.dtype, enabled=self.dtype != torch.float32):
            logits = self.parallel(inputs)
        loss = torch.nn.functional.kl_div(logits.float().log_softmax(1), targets, reduction="batchmean")
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return size * torch.stack([loss.detach(), (logits.argmax(1) == targets.argmax(1)).float().mean()])

    def train(self, seed: int, checkpoint: Checkpoint) -> list[dict[str, float]]:
        """Run the whole schedule and return a record of each epoch. An epoch has one mixture per clip."""
        state: dict[str, Any] = {"history": []}
        checkpoint.restore(self.tensors, state)
        history, clips, epochs = state["history"], len(self.sampler), self.settings.epochs
        sizes = [len(batch) for batch in torch.arange(clips).tensor_split(math.ceil(clips / self.settings.batch))]
        for epoch in range(len(history) + 1, epochs + 1):
            rate = self.optimizer.param_groups[0]["lr"] = self.settings.rate_at(epoch)
            with seeded(*distributed.rank_seed(seed, epoch)):
                totals = distributed.mean(torch.stack([self.step(size) for size in sizes]).sum(0))
            require_finite([totals])
            loss, accuracy = (totals / clips).tolist()
            history.append({"epoch": epoch, "rate": rate, "loss": loss, "accuracy": 100 * accuracy})
            log.info("epoch %d/%d: rate %.2g, loss %.3f, accuracy %.1f%%", epoch, epochs, rate, loss, 100 * accuracy)
            checkpoint.save(self.tensors, state)
        require_learning(history[-1]["loss"], self.network.output.out_features)
        self.network.eval()
        return history
