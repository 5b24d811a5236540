"""From waveforms to the vectors that the cnn classifies. Stored models depend on every constant here."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fewsound.audio import Samples, trimmed
from fewsound.encoders.procedural.network import Encoder, attention, statistics
from fewsound.encoders.procedural.settings import CNN_RATE, EncoderShape, power_bands
from fewsound.features.filterbank import filterbank

SPECTRUM = power_bands(256, frame_length=128, frame_shift=32)
HEARD_DB = 45  # frames this far below the loudest count only within NEAR frames of a louder one
NEAR = 40
LOUD_DB = 20


class Measures(NamedTuple):
    """The last values of an embedding. They describe a clip, and take no part in telling classes apart."""

    loud_seconds: Tensor  # spent within LOUD_DB of the loudest frame
    span_seconds: Tensor  # from the first such frame to the last
    peak: Tensor
    level_db: Tensor  # of the loudest frame, on the filterbank's scale

    @classmethod
    def of(cls, embeddings: Tensor) -> Self:
        return cls(*embeddings[..., -len(cls._fields) :].unbind(-1))


VIEWS = slice(-len(Measures._fields))  # the values of an embedding before its measures


def view_sizes(shape: EncoderShape) -> list[int]:
    """The parts of an embedding: the mean and deviation of each stage, the fine spectrum, and the measures."""
    return [width for width in shape.widths for _ in range(2)] + [SPECTRUM.columns, len(Measures._fields)]


class Embedder(nn.Module):
    """Gain changes nothing but the measures, and surrounding digital silence changes nothing at all."""

    circle: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, shape, fbank = encoder, encoder.shape, encoder.shape.fbank
        self.mel, self.spectrum = filterbank(fbank), filterbank(SPECTRUM)
        self.period = shape.strides[-1] * fbank.shift
        self.margin = (shape.reach + NEAR) * fbank.shift + fbank.length
        self.size = sum(view_sizes(shape))
        self.folded = encoder.folded()
        angles = torch.arange(self.period) * (math.tau / self.period)
        self.register_buffer("circle", torch.stack([angles.sin(), angles.cos()], 1))
        self.frame_seconds = fbank.shift / CNN_RATE

    def forward(self, waveforms: Tensor) -> Tensor:
        """[clips, samples] at CNN_RATE to [clips, values]."""
        peaks = waveforms.abs().amax(1, keepdim=True)
        waveforms = self._aligned(waveforms / peaks.clamp_min(1e-20))
        power = self.mel(waveforms)
        relative = self.encoder.relative(power)
        energy = relative.sum(2)
        energy = energy / energy.amax(1, keepdim=True)
        heard, loud = ((energy > 10 ** (-range_db / 10)).float() for range_db in (HEARD_DB, LOUD_DB))
        heard = nn.functional.max_pool1d(heard[:, None], 2 * NEAR + 1, 1, NEAR)[:, 0]
        views = [
            view.sqrt()
            for maps, stride in self.folded.maps(relative)
            for view in statistics(maps, attention(energy, stride) * heard[:, ::stride])
        ]
        passed = loud.cumsum(1)
        between = ((passed > 0) & (passed < passed[:, -1:])).float()
        level = 10 * power.sum(2).amax(1).clamp_min(1).log10() + 20 * peaks[:, 0].clamp_min(1e-10).log10()
        measures = Measures(loud.sum(1) * self.frame_seconds, between.sum(1) * self.frame_seconds, peaks[:, 0], level)
        return torch.cat([*views, self._fine_spectrum(waveforms), torch.stack(list(measures), 1)], 1)

    def _aligned(self, waveforms: Tensor) -> Tensor:
        """In silence, and shifted so that the loud samples fall at one point of a top-stage step.

        Without this, the strides would make a short sound's embedding depend on when it starts.
        """
        padded = nn.functional.pad(waveforms, (self.margin + self.period,) * 2)
        weights = padded[:, self.margin + self.period :].square().square().unfold(1, self.period, self.period)
        sine, cosine = (weights.sum(1) @ self.circle).unbind(1)
        angle = torch.atan2(sine, cosine + 1e-20)
        places = (angle[:, None] * (self.period / math.tau)).round().long() + self.period
        starts = (places + self.margin + self.period // 2) % self.period
        return padded.gather(1, starts + torch.arange(padded.shape[1] - self.period, device=padded.device))

    def _fine_spectrum(self, waveforms: Tensor) -> Tensor:
        """The modes of the loud part, which tell like objects apart; the stages learn to ignore them."""
        silent = (self.margin - SPECTRUM.length) // SPECTRUM.shift * SPECTRUM.shift
        power = self.spectrum(waveforms[:, silent:-silent])
        power = power / power.amax((1, 2), keepdim=True).clamp_min(1e-20)
        spectrum = nn.functional.normalize((power * power.sum(2, keepdim=True)).sum(1) ** 0.25)
        return spectrum - spectrum.mean(1, keepdim=True)

    @torch.no_grad()
    def embed(self, samples: Samples) -> Tensor:
        """The embedding of one clip at CNN_RATE, on the CPU."""
        return self(torch.from_numpy(trimmed(samples))[None].to(next(self.parameters()).device))[0].cpu()
