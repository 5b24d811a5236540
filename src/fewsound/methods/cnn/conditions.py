"""How results name the default model."""

from fewsound.encoders.procedural.settings import CNN_STAGES, EncoderShape
from fewsound.evaluation.results import Condition


def cnn_condition(shape: EncoderShape, size: str = "shipped") -> Condition:
    return Condition("cnn", size, CNN_STAGES, shape.channels[-1], "procedural", "all", "all")
