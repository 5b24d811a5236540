"""The encoder as a detector runs it: in bfloat16 on processors that have it, which takes half the time."""

from copy import deepcopy
from functools import lru_cache

import torch

from fewsound.backend.torch_setup import compute_dtype
from fewsound.encoders.procedural.encoder import ProceduralEncoder


@lru_cache(maxsize=2)
def scanning_encoder(encoder: ProceduralEncoder) -> ProceduralEncoder:
    """The encoder itself, or a copy in bfloat16. Its first stage stays in float32, so that levels are not rounded."""
    if not encoder.circle.is_cpu or compute_dtype(encoder.circle.device) != torch.bfloat16:
        return encoder
    copy = deepcopy(encoder)
    later = copy.folded.stages[1:].bfloat16()
    later[0].register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
    return copy
