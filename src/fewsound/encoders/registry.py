"""Encoders from what a user gives, and from what a model stores."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from torch import Tensor

from fewsound.backend.weights import load_weights
from fewsound.encoders.base import Encoder, Prior
from fewsound.encoders.function import FunctionEncoder, same_function
from fewsound.encoders.high_band import HighBand
from fewsound.encoders.huggingface.checkpoint import Checkpoint
from fewsound.encoders.huggingface.encoder import HuggingFaceEncoder
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.names import FORMS, PROCEDURAL, FunctionName, parse_name
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.settings import ENCODER_WEIGHTS, SHIPPED_ENCODER
from fewsound.encoders.words.encoder import WordEncoder
from fewsound.errors import FewsoundError

OneChoice: TypeAlias = str | os.PathLike[str] | Callable[..., Any]
EncoderChoice: TypeAlias = OneChoice | Sequence[OneChoice] | None

# Of the parts that may follow the primary encoder, and are rebuilt from what a model stores.
KINDS: dict[str, type[Encoder]] = {part.kind: part for part in (WordEncoder, HighBand, HuggingFaceEncoder)}
OUTSIDE_KINDS = (HuggingFaceEncoder.kind, FunctionEncoder.kind)


def load_encoder(choice: EncoderChoice = None) -> JoinedEncoder:
    """The encoder of a new model. docs/encoders.md lists the choices; the default is "procedural"."""
    encoders = resolve(choice) or resolve(PROCEDURAL)
    procedural = [encoder for encoder in encoders if isinstance(encoder, ProceduralEncoder)]
    if len(procedural) > 1:
        raise FewsoundError("a model can have only one procedural encoder: the shipped one, or a folder")
    return join(next(iter(procedural), None), [encoder for encoder in encoders if encoder not in procedural])


def join(procedural: ProceduralEncoder | None, outside: Sequence[Encoder]) -> JoinedEncoder:
    """The word network comes with a procedural encoder.

    Without a procedural encoder, the shipped one still serves detection and novelty, but not the classifier.
    """
    if procedural is None:
        return JoinedEncoder(ProceduralEncoder.load(), *outside, priors=[Prior(0, 0), *(one.prior for one in outside)])
    return JoinedEncoder(procedural, WordEncoder.load(), *outside)


def outside_parts(encoder: JoinedEncoder) -> list[Encoder]:
    """The parts that are not fewsound's own, and may have been trained on recordings."""
    return [part for part in encoder.parts if part.kind in OUTSIDE_KINDS]


def is_shipped(encoder: ProceduralEncoder) -> bool:
    own, shipped = encoder.weights(), load_weights(SHIPPED_ENCODER, ENCODER_WEIGHTS)
    return own.keys() == shipped.keys() and all(tensor.equal(own[name].cpu()) for name, tensor in shipped.items())


def resolve(choice: EncoderChoice) -> list[Encoder]:
    """The encoders that a user named or passed, in order and each once."""
    items = [] if choice is None else choice if isinstance(choice, list | tuple) else [choice]
    sources: list[Any] = []
    for item in items:
        if (source := parse_name(item) if isinstance(item, str | os.PathLike) else item) not in sources:
            sources.append(source)
    return [load_part(source) for source in sources]


def load_part(source: Path | Checkpoint | FunctionName | Callable[..., Any]) -> Encoder:
    """The encoder for what `parse_name` returned, or for a function."""
    if isinstance(source, Path):
        return ProceduralEncoder.load(source)
    if isinstance(source, Checkpoint):
        return HuggingFaceEncoder(source)
    found = source.imported() if isinstance(source, FunctionName) else source
    if isinstance(found, Encoder) and type(found) in (ProceduralEncoder, FunctionEncoder, *KINDS.values()):
        return found
    if not callable(found):
        raise FewsoundError(f"an encoder must be {FORMS}; {source} is of type {type(found).__name__}")
    return FunctionEncoder(found, name=source.short if isinstance(source, FunctionName) else "")


def restore_part(
    kind: str, description: Mapping[str, Any], tensors: Mapping[str, Tensor], given: Sequence[Encoder] = ()
) -> Encoder:
    """A part of a stored model's encoder. No code that the description names is imported or run.

    `given` is what the user passed on opening the model: the function that it was trained with, or a copy of its
    Hugging Face model in another place.
    """
    if kind == FunctionEncoder.kind:
        return same_function(description, tensors, [one for one in given if isinstance(one, FunctionEncoder)])
    if kind not in KINDS:
        raise FewsoundError(f"this model has an encoder of kind {kind!r}, which needs a later release of fewsound")
    for one in given:
        if (
            kind == one.kind == HuggingFaceEncoder.kind
            and one.description() | {"name": description["name"]} == description
        ):
            return one
    return KINDS[kind].from_stored(description, tensors)
