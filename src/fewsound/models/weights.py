"""Tensors on disk, as safetensors: nothing is ever unpickled."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from fewsound.errors import FewsoundError
from fewsound.models.settings import WEIGHTS


def save_weights(folder: Path, tensors: Mapping[str, Tensor], name: str = WEIGHTS) -> None:
    save_file({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, folder / name)


def load_weights(folder: Path, name: str = WEIGHTS) -> dict[str, Tensor]:
    try:
        return load_file(folder / name)
    except SafetensorError as error:
        raise FewsoundError(f"{folder / name} is damaged ({error}); delete it and train again") from None
