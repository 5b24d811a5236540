"""The cnn: an encoder, and a linear head on its embeddings."""

from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound.backend.weights import restored, save_weights
from fewsound.encoders.procedural.encoder import Embedder, view_sizes
from fewsound.encoders.procedural.network import Encoder
from fewsound.encoders.procedural.settings import EncoderShape
from fewsound.heads.classifier import Head
from fewsound.model.network import Network


class Cnn(Network):
    """Its folder has the encoder in a file of its own, which the runs of an experiment share through hard links."""

    kind, shape_type, hears_silence = "cnn", EncoderShape, True
    shape: EncoderShape

    def __init__(self, embedder: Embedder, head: Head) -> None:
        super().__init__()
        self.shape, self.embedder, self.head = embedder.encoder.shape, embedder, head

    def forward(self, waveforms: Tensor) -> Tensor:
        """Class probabilities of [clips, samples]."""
        return self.head(self.embedder(waveforms)).softmax(1)

    def piece_logits(self, clip: Tensor) -> Tensor:
        return self.head(self.embedder.embed(clip[:, 0].cpu().numpy())[None].to(self.device))

    def save(self, folder: Path) -> None:
        self.embedder.encoder.save(folder)
        save_weights(folder, self.head.state_dict())

    @classmethod
    def load(cls, folder: Path, shape: Any, classes: int) -> "Cnn":
        return cls(Embedder(Encoder.load(folder, shape)), load_head(folder, shape, classes))


def load_head(folder: Path, shape: EncoderShape, classes: int) -> Head:
    return restored(lambda: Head(sum(view_sizes(shape)), classes), folder)
