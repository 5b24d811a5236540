"""Tensors on disk, as safetensors: nothing is ever unpickled, and nothing that is not finite is kept."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fewsound.errors import FewsoundError
from fewsound.files import WEIGHTS, write_bytes
from fewsound.hashing import checksum

Module = TypeVar("Module", bound=torch.nn.Module)
DIVERGED = "training diverged: {}. Lower the learning rate with --config"


def require_finite(tensors: Iterable[Tensor], message: str = DIVERGED.format("values became NaN or infinite")) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise FewsoundError(message)


def _checksum(tensors: Mapping[str, Tensor], state: str) -> str:
    parts = (tensors[key].reshape(-1).view(torch.uint8).numpy() for key in sorted(tensors))
    return str(checksum([*parts, state.encode()]))


def tensor_bytes(tensors: Mapping[str, Tensor], state: str = "") -> bytes:
    """The content of a safetensors file that holds the tensors, some text, and a checksum of both."""
    plain = {key: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for key, tensor in tensors.items()}
    require_finite(plain.values())
    return save(plain, {"crc32": _checksum(plain, state)} | ({"state": state} if state else {}))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], state: str = "") -> None:
    """safetensors' own writer would ignore the umask, and leave a deployed model readable by its owner alone."""
    write_bytes(path, tensor_bytes(tensors, state))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the text that was saved with them."""
    if not path.is_file():
        raise FewsoundError(f"{path} is missing; copy the whole folder, or train again")
    try:
        with safe_open(path, "pt") as file:
            tensors, notes = {key: file.get_tensor(key) for key in file.offset_keys()}, file.metadata() or {}
        if "crc32" not in notes:
            require_finite(tensors.values(), "it holds NaN or infinite values")
        elif notes["crc32"] != _checksum(tensors, notes.get("state", "")):
            raise FewsoundError("its checksum differs")
    except (SafetensorError, FewsoundError) as error:
        raise FewsoundError(f"{path} is damaged ({error}); copy it again, or delete it and train again") from None
    return tensors, notes.get("state", "")


def save_weights(folder: Path, tensors: Mapping[str, Tensor], name: str = WEIGHTS) -> None:
    write_tensors(folder / name, tensors)


def load_weights(folder: Path, name: str = WEIGHTS) -> dict[str, Tensor]:
    return read_tensors(folder / name)[0]


def restored(build: Callable[[], Module], tensors: Mapping[str, Tensor], origin: Path) -> Module:
    """A module with these weights. It is first built without memory, so that a false shape allocates nothing."""
    with torch.device("meta"):
        module = build()
    blank = module.state_dict()
    if {key: tensor.shape for key, tensor in tensors.items()} != {key: tensor.shape for key, tensor in blank.items()}:
        raise FewsoundError(f"{origin} does not fit the description beside it")
    filled = {key: torch.empty_strided(like.shape, like.stride(), dtype=like.dtype) for key, like in blank.items()}
    module.load_state_dict({key: place.copy_(tensors[key]) for key, place in filled.items()}, assign=True)
    return module
