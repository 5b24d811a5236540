"""Tensors on disk, as safetensors: nothing is ever unpickled."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewsound.errors import FewsoundError
from fewsound.files import write_bytes
from fewsound.models.settings import WEIGHTS


def save_weights(folder: Path, tensors: Mapping[str, Tensor], name: str = WEIGHTS) -> None:
    """safetensors' own writer would ignore the umask, and leave a deployed model readable by its owner alone."""
    write_bytes(folder / name, save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}))


def load_weights(folder: Path, name: str = WEIGHTS) -> dict[str, Tensor]:
    try:
        return load_file(folder / name)
    except FileNotFoundError:
        raise FewsoundError(f"{folder / name} is missing; copy the whole folder, or train again") from None
    except SafetensorError as error:
        raise FewsoundError(f"{folder / name} is damaged ({error}); delete it and train again") from None
