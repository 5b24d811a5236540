"""How results name the default model, alone or with outside encoders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fewsound.encoders.names import PROCEDURAL
from fewsound.encoders.procedural.settings import CNN_STAGES, EncoderShape
from fewsound.evaluation.results import Condition

if TYPE_CHECKING:
    from fewsound.encoders.joined import JoinedEncoder


def cnn_condition(shape: EncoderShape | None, size: str = "shipped", outside: Sequence[str] = ()) -> Condition:
    """`shape` and `size` are those of the procedural encoder; without a shape, the `outside` encoders are alone."""
    if shape is None:
        return Condition("cnn", "outside", 0, 0, "+".join(outside), "all", "all")
    return Condition("cnn", size, CNN_STAGES, shape.channels[-1], "+".join([PROCEDURAL, *outside]), "all", "all")


def condition_of(encoder: JoinedEncoder) -> Condition:
    """The condition of a model with this encoder."""
    from fewsound.encoders.registry import is_shipped, outside_parts

    shape = encoder.primary.network.shape if any(encoder.priors[0]) else None
    size = "shipped" if is_shipped(encoder.primary) else "given"
    return cnn_condition(shape, size, [part.name for part in outside_parts(encoder)])
