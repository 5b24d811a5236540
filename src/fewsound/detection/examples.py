"""What the detector keeps of a training clip: a few excerpts of its mel spectrogram, packed into one tensor.

An example is uint8 [rows, 2 + bands]. A row holds its kind, its peak in dB, and each band's distance below that peak
in half decibels. Each excerpt is a header row, which holds the clip's noise floor, and then a row for each frame.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fewsound import audio
from fewsound.audio.offset import without_offset
from fewsound.detection.envelopes import Power, Span, prominence_db, runs, smoothed
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import SILENCE, mel_power
from fewsound.encoders.view import PLAIN, View

CONTEXT_SECONDS = 1.0  # of an annotated recording on each side of an event, from which the noise floor is estimated
LONGEST_EVENT = 350  # frames; a longer sound is a lasting state
LONGEST_PAUSE = 50  # frames within one event
WINDOW = 192  # frames in which a lasting state is recognised
MOST_EXCERPTS, MOST_FRAMES = 8, 8 * WINDOW
SMEAR, TAIL = 1, 20  # frames by which the analysis window spreads a sound, and frames that are kept after it
RANGE_DB = 30  # a sound lasts while it is within this of its peak
ABOVE_FLOOR_DB, PEAK_DB = 8, 15  # over a noise floor: every frame of a sound, and its peak
STEADY_DB, STEADY_FRAMES = 6, 95  # a clip of this length that varies less was cut from a lasting sound
LONG_CLIP, EVENT_ENERGY = 2000, 0.7  # in a clip of more frames, sounds are events only with this share of its energy
FLOOR_QUANTILE, FLOOR_BIAS = 0.2, 1.4  # the noise floor is this quantile of each band, times this
FLOOR_FRAMES, FLOOR_SHARE = 25, 0.25  # the quiet that shows a floor: in a clip, and around an annotated event
FADE = 32  # samples at each end of a clip, so that its cut makes no click
CUT_FRAMES = 4  # at each end of a clip, over which the analysis and the smoothing spread its cut
MOST_EXAMPLES = 24  # of one class, and of unmarked stretches
MARGIN_ROW, SOUND_ROW, EVENT_HEADER, STATE_HEADER = range(4)


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Mel power [frames, bands] with a sound in frames `first` to `last`, over a `floor` that is zero if unknown."""

    power: Power
    floor: Power
    first: int
    last: int
    lasting: bool

    @property
    def frames(self) -> int:
        return self.last - self.first

    @cached_property
    def clean(self) -> Power:
        """The power without the noise floor."""
        return self.power * (1 - 2 * self.floor / smoothed(self.power + SILENCE)).clip(min=1e-3)

    @cached_property
    def level(self) -> float:
        """The sound's mean power in a frame."""
        return float(self.clean[self.first : self.last].sum(1).mean()) + SILENCE

    @property
    def fluctuation_db(self) -> float:
        return _fluctuation_db(self.power[self.first : self.last].sum(1))

    @cached_property
    def pause(self) -> int:
        """The frames in the longest pause within the sound."""
        energy = self.clean[self.first : self.last].sum(1)
        return int(np.diff(np.flatnonzero(energy >= energy.max() / 100)).max(initial=1)) - 1


