"""From waveforms to embeddings of the word in them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewsound.audio import FULL_SCALE, Samples
from fewsound.audio.offset import without_offset
from fewsound.backend.weights import load_weights, restored, save_weights
from fewsound.encoders.base import Encoder, Prior
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.loudness import FILTERBANK_DB, LOUD_DB
from fewsound.encoders.procedural.network import folded
from fewsound.encoders.procedural.settings import ENCODER_DESCRIPTION, ENCODER_WEIGHTS
from fewsound.encoders.words.network import WordNetwork
from fewsound.encoders.words.settings import SHIPPED_WORDS, WordShape
from fewsound.features.filterbank import filterbank
from fewsound.files import read_json, write_json

STEP = 320  # samples between the places that the window may take
ISOLATED = (0.55, 0.85)  # a clip counts as one word as the window's share of its loud sound rises between these
FLUENT = (9.5, 15)  # and it counts as fluent speech instead, as `WordFeatures.spread` rises between these


class WordEncoder(Encoder):
    """Hears one window of a clip, where it is loudest. Gain and digital silence around the clip change no value."""

    kind, name, augmented = "words", "words", False
    prior = Prior(sounds=0.05, words=1)  # for words, as much as the primary encoder: the classes may be speakers
    taper: Tensor

    def __init__(self, network: WordNetwork) -> None:
        super().__init__()
        shape, fbank = network.shape, network.shape.fbank
        self.network, self.folded = network.eval(), folded(network)
        self.mel, self.rate = filterbank(fbank), int(fbank.sample_frequency)
        self.blocks = [Block("parts", shape.parts * shape.channels[-1], 1, 1), Block("word_likeness", 1, 0, 0)]
        self.window = (shape.frames - 1) * fbank.shift + fbank.length
        self.register_buffer("taper", torch.hann_window(self.window // STEP | 1, periodic=False)[None, None])

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """The encoder in a folder; by default, the shipped one."""
        folder = folder or SHIPPED_WORDS
        tensors = load_weights(folder, ENCODER_WEIGHTS)
        return cls.from_stored(read_json(folder / ENCODER_DESCRIPTION), tensors)

    def save(self, folder: Path) -> None:
        save_weights(folder, self.weights(), ENCODER_WEIGHTS)
        write_json(folder / ENCODER_DESCRIPTION, self.description())

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        shape = WordShape.parse(description, "the word encoder's description")
        return cls(restored(partial(WordNetwork, shape), tensors, Path("the word encoder's file of weights")))

    def description(self) -> dict[str, Any]:
        return self.network.shape.model_dump(mode="json")

    def weights(self) -> dict[str, Tensor]:
        return {name: value.half() if value.ndim > 1 else value for name, value in self.network.state_dict().items()}

    def word_likeness(self, values: Tensor) -> Tensor:
        return values[..., -1].clamp(0, 1)

    def prepare(self, samples: Samples, rate: float) -> Samples:
        return super().prepare(without_offset(samples), rate)

    def forward(self, waveforms: Tensor) -> Embedding:
        peaks, anchors = waveforms.abs().max(1, keepdim=True)
        padded = nn.functional.pad(waveforms / peaks.clamp_min(1e-20), (self.window, self.window))
        starts, power = self._steps(padded, anchors)
        best = nn.functional.conv1d(power.sqrt()[:, None], self.taper, padding="same")[:, 0].argmax(1, keepdim=True)
        first = (starts.gather(1, best) + (STEP - self.window) // 2).clamp(0, padded.shape[1] - self.window)
        heard = self.folded(self.mel(padded.gather(1, first + torch.arange(self.window, device=first.device))))

        inside = (starts >= first) & (starts < first + self.window)
        share = (power.square() * inside).sum(1) / power.square().sum(1).clamp_min(1e-20)
        isolated = _ramp(share, *ISOLATED) * (1 - _ramp(heard.spread, *FLUENT))
        likeness = self.network.probe(heard.summary()).sigmoid() * isolated[:, None]
        values = torch.cat([self.network.whitened(heard.parts).flatten(1), likeness], 1)
        return Embedding(values, self._statistics(power, peaks[:, 0]))

    def _steps(self, padded: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """The first sample and the power of each step. One begins at the anchor, so they all move with the sound."""
        edges = anchors % STEP + STEP * torch.arange(padded.shape[1] // STEP - 1, device=padded.device)
        band = padded[:, 4:] - padded[:, :-4]  # without rumble
        return edges[:, :-1], (band.square().double().cumsum(1).gather(1, edges).diff() / STEP).float()

    def _statistics(self, power: Tensor, peaks: Tensor) -> Statistics:
        most = power.amax(1, keepdim=True).clamp_min(1e-10)
        passed = (power > most * 10 ** (-LOUD_DB / 10)).float().cumsum(1)
        between = ((passed > 0) & (passed < passed[:, -1:])).float().sum(1)
        level_db = 10 * most[:, 0].log10() + 20 * (FULL_SCALE * peaks.clamp_min(1e-10)).log10() + FILTERBANK_DB
        return Statistics(
            passed[:, -1].clamp_min(1) * STEP / self.rate, (between + 1) * STEP / self.rate, peaks, level_db
        )


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
