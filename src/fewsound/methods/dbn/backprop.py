"""Fine-tuning the DNN: momentum SGD on frame cross-entropy, with the backward pass written out."""

import logging
from typing import Any

import torch
from torch import Tensor

from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.divergence import require_learning
from fewsound.backend.fast_paths import accumulate, linear, sigmoid_backward
from fewsound.features.frames import FrameStream
from fewsound.hashing import derive_seed
from fewsound.methods.dbn.frame_loop import run_epoch
from fewsound.methods.dbn.network import BLOCK_FRAMES, Dnn, propagate
from fewsound.methods.dbn.newbob import next_rate
from fewsound.methods.dbn.settings import BackpropSettings

log = logging.getLogger(__name__)


class Backprop:
    """Trains all but the lowest `frozen` hidden layers, which only ever run forward."""

    def __init__(self, dnn: Dnn, settings: BackpropSettings, frozen: int) -> None:
        self.dnn, self.settings = dnn, settings
        self.fixed, self.layers = dnn.layers[:frozen], dnn.layers[frozen:]
        self.velocities = [(torch.zeros_like(weight), torch.zeros_like(bias)) for weight, bias in self.layers]
        trained = [tensor for pair in self.layers + self.velocities for tensor in pair]
        self.tensors = {str(number): tensor for number, tensor in enumerate(trained)}
        self.state: dict[str, Any] = {"history": []}
        self.rate = settings.rate
        self._ones = torch.ones(settings.batch, device=dnn.device)
        self._minus_ones = -self._ones[:, None]

    def reseed(self, seed: int) -> None:
        """A step draws no random numbers."""

    def step(self, frames: Tensor, labels: Tensor) -> Tensor:
        """One update; returns the batch's cross-entropy and accuracy."""
        inputs = [propagate(frames, self.fixed)]
        for layer in self.layers[:-1]:
            inputs.append(propagate(inputs[-1], [layer]))
        weight, bias = self.layers[-1]
        scores = linear(inputs[-1], weight, bias).log_softmax(1)
        statistics = torch.stack(
            [torch.nn.functional.nll_loss(scores, labels), (scores.argmax(1) == labels).float().mean()]
        )

        error = scores.exp_().scatter_add_(1, labels[:, None], self._minus_ones)
        blend = {"beta": self.settings.momentum, "alpha": -self.rate / len(frames)}
        for number in reversed(range(len(self.layers))):
            (weight, bias), (weight_step, bias_step) = self.layers[number], self.velocities[number]
            accumulate(weight_step, error, inputs[number], **blend)
            bias_step.addmv_(error.T, self._ones, **blend)
            if number:
                error = sigmoid_backward(linear(error, weight.T), inputs[number])
            weight.add_(weight_step)
            bias.add_(bias_step)
        return statistics

    def frame_error(self, stream: FrameStream) -> float:
        """The percentage of frames that are classified wrongly."""
        wrong = torch.zeros((), dtype=torch.int64, device=self.dnn.device)
        for index in range(stream.buffers):
            buffer = stream.buffer(index, 0)
            for frames, labels in buffer.batches(BLOCK_FRAMES, torch.arange(len(buffer.rows))):
                wrong += (self.dnn(frames).argmax(1) != labels).sum()
        return 100 * int(wrong) / stream.frames

    def train(
        self, stream: FrameStream, valid: FrameStream | None, seed: int, checkpoint: Checkpoint
    ) -> list[dict[str, Any]]:
        """Train until newbob stops, and return a record of each epoch. The last epoch's weights are kept."""
        checkpoint.restore(self.tensors, self.state)
        history = self.state["history"]
        while rate := next_rate([record["valid_error"] for record in history], self.settings):
            self.rate, epoch = rate, len(history) + 1
            loss, right = run_epoch(self, stream, self.settings, derive_seed(seed, epoch), checkpoint)
            error = self.frame_error(valid) if valid else None
            history.append({"epoch": epoch, "rate": rate, "loss": loss, "accuracy": 100 * right, "valid_error": error})
            checked = "" if error is None else f", validation frame error {error:.1f}%"
            log.info("epoch %d: rate %.2g, loss %.3f, frame accuracy %.1f%%%s", epoch, rate, loss, 100 * right, checked)
        require_learning(history[-1]["loss"], self.dnn.output.out_features)
        return history
