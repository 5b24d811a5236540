"""The gradients of a step of each trainer on a fixed batch, of which each process under torchrun gets its part."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from helpers import DEFAULTS, TINY_CNN, TINY_ENVNET, changed

from fewsound.backend import distributed
from fewsound.backend.torch_setup import seeded
from fewsound.encoders.procedural import contrastive
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.settings import EncoderDescription
from fewsound.methods.envnet.between_class import BetweenClassTrainer
from fewsound.methods.envnet.network import EnvNet
from fewsound.methods.envnet.settings import EnvNetShape


def gradients():
    """Batch norm and dropout, which each process has for itself, are switched off."""
    with seeded(0):
        encoder = ConvNetwork(EncoderDescription(shape=changed(DEFAULTS.cnn.shape, **TINY_CNN["shape"])))
        power = torch.rand(2, 8, 64, 32).pow(9).chunk(distributed.size(), 1)[distributed.rank()].flatten(0, 1)
        scenes = SimpleNamespace(device=torch.device("cpu"), batch=lambda: power)
        picker = contrastive.ContrastiveTrainer(encoder, scenes, DEFAULTS.cnn.pretrain)
        network = EnvNet(EnvNetShape(**TINY_ENVNET), 3)
        batch = [
            part.chunk(distributed.size())[distributed.rank()]
            for part in (torch.randn(8, 2400), torch.randn(8, 3).softmax(1))
        ]
    mixer = BetweenClassTrainer(network, SimpleNamespace(batch=lambda *_: batch), DEFAULTS.envnet2.pretrain, 0)
    mixer.dtype, picker._update = torch.float32, lambda share: None
    picker.model.eval(), network.eval()
    with mock.patch.object(contrastive, "autocast", lambda device: nullcontext()):
        picker.step()
    mixer.step(8)
    return {"encoder": encoder.stages[1][0].weight.grad, "envnet": network.hidden[1].conv.weight.grad}


if __name__ == "__main__":
    with distributed.process_group("cpu"):
        torch.save(gradients(), f"{sys.argv[1]}/{distributed.rank()}.pt")