def make_example(
    encoder: ProceduralEncoder,
    samples: audio.Samples,
    rate: float,
    span: tuple[float, float] | None = None,
    view: View = PLAIN,
) -> Tensor:
    """Everything that `fit_detector` needs of one clip, as a tensor of at most 160 kB that depends on that clip alone.

    Without a `span`, the sound is located within the clip, which may have silence or room noise around it. For an
    annotated event, `span` gives its start and end in seconds, and `samples` include CONTEXT_SECONDS on each side.
    """
    samples = without_offset(audio.trimmed(samples) if span is None else samples)
    sound = audio.resample(samples, rate, encoder.rate) if view == PLAIN else view.apply(samples, rate)
    sound = np.pad(sound, (0, max(0, FADE - len(sound))))
    distances = np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1]) + 1
    faded = (sound * np.minimum(distances / FADE, 1)).astype(np.float32)
    padded = mel_power(encoder, np.pad(faded, SMEAR * encoder.mel.options.shift)).numpy()
    power = padded[SMEAR:-SMEAR]
    smooth = smoothed(power) + SILENCE
    floor = FLOOR_BIAS * np.quantile(smooth[:: 1 + len(smooth) // 500], FLOOR_QUANTILE, axis=0).astype(np.float32)
    if span is not None:
        first = min(max(0, round(span[0] * view.slowdown / encoder.frame_seconds)), len(power) - 1)
        last = min(max(first + 1, round(span[1] * view.slowdown / encoder.frame_seconds)), len(power))
        if last - first > LONGEST_EVENT:
            return _packed(_windows(power, first, last))
        known = len(power) - (last - first) >= FLOOR_SHARE * len(power)
        return _packed(
            [Excerpt(padded[first : last + 2 * SMEAR], floor * known, SMEAR, SMEAR + last - first, lasting=False)]
        )
    energy = power.sum(1)
    spans = _sounds_over_floor(power, smooth, floor)
    if not spans:
        floor, spans = 0 * floor, runs(energy >= energy.max() * 10 ** (-RANGE_DB / 10), LONGEST_PAUSE)
    spans.sort(key=lambda span: -energy[slice(*span)].sum())
    steady = not floor.any() and len(power) >= STEADY_FRAMES and _fluctuation_db(smooth.sum(1)) < STEADY_DB
    if steady or spans[0][1] - spans[0][0] > LONGEST_EVENT:
        return _packed(_windows(power, *spans[0]))
    excerpts: list[Excerpt] = []
    for first, last in spans[:MOST_EXCERPTS]:
        if last - first <= LONGEST_EVENT and sum(len(kept.power) for kept in excerpts) + last - first < MOST_FRAMES:
            excerpts.append(Excerpt(padded[first : last + TAIL], floor, SMEAR, SMEAR + last - first, lasting=False))
    return _packed(excerpts)


def _sounds_over_floor(power: Power, smooth: Power, floor: Power) -> list[Span]:
    """Where sounds stand out from a noise floor. There are none if the clip is all sound and shows no floor."""
    prominence, excess = prominence_db(smooth / floor), (power * (smooth > 3 * floor)).sum(1)
    # A cut through a steady sound is a click in the empty bands. Unlike a real click, it adds no energy.
    cut = smooth.sum(1) < 2 * floor.sum()
    cut[CUT_FRAMES:-CUT_FRAMES] = False
    prominence[cut] = excess[cut] = 0
    active = (prominence > ABOVE_FLOOR_DB) & (excess > excess.max() * 10 ** (-RANGE_DB / 10))
    mostly_floor = len(power) > LONG_CLIP and excess.sum() < EVENT_ENERGY * power.sum()
    if (prominence <= ABOVE_FLOOR_DB).sum() < FLOOR_FRAMES or mostly_floor:
        return []
    spans = []
    for first, last in runs(active, LONGEST_PAUSE):
        peak = prominence[first:last].max()
        if peak > PEAK_DB:  # fluctuations of the floor do not prolong a sound
            bursts = [(first + a, first + b) for a, b in runs(active[first:last], 2)]
            bursts = [
                burst for burst in bursts if prominence[slice(*burst)].max() > min(peak - 5, max(PEAK_DB, peak - 25))
            ]
            spans += [(bursts[0][0], bursts[-1][1])]
    return spans


def _fluctuation_db(energy: Power) -> float:
    """From the quiet frames to the loud ones."""
    low, high = np.quantile(energy + SILENCE, [0.1, 0.9])
    return float(10 * np.log10(high / low))


def _windows(power: Power, first: int, last: int) -> list[Excerpt]:
    """Evenly spaced windows of a lasting sound."""
    count = int(np.clip((last - first) // WINDOW, 1, MOST_EXCERPTS))
    centres = first + ((np.arange(count) + 0.5) * (last - first) / count).astype(int)
    parts = [power[max(first, centre - WINDOW // 2) : min(last, centre + WINDOW // 2)] for centre in centres]
    return [Excerpt(part, 0 * power[0], 0, len(part), lasting=True) for part in parts]


def _packed(excerpts: list[Excerpt]) -> Tensor:
    parts = []
    for excerpt in excerpts:
        kinds = np.full(1 + len(excerpt.power), MARGIN_ROW)
        kinds[0] = STATE_HEADER if excerpt.lasting else EVENT_HEADER
        kinds[1 + excerpt.first : 1 + excerpt.last] = SOUND_ROW
        levels = 10 * np.log10(np.vstack([excerpt.floor, excerpt.power]) + SILENCE)
        peaks = np.ceil(levels.max(1))
        parts.append(np.column_stack([kinds, peaks, 2 * (peaks[:, None] - levels)]))
    return torch.from_numpy(np.concatenate(parts).round().clip(0, 255).astype(np.uint8))


def excerpts_of(example: Tensor) -> list[Excerpt]:
    """Unpack an example. Its excerpts are all lasting or all not, and an event with more energy comes earlier."""
    rows, excerpts = example.float().numpy(), []
    for part in np.split(rows, np.flatnonzero(rows[:, 0] >= EVENT_HEADER)[1:]):
        power = (10 ** ((part[:, 1:2] - part[:, 2:] / 2) / 10) - SILENCE).clip(min=0)
        first, last = np.flatnonzero(part[1:, 0] == SOUND_ROW)[[0, -1]].tolist()
        excerpts.append(Excerpt(power[1:], power[0], first, last + 1, bool(part[0, 0] == STATE_HEADER)))
    return excerpts


def usable_examples(examples: Sequence[Tensor], labels: Sequence[Hashable]) -> list[int]:
    """The indices of the examples that a fit uses, in an order that follows from their content.

    They are the MOST_EXAMPLES of each label with the smallest digests. So one that is left out now is also left out
    after more are added, and need not be stored.
    """
    digests = [hashlib.sha256(example.numpy().tobytes()).digest() for example in examples]
    taken, chosen = Counter[Hashable](), []
    for index in sorted(range(len(examples)), key=lambda index: (digests[index], str(labels[index]))):
        taken[labels[index]] += 1
        if taken[labels[index]] <= MOST_EXAMPLES:
            chosen.append(index)
    return chosen
