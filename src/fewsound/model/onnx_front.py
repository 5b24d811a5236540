"""A joined encoder in an exported graph, where one waveform must serve parts with different rates and views."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor, nn

from fewsound.audio.offset import NEGLIGIBLE
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.view import PLAIN, BandFilter, View


def without_offsets(waveforms: Tensor) -> Tensor:
    """`audio.offset.without_offset` of each row of [clips, samples], in operations that a graph can hold."""
    sounding = (waveforms != 0).float()
    rising = torch.arange(1, waveforms.shape[1] + 1, dtype=torch.float32)
    first, end = sounding.argmax(1, keepdim=True), (sounding * rising).amax(1, keepdim=True)
    window = (rising - first).relu() * (end + 1 - rising).relu()
    inside, opening = window.clamp_max(1), waveforms.gather(1, first)
    weighted = ((waveforms - opening) * window).sum(1, keepdim=True)
    offsets = opening + weighted / window.sum(1, keepdim=True).clamp_min(1)
    centred = waveforms - offsets * inside
    return centred.where(offsets.abs() > NEGLIGIBLE * centred.abs().amax(1, keepdim=True), waveforms)


def filters(rate: int, new_rate: int, view: View) -> nn.Sequential:
    """The `BandFilter`s that bring sound at `rate` to a part's `new_rate`, and then through its view."""
    resampler = BandFilter.resampler(rate, new_rate) if rate != new_rate else None
    return nn.Sequential(*(step for step in (resampler, view.filter) if step is not None))


class EncoderGraph(nn.Module):
    """`JoinedEncoder.embed` for waveforms [clips, samples] at `rate`, the highest rate of a part that is used."""

    def __init__(self, encoder: JoinedEncoder, used: Collection[int]) -> None:
        super().__init__()
        self.encoder, self.used = encoder, used
        self.rate = max(encoder.viewed[number].rate for number in self.used)
        self.filters = nn.ModuleDict(
            {str(n): filters(self.rate, encoder.viewed[n].rate, encoder.views[n]) for n in self.used}
        )

    def forward(self, waveforms: Tensor) -> Embedding:
        centred = without_offsets(waveforms) if self.encoder.primary.settings.remove_offset else waveforms
        embeddings: list[Embedding] = []
        for number, (part, view) in enumerate(zip(self.encoder.parts, self.encoder.views, strict=True)):
            if number in self.used:
                heard = self.filters[str(number)](centred)
                embeddings.append(part(heard if view == PLAIN else without_offsets(heard)))
            else:
                embeddings.append(replace(embeddings[0], values=waveforms.new_zeros(waveforms.shape[0], part.size)))
        return Embedding.join(embeddings)
