"""Training the word network: it picks out the same word in another voice, and names the phone of each step."""

import torch
from torch import Tensor, nn

from fewsound.backend.torch_setup import autocast
from fewsound.encoders.trainer import Trainer, info_nce
from fewsound.encoders.words.network import WordNetwork
from fewsound.encoders.words.settings import WordTraining
from fewsound.encoders.words.utterances import CPU, Utterances


class WordTrainer(Trainer):
    def __init__(self, network: WordNetwork, settings: WordTraining) -> None:
        self.network, self.settings = network, settings
        self.utterances = Utterances(network.shape.fbank, settings)
        self.projector = nn.Sequential(
            nn.Flatten(),
            nn.Linear(network.shape.parts * network.shape.channels[3], 384, bias=False),
            nn.BatchNorm1d(384),
            nn.ReLU(),
            nn.Linear(384, 128),
        )
        inner = nn.ModuleList([network.lower, network.middle])
        super().__init__(nn.ModuleList([network, self.projector]), inner, settings)

    def step(self, share: float = 1.0) -> Tensor:
        power, phones = self.utterances.batch()
        with autocast(CPU):
            heard = self.network(power)
            vectors = self.projector(heard.parts)
        loss, accuracy = info_nce(vectors, self.settings.temperature)
        naming = nn.functional.cross_entropy(heard.scores.flatten(0, 1), phones[:, ::2].flatten())
        (loss + self.settings.phone_loss * naming).backward()
        self._update(share)
        return torch.stack([loss.detach(), accuracy])
