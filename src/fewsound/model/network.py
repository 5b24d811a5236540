"""What every network has in common."""

from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fewsound.backend.weights import restored, save_weights
from fewsound.config import Config


class Network(nn.Module):
    """A classifier of clips. Unless it overrides `load`, it is built as `cls(shape, classes)`."""

    kind: ClassVar[str]
    shape_type: ClassVar[type[Config]]
    hears_silence: ClassVar[bool] = False  # whether it is given the digital silence at a clip's ends
    shape: Config

    def save(self, folder: Path) -> None:
        save_weights(folder, self.state_dict())

    @classmethod
    def load(cls, folder: Path, shape: Any, classes: int) -> "Network":
        return restored(lambda: cls(shape, classes), folder)

    def piece_logits(self, clip: Tensor) -> Tensor:
        """Logits [pieces, classes] for the frames or crops of one clip's input matrix."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @torch.no_grad()
    def posterior(self, clip: Tensor, pooling: str) -> Tensor:
        """Class probabilities of a clip: the `mean` posterior, the mean `log` posterior, or a `vote`."""
        pieces = self.piece_logits(clip.to(self.device)).float().log_softmax(1)
        if pooling == "log":
            return pieces.mean(0).softmax(0)
        mean = pieces.exp().mean(0)
        if pooling == "vote":  # the mean, worth less than one vote, breaks ties
            return (torch.bincount(pieces.argmax(1), minlength=len(mean)) + mean) / (len(pieces) + 1)
        return mean


def as_image(planes: Tensor) -> Tensor:
    """[batch, height, width] as one-channel images, with the channels-last strides that convolve fastest."""
    return planes.contiguous().unsqueeze(3).permute(0, 3, 1, 2)
