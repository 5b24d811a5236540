"""Between-class examples with strong augmentation, made a batch at a time on the training device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

FLOOR_DB = -80.0


class Loudness:
    """The A-weighted level of a waveform's loudest frame, in dB."""

    def __init__(self, rate: int, length: int, device: torch.device) -> None:
        # 2,048 samples at 16 kHz and 4,096 at 44.1 kHz, as published.
        self.frame = min(2 ** math.ceil(math.log2(0.09 * rate)), length)
        self.window = torch.hann_window(self.frame, device=device)
        self.weights = (10 ** (a_weighting(torch.fft.rfftfreq(self.frame, 1 / rate)) / 10)).to(device)

    def __call__(self, waveforms: Tensor) -> Tensor:
        spectra = torch.fft.rfft(waveforms.unfold(1, self.frame, self.frame // 2) * self.window)
        power = (spectra.real.square() + spectra.imag.square()) @ self.weights
        return (10 * power.amax(1).log10()).clamp_min(FLOOR_DB)


def a_weighting(hertz: Tensor) -> Tensor:
    """The A curve in dB: 0 at 1 kHz."""
    f2 = hertz.double() ** 2
    poles = (f2 + 20.6**2) * (f2 + 12194**2) * ((f2 + 107.7**2) * (f2 + 737.9**2)).sqrt()
    return (2 + 20 * (12194**2 * f2**2 / poles).log10()).clamp_min(FLOOR_DB).float()


def mix(first: Tensor, second: Tensor, ratio: Tensor, level_difference: Tensor) -> Tensor:
    """Mix two batches so that their loudness is in the proportion ratio : 1 - ratio."""
    p = (ratio / (ratio + 10 ** (level_difference / 20) * (1 - ratio)))[:, None]
    norm = torch.hypot(p, 1 - p)
    return (first * (p / norm)).addcmul_(second, (1 - p) / norm)


class BetweenClassSampler:
    """Holds labelled clips of any lengths on a device, and draws training batches from them.

    Randomness comes from torch's global CPU generator, which the training loop seeds.
    """

    def __init__(
        self, clips: Sequence[Tensor], labels: Sequence[int], rate: int, window: int, device: torch.device
    ) -> None:
        # The clips are concatenated with zeros between them. Positions outside a clip are clamped to those zeros.
        gap = torch.zeros(2)
        self.samples = torch.cat([gap, *(part for clip in clips for part in (clip, gap))]).to(device)
        self.lengths = torch.tensor([len(clip) for clip in clips])
        self.offsets = (self.lengths + len(gap)).cumsum(0) - self.lengths
        self.labels = torch.tensor(labels)
        self.steps = torch.arange(window, dtype=torch.float32, device=device)
        self.loudness = Loudness(rate, window, device)

    def __len__(self) -> int:
        return len(self.labels)

    def crops(self, clips: Tensor, stretch: float) -> Tensor:
        """Stretch each clip by linear interpolation, pad it by half a window, and cut a random window."""
        lengths = self.lengths[clips]
        step = stretch ** torch.empty(len(clips), dtype=torch.float64).uniform_(-1, 1)
        start = torch.rand(len(clips), dtype=torch.float64) * lengths - step * (len(self.steps) // 2)
        # Positions count from the start of the crop, so that float32 is exact enough in clips of any length.
        base = start.floor().long()
        rows = torch.stack([start - base, step, -1 - base, lengths - base]).float()
        phase, step, lowest, highest = rows.to(self.steps.device)[:, :, None]
        position = torch.addcmul(phase, self.steps, step).clamp_(lowest, highest)
        index = position.long().add_((self.offsets[clips] + base).to(position.device)[:, None]).view(-1)
        left, right = (samples.index_select(0, index).view_as(position) for samples in (self.samples, self.samples[1:]))
        return left.lerp_(right, position.frac_())

    def batch(self, size: int, classes: int, stretch: float, gain_db: float) -> tuple[Tensor, Tensor]:
        """Mixtures [size, window] of two clips of different classes, and their targets [size, classes]."""
        first = torch.randint(len(self), (size,))
        second = torch.multinomial((self.labels != self.labels[first, None]).float(), 1)[:, 0]
        ratio = torch.rand(size)
        targets = torch.zeros(size, classes)
        targets[torch.arange(size), self.labels[first]] = ratio
        targets[torch.arange(size), self.labels[second]] = 1 - ratio
        gain = 10 ** (torch.empty(size, 1).uniform_(-gain_db, gain_db) / 20)
        one, other = self.crops(first, stretch), self.crops(second, stretch)
        mixed = mix(one, other, ratio.to(one.device), self.loudness(one) - self.loudness(other))
        return mixed.mul_(gain.to(one.device)), targets.to(one.device)
