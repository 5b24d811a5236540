"""The network's stages for a sound that has endless silence on both sides.

A step of the last stage sees a second of sound on either side, so padding a short clip with that much silence would
cost many times more than the clip. But a layer's output is constant wherever no sound reaches it. Each layer therefore
computes only the steps that the sound reaches and that later layers need, and repeats its edges for the rest.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from fewsound.backend.fast_paths import conv2d
from fewsound.encoders.procedural.network import ConvNetwork, Folded, Residual

SILENT_FRAMES = 6  # at each end of the input; with these, the margins of the upper stages round up least


def maps_in_silence(folded: ConvNetwork, relative: Tensor, wanted: int) -> Iterator[tuple[Tensor, int]]:
    """Like `folded.maps`, but from `wanted` frames before the input to as many after it.

    `wanted` is a multiple of the last stage's stride.
    """
    maps, step, margin, reach = folded.image(relative), 1, 0, 0  # all but the maps count frames
    for stage in folded.stages:
        for layer in stage.children():
            conv = layer.conv if isinstance(layer, Residual) else layer
            if not isinstance(conv, Folded):
                maps = layer(maps)
                continue
            half, new_step = conv.padding[1], step * conv.stride[1]
            reach += half * step
            needed = min(reach - SILENT_FRAMES + new_step, wanted + folded.shape.reach - reach)
            new_margin = -(-max(needed, 0) // new_step) * new_step
            inputs = widened(maps, (new_margin - margin) // step + half).to(conv.weight.dtype)
            maps = conv2d(inputs, conv.weight, conv.bias, conv.stride, (conv.padding[0], 0))
            if isinstance(layer, Residual):
                maps = maps.add_(widened(inputs, -half)).relu_()
            step, margin = new_step, new_margin
        yield widened(maps, (wanted - margin) // step), step


def widened(maps: Tensor, steps: int) -> Tensor:
    """Maps [clips, channels, bands, steps] with their first and last steps repeated or, if `steps` < 0, cut off."""
    if steps <= 0:
        return maps[..., -steps : steps or None]
    rows = maps.permute(0, 2, 3, 1)  # in the order of memory
    first, last = (edge.expand(-1, -1, steps, -1) for edge in (rows[:, :, :1], rows[:, :, -1:]))
    return torch.cat([first, rows, last], 2).permute(0, 3, 1, 2)
