"""One layer of a deep belief network: a restricted Boltzmann machine trained by CD-1."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.fast_paths import accumulate, linear
from fewsound.features.frames import FrameStream
from fewsound.hashing import derive_seed
from fewsound.methods.dbn.frame_loop import run_epoch
from fewsound.methods.dbn.network import Layer, propagate, random_weights
from fewsound.methods.dbn.settings import RbmSettings

log = logging.getLogger(__name__)

MAX_NORM_RATIO = 2.0  # of the reconstruction to the data
PARAMETERS = ("weight", "hidden_bias", "visible_bias")


def sample_bernoulli(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """Ones and zeros. torch draws random numbers on one thread, so each sample uses only 16 bits, for speed."""
    words = probabilities.new_empty(-(-probabilities.numel() // 4), dtype=torch.int64).random_(
        -(2**63), None, generator=generator
    )
    steps = words.view(torch.uint16)[: probabilities.numel()].view(probabilities.shape)
    return steps.float().add_(0.5).mul_(2**-16).lt_(probabilities)


class Rbm:
    """An RBM on top of the fixed layers `below`. With none, its visible units are Gaussian; otherwise Bernoulli."""

    def __init__(
        self, visible: int, hidden: int, below: Sequence[Layer], settings: RbmSettings, seed: int, device: torch.device
    ) -> None:
        self.below, self.settings, self.seed = below, settings, seed
        self.gaussian = not below
        self.weight = random_weights(hidden, visible, derive_seed(seed, "weights")).to(device)
        self.hidden_bias, self.visible_bias = torch.zeros(hidden, device=device), torch.zeros(visible, device=device)
        self.parameters = [self.weight, self.hidden_bias, self.visible_bias]
        self.velocities = [torch.zeros_like(parameter) for parameter in self.parameters]
        names = [*PARAMETERS, *(f"velocity.{name}" for name in PARAMETERS)]
        self.tensors = dict(zip(names, self.parameters + self.velocities, strict=True))
        self.state: dict[str, Any] = {"rate": settings.gaussian_rate if self.gaussian else settings.rate, "history": []}
        self.momentum = settings.momentum
        self.generator = torch.Generator(device)
        # The data and its reconstruction share one buffer, so that one matrix product gives the whole gradient.
        # The hidden buffer is [units, examples], like the weights, so that each thread works on the same units.
        self._visible = torch.empty(2 * settings.batch, visible, device=device)
        self._hidden = torch.empty(hidden, 2 * settings.batch, device=device)
        self._signs = torch.tensor([1.0, -1.0], device=device).repeat_interleave(settings.batch)
        self._views = (*self._visible.chunk(2), *self._hidden.chunk(2, 1))

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def step(self, frames: Tensor, labels: Tensor | None = None) -> Tensor:
        """One update; returns the mean squared error of the reconstruction."""
        data, reconstruction, positive, negative = self._views
        data.copy_(propagate(frames, self.below))
        sample = sample_bernoulli(self._activate(data, positive), self.generator)
        reconstruction.copy_(linear(sample.T, self.weight.T, self.visible_bias))
        if not self.gaussian:
            reconstruction.sigmoid_()
        error = torch.nn.functional.mse_loss(reconstruction, data)[None]
        if self.gaussian and self._exploding():
            return error
        self._activate(reconstruction, negative).neg_()

        rate, (weight_step, hidden_step, visible_step) = self.state["rate"], self.velocities
        blend = {"beta": self.momentum, "alpha": rate / len(data)}
        accumulate(weight_step, self._hidden.T, self._visible, **blend)
        weight_step.add_(self.weight, alpha=-rate * self.settings.weight_decay)
        hidden_step.addmv_(sample.add_(negative), self._signs[: len(data)], **blend)  # PDNN uses the samples here
        visible_step.addmv_(self._visible.T, self._signs, **blend)
        for parameter, velocity in zip(self.parameters, self.velocities, strict=True):
            parameter.add_(velocity)
        return error

    def _activate(self, visible: Tensor, out: Tensor) -> Tensor:
        return torch.sigmoid(linear(self.weight, visible).add_(self.hidden_bias[:, None]), out=out)

    def _exploding(self) -> bool:
        """Kaldi's guard: if the reconstruction is too large, shrink the weights and the rate, and return True."""
        halves = self._visible.view(2, -1)
        data, reconstruction = torch.linalg.vector_norm(halves, dim=1).tolist()
        data = max(data, math.sqrt(halves.shape[1]))  # the norm at unit variance, in case this batch is quiet
        if reconstruction <= MAX_NORM_RATIO * data:
            return False
        for parameter, velocity in zip(self.parameters, self.velocities, strict=True):
            parameter.mul_(data / reconstruction)
            velocity.zero_()
        self.state["rate"] *= 0.9
        log.info("the reconstruction is %.1f times the data: shrinking the weights", reconstruction / data)
        return True

    def train(self, stream: FrameStream, checkpoint: Checkpoint) -> list[dict[str, float]]:
        """Run all epochs and return a record of each."""
        checkpoint.restore(self.tensors, self.state)
        settings, history = self.settings, self.state["history"]
        for epoch in range(len(history) + 1, settings.epochs + 1):
            self.momentum = settings.final_momentum if epoch >= settings.final_momentum_from else settings.momentum
            (error,) = run_epoch(self, stream, settings, derive_seed(self.seed, epoch), checkpoint)
            history.append({"epoch": epoch, "rate": self.state["rate"], "loss": error})
            log.info("epoch %d/%d: reconstruction error %.4f", epoch, settings.epochs, error)
        return history
