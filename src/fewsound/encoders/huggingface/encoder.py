"""From a clip of any length to the embedding of a pre-trained network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fewsound.audio import Samples
from fewsound.audio.offset import without_offset
from fewsound.config import Config
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.huggingface.checkpoint import COMMIT, HUB_NAME, Checkpoint
from fewsound.encoders.huggingface.networks import NETWORKS, loading
from fewsound.encoders.loudness import frame_power, measured_statistics
from fewsound.errors import FewsoundError

PEAK = 0.5  # every clip is scaled to this
LOUDNESS_EXPONENT = 0.25  # a frame's weight in pooling is this power of its energy
MOMENT_WEIGHTS = {"mean": 2, "deviation": 1}


class Description(Config, frozen=True):
    """`name` is a name on the Hub, or the absolute path of a folder."""

    name: str
    revision: str = Field(pattern="^[0-9a-f]+$")
    pooling: Literal[1]


class HuggingFaceEncoder(Encoder):
    """Whisper, wav2vec 2.0, AST or CLAP. Gain changes only the statistics.

    A long clip is cut into equal windows. Frames are normalised, and their mean and deviation are weighted by loudness.
    """

    kind, augmented = "huggingface", False

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.name, self._description = checkpoint.short, checkpoint.description()
        kind = NETWORKS[checkpoint.config["model_type"]]
        tensors = checkpoint.tensors(kind.tensors)
        try:
            with loading():
                self.network = kind(checkpoint.config, checkpoint.preprocessor, tensors)
            self.rate, self.prior = self.network.rate, self.network.prior
            self.moments = MOMENT_WEIGHTS if self.network.step else {"mean": 1}
            if not self.embed(np.sin(np.arange(1000, dtype=np.float32)), self.rate).values.isfinite().all():
                raise ValueError("its output is NaN or infinite")
        except Exception as error:  # transformers has no one type for settings that are wrong or do not fit
            raise FewsoundError(f"cannot load the encoder {checkpoint}: {error}") from error
        total = sum(self.moments.values()) * len(self.network.sizes)
        self.blocks = [
            Block(f"{layer}_{moment}", size, weight / total, weight / total)
            for layer, size in self.network.sizes.items()
            for moment, weight in self.moments.items()
        ]

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        """Exactly the revision that was described. The network is used only if it is not in the local cache."""
        stored = Description.parse(description, "the description of a Hugging Face encoder")
        if HUB_NAME.fullmatch(stored.name) and COMMIT.fullmatch(stored.revision):
            return cls(Checkpoint.on_hub(stored.name, stored.revision))
        if not Path(stored.name).is_dir():
            raise FewsoundError(
                f"this model needs the encoder in {stored.name}, and that folder does not exist. "
                "If it was moved, give its new place with --encoder, or to SoundClassifier.load"
            )
        checkpoint = Checkpoint.in_folder(Path(stored.name))
        if checkpoint.revision != stored.revision:
            raise FewsoundError(
                f"the encoder in {stored.name} has changed since this model was trained. Restore it, or train again"
            )
        return cls(checkpoint)

    def description(self) -> dict[str, Any]:
        return dict(self._description)

    def weights(self) -> dict[str, Tensor]:
        return {}

    def prepare(self, samples: Samples, rate: float) -> Samples:
        return super().prepare(without_offset(samples), rate)

    def forward(self, waveforms: Tensor) -> Embedding:
        return Embedding.stack([self._embedding(waveform) for waveform in waveforms.cpu()]).to(waveforms.device)

    def _embedding(self, waveform: Tensor) -> Embedding:
        network = self.network
        margins = tuple(round(seconds * self.rate) for seconds in network.margins)
        scaled = waveform / waveform.abs().max().clamp_min(1e-30) * PEAK
        totals, sums, squares = [], [], []
        for part in scaled.tensor_split(-(-len(scaled) // (network.longest - sum(margins)))):
            window = nn.functional.pad(part, margins)
            frames = torch.cat([nn.functional.layer_norm(x, x.shape[1:]) for x in network(window.numpy())], 1).cpu()
            power = frame_power(window, network.step)[: len(frames)] if network.step else window.square().mean()[None]
            weights, values = (power.double() + 1e-12) ** LOUDNESS_EXPONENT, frames.double()
            totals.append(weights.sum())
            sums.append(weights @ values)
            squares.append(weights @ values.square())
        mean, square = (torch.stack(parts).sum(0) / sum(totals) for parts in (sums, squares))
        moments = {"mean": mean, "deviation": (square - mean.square()).relu().sqrt()}
        by_layer = torch.stack([moments[name].view(len(network.sizes), -1) for name in self.moments], 1)
        return Embedding(by_layer.flatten().float(), measured_statistics(waveform, self.rate))
