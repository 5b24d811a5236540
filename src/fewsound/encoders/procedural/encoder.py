"""From waveforms to embeddings: the network's stages pooled over time, and a fine spectrum."""

import math
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewsound.audio import Samples
from fewsound.audio.offset import without_offset
from fewsound.encoders.base import Encoder, FrameFeatures
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.procedural.in_silence import SILENT_FRAMES, maps_in_silence
from fewsound.encoders.procedural.network import ConvNetwork, folded, weighted_moments
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER, EncoderDescription
from fewsound.features.filterbank import filterbank


def blocks_of(description: EncoderDescription) -> list[Block]:
    """The mean and the deviation of each stage, then the fine spectrum."""
    settings = description.embedding
    sizes = {
        f"stage{number}_{moment}": width
        for number, width in enumerate(description.shape.widths, 1)
        for moment in ("mean", "deviation")
    } | {"spectrum": settings.spectrum_bands}
    coarse_total = sum(settings.coarse_weights)
    weights = zip(sizes.items(), settings.coarse_weights, settings.fine_weights, strict=True)
    return [Block(name, size, coarse / coarse_total, fine) for (name, size), coarse, fine in weights]


class ProceduralEncoder(Encoder):
    """Gain changes only the statistics, and digital silence around a clip changes nothing."""

    kind = name = "procedural"
    circle: Tensor

    def __init__(self, network: ConvNetwork) -> None:
        super().__init__()
        shape, settings, fbank = network.shape, network.description.embedding, network.description.fbank
        self.network, self.folded, self.settings = network, folded(network), settings
        self.rate, self.blocks = settings.sample_rate, blocks_of(network.description)
        self.mel, self.spectrum = filterbank(fbank), filterbank(settings.spectrum)
        self.frame_seconds = fbank.shift / self.rate
        self.period = shape.strides[-1] * fbank.shift  # samples in a step of the last stage
        self.silence_is_inactive = shape.range_db - 10 * math.log10(shape.bands) > settings.active_db
        angles = torch.arange(self.period) * (math.tau / self.period)
        self.register_buffer("circle", torch.stack([angles.sin(), angles.cos()], 1))

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """The encoder in a folder; by default, the shipped one."""
        return cls(ConvNetwork.load(folder or SHIPPED_ENCODER))

    def description(self) -> dict[str, Any]:
        return self.network.description.model_dump()

    def weights(self) -> dict[str, Tensor]:
        return self.network.stored()

    def prepare(self, samples: Samples, rate: float) -> Samples:
        return super().prepare(without_offset(samples) if self.settings.remove_offset else samples, rate)

    def frames(self, waveforms: Tensor) -> list[FrameFeatures]:
        return self.frames_from_power(self.network.relative(self.mel(waveforms)))

    def frames_from_power(self, relative: Tensor) -> list[FrameFeatures]:
        """The frame features of mel power [clips, frames, bands] that is scaled to a peak of about one."""
        stages = self.folded.maps(relative)
        return [
            FrameFeatures(f"stage{number}", maps.permute(0, 3, 2, 1).flatten(2), stride * self.frame_seconds)
            for number, (maps, stride) in enumerate(stages, 1)
        ]

    def forward(self, waveforms: Tensor) -> Embedding:
        settings, shape, near = self.settings, self.network.shape, self.settings.near_frames
        peaks = waveforms.abs().amax(1, keepdim=True)
        # Both ways give the same values, unless the pooling takes in all of the silence. The short one is faster.
        short = not torch.compiler.is_exporting() and self.silence_is_inactive and bool(peaks.all())
        silent_frames = SILENT_FRAMES if short else shape.reach + near
        margin = silent_frames * self.mel.options.shift + self.mel.options.length
        waveforms = self._aligned(waveforms / peaks.clamp_min(1e-20), margin)
        power = self.mel(waveforms)
        relative = self.network.relative(power)
        energy, stages = relative.sum(2), self.folded.maps(relative)
        if short:
            beyond = near + -near % shape.strides[-1]
            energy = nn.functional.pad(energy, (beyond, beyond), mode="replicate")
            stages = maps_in_silence(self.folded, relative, beyond)
        energy = energy / energy.amax(1, keepdim=True)
        active, loud = (
            (energy > 10 ** (-range_db / 10)).float() for range_db in (settings.active_db, settings.loud_db)
        )
        pooled = nn.functional.max_pool1d(active[:, None], 2 * near + 1, 1, near)[:, 0]
        blocks = [
            moment.sqrt()
            for maps, stride in stages
            for moment in weighted_moments(maps, self.network.attention(energy, stride) * pooled[:, ::stride])
        ]
        passed = loud.cumsum(1)
        between = ((passed > 0) & (passed < passed[:, -1:])).float()
        statistics = Statistics(
            loud_seconds=loud.sum(1) * self.frame_seconds,
            span_seconds=between.sum(1) * self.frame_seconds,
            peak=peaks[:, 0],
            level_db=10 * power.sum(2).amax(1).clamp_min(1).log10() + 20 * peaks[:, 0].clamp_min(1e-10).log10(),
        )
        return Embedding(torch.cat([*blocks, self._fine_spectrum(waveforms, margin)], 1), statistics)

    def _aligned(self, waveforms: Tensor, margin: int) -> Tensor:
        """Pad with silence, and shift so that the loud samples fall at a fixed point of a last-stage step.

        Without this, the strides would make a short sound's embedding depend on when it starts.
        """
        padded = nn.functional.pad(waveforms, (margin + self.period,) * 2)
        weights = padded[:, margin + self.period :].square().square().unfold(1, self.period, self.period)
        sine, cosine = (weights.sum(1) @ self.circle).unbind(1)
        angle = torch.atan2(sine, cosine + 1e-20)
        places = (angle[:, None] * (self.period / math.tau)).round().long() + self.period
        starts = (places + margin + self.period // 2) % self.period
        return padded.gather(1, starts + torch.arange(padded.shape[1] - self.period, device=padded.device))

    def _fine_spectrum(self, waveforms: Tensor, margin: int) -> Tensor:
        """The resonances of the loud part. They tell similar objects apart, and the stages learn to ignore them."""
        options = self.settings.spectrum
        spare = (margin - options.length) // options.shift * options.shift
        power = self.spectrum(
            waveforms[:, spare:-spare] if spare > 0 else nn.functional.pad(waveforms, (-spare, -spare))
        )
        power = power / power.amax((1, 2), keepdim=True).clamp_min(1e-20)
        spectrum = nn.functional.normalize((power * power.sum(2, keepdim=True)).sum(1) ** 0.25)
        return spectrum - spectrum.mean(1, keepdim=True)
