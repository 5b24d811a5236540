"""Models of earlier formats, in today's layout."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from fewsound.encoders.embedding import Embedding
from fewsound.heads.level import LevelRule


def description_from_format1(description: Mapping[str, Any]) -> dict[str, Any]:
    """A format-1 head was fitted to clips with their constant offsets, so new clips must keep theirs."""
    return {**description, "embedding": {"remove_offset": False}}


def head_from_format1(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept a clip's statistics at the end of its embedding, with a scale of zero, and never used the level."""
    means = Embedding.from_packed(tensors["means"])
    return {name: Embedding.from_packed(tensors[name]).values for name in ("centre", "scale", "weight")} | {
        "bias": tensors["bias"],
        "logit_scale": tensors["sharpness"],
        "threshold": tensors["threshold"],
        "means": means.values,
        "class_statistics": means[0].statistics.matrix().float(),
        **LevelRule(tensors["bias"].numel()).state_dict(prefix="level."),
    }
