"""A model's encoder in its folder.

model.json has the primary encoder's description at its top level. Its list `parts` has the kind and the prior of
every part, its view unless that is plain, and the description of each part that is not the primary encoder. Models of
formats 1 and 2 have the primary encoder alone.
"""

from functools import partial
from pathlib import Path
from typing import Any

from fewsound.backend.weights import restored, tensor_bytes
from fewsound.encoders.base import Prior
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.settings import ENCODER_WEIGHTS, EncoderDescription
from fewsound.encoders.registry import EncoderChoice, resolve, restore_part
from fewsound.encoders.view import PLAIN, View
from fewsound.errors import FewsoundError
from fewsound.model.folder import Files, StoredModel
from fewsound.model.migrations import description_from_format1


def weights_file(part: int) -> str:
    return f"encoder{part}.safetensors" if part else ENCODER_WEIGHTS


def encoder_description(encoder: JoinedEncoder) -> dict[str, Any]:
    parts = [
        {"kind": part.kind, "prior": prior._asdict()}
        | ({} if view == PLAIN else {"view": view.model_dump()})
        | ({} if part is encoder.primary else {"description": part.description()})
        for part, prior, view in zip(encoder.parts, encoder.priors, encoder.views, strict=True)
    ]
    return {**encoder.primary.description(), "parts": parts, "bandwidth": encoder.bandwidth}


def encoder_files(encoder: JoinedEncoder, folder: Path | None = None) -> Files:
    """`folder` already holds the primary encoder's file; the runs of an experiment share it by hard links."""
    weights = {weights_file(encoder.parts.index(part)): part.weights() for part in dict.fromkeys(encoder.parts)}
    linked = {ENCODER_WEIGHTS: folder / ENCODER_WEIGHTS} if folder else {}
    return {name: linked.get(name) or tensor_bytes(tensors) for name, tensors in weights.items() if tensors}


def stored_encoder(stored: StoredModel, choice: EncoderChoice = None) -> JoinedEncoder:
    """`choice` has what a folder cannot hold: the model's function, or the new place of its Hugging Face model."""
    description = description_from_format1(stored.description) if stored.format == 1 else stored.description
    build = partial(ConvNetwork, EncoderDescription.within(description, stored.folder))
    network = restored(build, stored.tensors(ENCODER_WEIGHTS), stored.folder / ENCODER_WEIGHTS).eval()
    parts, given = description.get("parts", []), resolve(choice)
    primary = ProceduralEncoder(network)
    others = [
        primary
        if part["kind"] == primary.kind
        else restore_part(part["kind"], part["description"], stored.tensors(name) if stored.has(name) else {}, given)
        for number, part in enumerate(parts)
        if (name := weights_file(number)) != ENCODER_WEIGHTS
    ]
    if unused := [one.name for one in given if one not in others and not isinstance(one, ProceduralEncoder)]:
        raise FewsoundError(f"{stored.folder} was not trained with the encoder {unused[0]}; to use it, train again")
    return JoinedEncoder(
        primary,
        *others,
        priors=[Prior(**part["prior"]) for part in parts],
        views=[View.parse(part.get("view", {}), stored.folder) for part in parts],
        bandwidth=float(description.get("bandwidth") or 0) or None,
    )
