"""Encoders from what a user names, and from what a model stores."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound.encoders.base import Encoder
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import FewsoundError

PROCEDURAL = "procedural"
OneChoice = str | os.PathLike[str]
EncoderChoice = OneChoice | Sequence[OneChoice] | None
KINDS: dict[str, type[Encoder]] = {}  # of the parts that may follow the primary encoder


def load_encoder(choice: EncoderChoice = None) -> JoinedEncoder:
    """The encoder of a new model: "procedural", which is the default, or the folder of a retrained one."""
    given = [choice] if isinstance(choice, str | os.PathLike) else list(choice or [PROCEDURAL])
    if len(given) > 1:
        raise FewsoundError("give one encoder")
    return JoinedEncoder(ProceduralEncoder.load(None if given[0] == PROCEDURAL else Path(given[0])))


def restore_part(kind: str, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Encoder:
    """A part of a stored model's encoder."""
    if kind not in KINDS:
        raise FewsoundError(f"this model has an encoder of kind '{kind}', which needs a later release of fewsound")
    return KINDS[kind].from_stored(description, tensors)
