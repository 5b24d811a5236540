"""What every network has in common."""

from itertools import chain
from typing import ClassVar

import torch
from torch import Tensor, nn

from fewsound.config import Config


class Network(nn.Module):
    """A classifier of clips. It is built as `cls(shape, classes)`."""

    kind: ClassVar[str]
    shape_type: ClassVar[type[Config]]
    shape: Config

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
