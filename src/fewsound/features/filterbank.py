"""Kaldi's log-mel filterbank, vectorised in torch."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fewsound import audio, limits
from fewsound.errors import FewsoundError
from fewsound.features.matrix_fft import frame_columns, weighted_power
from fewsound.features.options import FbankOptions

EPSILON = torch.finfo(torch.float32).eps
CPU_BLOCK = 1 << 18  # samples transformed at a time, so that the intermediates stay in cache
GPU_BLOCK = 1 << 24
BAND_GROUP = 8
NOISE_SAMPLES = 1 << 20


def fbank(samples: ArrayLike, rate: float, **options: Any) -> NDArray[np.float32]:
    """What Kaldi's compute-fbank-feats gives for the same audio at 16 bits: an array [frames, bands].

    `samples` are floats in [-1, 1]. Options have Kaldi's names, with underscores, and Kaldi's defaults,
    except for num_mel_bins=40, dither=0 and sample_frequency=rate. Several channels are mixed, whereas Kaldi takes
    the first; pass that channel alone to get Kaldi's result.
    """
    settings = FbankOptions.parse({"sample_frequency": rate, "num_mel_bins": 40, "dither": 0} | options, "fbank")
    limits.require_format(rate)
    waveform = audio.resample(audio.as_mono(samples), rate, settings.sample_frequency)
    return filterbank(settings)(torch.from_numpy(np.require(waveform, requirements=["C", "W"]))).numpy()


class Filterbank:
    """Maps waveforms [..., samples] in [-1, 1] to features [..., frames, columns], on the waveforms' device."""

    def __init__(self, options: FbankOptions) -> None:
        self.options = options
        self.window = _window(options) * audio.FULL_SCALE
        self.mel = torch.from_numpy(_mel_weights(options))
        self.paired = self.mel.T.repeat_interleave(2, 1)  # a bin's weight for its real part, and for its imaginary one
        self.groups = [_nonzero_columns(weights) for weights in self.paired.split(BAND_GROUP)]

    def __call__(self, waveforms: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if torch.compiler.is_exporting():
            return self.by_matrices(waveforms)
        frames = self._frames(waveforms)
        features = waveforms.new_empty(*frames.shape[:-1], self.options.columns)
        if not features.numel():
            return features
        block = CPU_BLOCK if waveforms.is_cpu else GPU_BLOCK
        step = max(1, block // (self.options.fft_size * frames.shape[:-2].numel()))
        padded = waveforms.new_zeros(*frames[..., :step, :].shape[:-1], self.options.fft_size)
        for part, out in zip(frames.split(step, -2), features.split(step, -2), strict=True):
            out.copy_(self._transform(part, padded[..., : part.shape[-2], :], generator))
        return features - features.mean(-2, keepdim=True) if self.options.subtract_mean else features

    def by_matrices(self, waveforms: Tensor) -> Tensor:
        """The same features of [clips, samples], for an exported graph. It has only the options that encoders use."""
        options = self.options
        plain = options.snip_edges and options.use_power and not (options.use_energy or options.subtract_mean)
        if options.dither or options.preemphasis_coefficient or not plain:
            raise NotImplementedError(f"a filterbank with these options cannot be exported: {options}")
        frames = frame_columns(waveforms, options.length, options.shift)
        if options.remove_dc_offset:
            frames = frames - frames.mean(1, keepdim=True)
        frames = frames * self.window[:, None]
        if options.fft_size > options.length:
            frames = torch.nn.functional.pad(frames, (0, 0, 0, options.fft_size - options.length))
        bands = weighted_power(frames, _mel_weights(options)).mT
        return bands.clamp_min(EPSILON).log() if options.use_log_fbank else bands

    def _frames(self, waveforms: Tensor) -> Tensor:
        """A view of overlapping frames. Unless edges are snipped, frames that reach outside see a reflection."""
        length, shift, total = self.options.length, self.options.shift, waveforms.shape[-1]
        count = 1 + (total - length) // shift if self.options.snip_edges else (total + shift // 2) // shift
        if count <= 0:
            return waveforms.new_empty(*waveforms.shape[:-1], 0, length)
        if not self.options.snip_edges:
            index = (torch.arange((count - 1) * shift + length) + (shift // 2 - length // 2)) % (2 * total)
            waveforms = waveforms[..., torch.minimum(index, 2 * total - 1 - index)]
        return waveforms.unfold(-1, length, shift)

    def _transform(self, frames: Tensor, padded: Tensor, generator: torch.Generator | None) -> Tensor:
        options = self.options
        if options.dither:
            frames = torch.add(frames, _noise_like(frames, generator), alpha=options.dither / audio.FULL_SCALE)
        if options.remove_dc_offset:
            frames = frames - frames.mean(-1, keepdim=True)
        shaped = padded[..., : options.length]
        torch.sub(frames[..., 1:], frames[..., :-1], alpha=options.preemphasis_coefficient, out=shaped[..., 1:])
        torch.mul(frames[..., 0], 1 - options.preemphasis_coefficient, out=shaped[..., 0])
        shaped.mul_(self.window.to(frames.device))
        spectra = torch.fft.rfft(padded)
        parts = torch.view_as_real(spectra if options.use_power else spectra.abs().sqrt_().to(spectra.dtype))
        bands = self._bands(parts.square_().view(-1, self.paired.shape[1])).view(*frames.shape[:-1], -1)
        if options.use_log_fbank:
            bands.clamp_min_(EPSILON).log_()
        if not options.use_energy:
            return bands
        energy = (frames * audio.FULL_SCALE if options.raw_energy else shaped).square().sum(-1, keepdim=True)
        energy = energy.clamp_min(max(EPSILON, options.energy_floor)).log()
        return torch.cat([bands, energy] if options.htk_compat else [energy, bands], -1)

    def _bands(self, squares: Tensor) -> Tensor:
        """[frames, bands] from the squared real and imaginary parts [frames, 2 x bins] of spectra.

        Neighbouring triangles cover few bins, so a CPU skips the zeros of the whole matrix.
        """
        if not squares.is_cpu:
            return squares @ self.paired.T.to(squares.device)
        return torch.cat([weights @ squares.T[columns] for columns, weights in self.groups]).T


def _nonzero_columns(weights: Tensor) -> tuple[slice, Tensor]:
    used = weights.any(0).nonzero()
    columns = slice(int(used[0]), int(used[-1]) + 1)
    return columns, weights[:, columns].contiguous()


@cache
def _noise() -> Tensor:
    return torch.randn(NOISE_SAMPLES, generator=torch.Generator().manual_seed(0))


def _noise_like(frames: Tensor, generator: torch.Generator | None) -> Tensor:
    """Gaussian noise from a random place in a table: drawing it afresh would cost as much as all the rest."""
    count = frames.numel()
    if not frames.is_cpu or 2 * count > NOISE_SAMPLES:
        return torch.randn(frames.shape, generator=generator, device=frames.device)
    start = int(torch.randint(NOISE_SAMPLES - count, (), generator=generator))
    return _noise()[start : start + count].view(frames.shape)


@lru_cache(maxsize=16)
def filterbank(options: FbankOptions) -> Filterbank:
    """The filterbank for these options, built once and then shared."""
    return Filterbank(options)


def _window(options: FbankOptions) -> Tensor:
    angle = torch.linspace(0, 2 * math.pi, options.length, dtype=torch.float64)
    hann, blackman = 0.5 - 0.5 * angle.cos(), options.blackman_coeff
    return {
        "povey": hann**0.85,
        "hanning": hann,
        "hamming": 0.54 - 0.46 * angle.cos(),
        "sine": (angle / 2).sin(),
        "rectangular": torch.ones_like(angle),
        "blackman": blackman - 0.5 * angle.cos() + (0.5 - blackman) * (2 * angle).cos(),
    }[options.window_type].float()


def mel(hertz: ArrayLike) -> NDArray[np.float32]:
    """The mel scale, rounded to float32 wherever Kaldi rounds, so that the triangles have the same weights."""
    ratio = 1 + np.asarray(hertz, np.float32) / np.float32(700)
    return np.float32(1127) * np.log(ratio, dtype=np.float64).astype(np.float32)


def _mel_weights(options: FbankOptions) -> NDArray[np.float32]:
    """Triangles [FFT bins, bands], evenly spaced and linear on the mel scale."""
    low, high = mel([options.low_freq, options.top_freq])
    edges = low + np.arange(options.num_mel_bins + 2, dtype=np.float32) * ((high - low) / (options.num_mel_bins + 1))
    if options.vtln_warp != 1:
        edges = mel(_warp(700 * np.expm1(edges / np.float64(1127)), options))
    bins = mel(np.arange(options.fft_size // 2 + 1) * (options.sample_frequency / options.fft_size))[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    weights = np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)).clip(min=0)
    weights[-1] = 0  # Kaldi leaves out the Nyquist bin
    if not weights.any(0).all():
        raise FewsoundError(f"{options.num_mel_bins} mel bins leave some empty: use fewer, or a longer frame")
    return weights


def _warp(hertz: NDArray[np.float64], options: FbankOptions) -> NDArray[np.float64]:
    """Kaldi's vocal-tract warp: a straight line in the middle, bent so that both ends stay in place."""
    warp = options.vtln_warp
    top = options.vtln_high + (options.sample_frequency / 2 if options.vtln_high < 0 else 0)
    knots = np.array([options.low_freq, options.vtln_low * max(1, warp), top * min(1, warp), options.top_freq])
    if not (np.diff(knots) > 0).all():
        raise FewsoundError("vtln-low and vtln-high must lie in order between low-freq and high-freq")
    return np.interp(hertz, knots, knots / [1, warp, warp, 1])
