"""Abnormal stretches of a recording or a live stream, for a model of normal sound.

Overlapping windows, as long as the normal examples were, are scored one by one. A few in a hundred normal windows
exceed the threshold, so one of them is no alarm yet: the amounts by which they exceed it are summed, as in Page's
CUSUM (1954), and an alarm needs a sum of EVIDENCE. A gross fault reaches that at once, and a slight one by lasting.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fewsound import audio
from fewsound.detection.differences import MOST, Difference, find_differences
from fewsound.detection.events import Continuation, Event
from fewsound.detection.normal import HOPS, NormalProfile
from fewsound.detection.stream_input import StreamInput, checked_threshold
from fewsound.encoders.base import Encoder
from fewsound.errors import FewsoundError
from fewsound.heads.novelty import UNKNOWN, NoveltyHead

EVIDENCE, RECOVERY = 1.5, 3.0  # log odds times window lengths: the sum that raises an alarm, and the fall that ends it
FIRST_SECONDS, LATER_SECONDS = 3.0, 10.0  # a lasting alarm is reported after this long, and then at this interval
WHOLE_WINDOWS = 2  # a clip up to this many windows long is scored in one piece


@dataclass(frozen=True)
class Anomaly(Event):
    """An abnormal stretch. `confidence` is its highest novelty, and `differences` describe the window that had it."""

    differences: tuple[Difference, ...] = ()


@dataclass(frozen=True)
class AnomalyContinuation(Anomaly, Continuation):
    """A further piece of a lasting alarm in a stream."""


class Judgement(NamedTuple):
    """A clip's novelty and, if that is above the threshold, how the clip differs from normal."""

    novelty: float
    differences: tuple[Difference, ...]


class _Window(NamedTuple):
    log_odds: float
    start: int  # in samples
    samples: audio.Samples
    higher: Tensor  # the embedding's values beyond the primary encoder's


class _Scorer:
    """Scores and explains windows of sound at one rate."""

    def __init__(
        self, encoder: Encoder, head: NoveltyHead, profile: NormalProfile, rate: float, threshold: float | None
    ) -> None:
        threshold = checked_threshold(threshold, float(head.threshold))
        self.encoder, self.head, self.profile, self.rate = encoder, head, profile, rate
        self.limit = float(torch.tensor(threshold, dtype=torch.float64).logit())
        self.hop = profile.hop_samples(rate)
        self.length = HOPS * self.hop
        self.size = sum(block.size for block in encoder.blocks if not block.part)

    def score(self, samples: audio.Samples, start: int) -> _Window:
        embedding = self.encoder.embed(samples, self.rate)
        log_odds = float(self.profile.log_odds(self.head, embedding[None], self.size))
        return _Window(log_odds, start, samples, embedding.values[self.size :])

    def explain(self, window: _Window) -> tuple[Difference, ...]:
        normal, limits = (self.profile.level_mean, self.profile.level_spread), self.profile.high_band
        start, end = window.start / self.rate, (window.start + len(window.samples)) / self.rate
        found = find_differences(window.samples, self.rate, *normal, self.head.uses_level, start, self.encoder.view)
        return (*(limits.differences(window.higher, start, end) if limits else ()), *found)[:MOST]


def judge_clip(
    encoder: Encoder,
    head: NoveltyHead,
    profile: NormalProfile,
    samples: audio.Samples,
    rate: float,
    threshold: float | None = None,
) -> Judgement:
    """The novelty of a mono clip of any length. It is explained if above `threshold`, by default the head's.

    A clip much longer than the normal examples is scored in windows. Its novelty is then their mean, in log odds,
    or about the highest threshold at which an `AnomalyDetector` would raise an alarm in it, if that is higher.
    """
    scorer, (first, last) = _Scorer(encoder, head, profile, rate, threshold), audio.sound_span(samples)
    if last - first <= WHOLE_WINDOWS * scorer.length or not profile.is_continuous:
        windows = [scorer.score(samples, 0)]
    else:
        starts = np.linspace(first, last - scorer.length, 1 + (last - first - scorer.length) // scorer.hop)
        windows = [scorer.score(samples[start : start + scorer.length], start) for start in starts.astype(int).tolist()]
    log_odds = _pooled(torch.tensor([window.log_odds for window in windows], dtype=torch.float64))
    worst = max(windows, key=lambda window: window.log_odds)
    return Judgement(float(log_odds.sigmoid()), scorer.explain(worst) if log_odds > scorer.limit else ())


def _pooled(log_odds: Tensor) -> Tensor:
    lengths = [2**power for power in range(len(log_odds).bit_length())]
    runs = [log_odds.unfold(0, length, 1).mean(1).max() - EVIDENCE * HOPS / length for length in lengths]
    return torch.stack([log_odds.mean(), *runs]).max()


@dataclass
class _Stretch:
    """Windows since the sum left zero. Its times are in samples, and it ends where the sum was highest."""

    start: int  # of the part that has not been reported
    end: int = 0
    total: float = 0.0
    highest: float = 0.0
    worst: _Window | None = None  # in the part that has not been reported
    reported: bool = False
    label: Any = UNKNOWN


class AnomalyDetector:
    """Finds abnormal stretches in mono sound at `rate` that arrives in blocks. Their sizes change nothing.

    `threshold` is a novelty, by default the head's. An alarm that lasts is reported after a few seconds, and then
    in abutting `Continuation`s. `name` gives an alarm its label, from the samples of its most abnormal window so far.

        detector = AnomalyDetector(encoder, head, profile, rate)
        for block in blocks:
            print(*detector.push(block))
        print(*detector.finish())
    """

    def __init__(
        self,
        encoder: Encoder,
        head: NoveltyHead,
        profile: NormalProfile,
        rate: float,
        threshold: float | None = None,
        name: Callable[[audio.Samples], Any] = lambda samples: UNKNOWN,
    ) -> None:
        if not profile.is_continuous:
            raise FewsoundError(
                "this model learned from clips of separate short sounds, so every pause in a recording would raise "
                "an alarm. Cut out each sound and use classify, or train on a minute or more of normal running, "
                "pauses included"
            )
        self._input, self._scorer = StreamInput(rate), _Scorer(encoder, head, profile, rate, threshold)
        self._blocks: list[audio.Samples] = []  # the sound from `_kept` on
        self._kept = self._next = 0  # in samples; `_next` is the start of the next window
        self._stretch: _Stretch | None = None
        self._name = name

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take the next samples, as floats in [-1, 1] or as int16 or int32, and return the events that they settle."""
        self._blocks.append(self._input.take(samples).copy())  # the caller may reuse its buffer
        hop, length = self._scorer.hop, self._scorer.length
        if self._input.samples < self._next + length:
            return []
        sound, events = np.concatenate(self._blocks), []
        while self._next + length <= self._input.samples:
            window = self._scorer.score(sound[self._next - self._kept :][:length].copy(), self._next)
            events += self._advance(window, self._next + (length + hop) // 2)
            self._next += hop
        self._blocks, self._kept = [sound[self._next - hop - self._kept :].copy()], self._next - hop
        return events

    def finish(self) -> list[Event]:
        """End the stream, and return its last events."""
        if not self._input.end():
            return []
        events = []
        if self._input.samples:  # a last window ends with the stream
            tail = np.concatenate(self._blocks)[-self._scorer.length :]
            events += self._advance(self._scorer.score(tail, self._input.samples - len(tail)), self._input.samples)
        if stretch := self._stretch:
            throughout = stretch.start == 0 and stretch.total > 0  # a short recording cannot gather the evidence
            events += self._report(stretch) if throughout or stretch.highest > EVIDENCE else []
        return events

    def _advance(self, window: _Window, end: int) -> list[Event]:
        """Add a window. Its score is credited to the hop in its middle, whose last sample is `end`."""
        scorer = self._scorer
        excess = float(np.clip(window.log_odds - scorer.limit, -1e6, 1e6)) / HOPS  # a limit may be infinite
        if self._stretch is None:
            if excess <= 0:
                return []
            self._stretch = _Stretch(self._next + (scorer.length - scorer.hop) // 2 if self._next else 0)
        stretch = self._stretch
        stretch.total += excess
        if stretch.worst is None or window.log_odds > stretch.worst.log_odds:
            stretch.worst = window
        if stretch.total > stretch.highest:
            stretch.highest, stretch.end = stretch.total, end
            due = stretch.end - stretch.start >= scorer.rate * (LATER_SECONDS if stretch.reported else FIRST_SECONDS)
            return self._report(stretch) if due and stretch.highest > EVIDENCE else []
        if stretch.total > max(0, stretch.highest - RECOVERY):
            return []
        self._stretch = None
        return self._report(stretch) if stretch.highest > EVIDENCE else []

    def _report(self, stretch: _Stretch) -> list[Event]:
        """The part of a stretch that has not been reported yet."""
        if stretch.worst is None or stretch.end <= stretch.start:
            return []
        kind, rate = AnomalyContinuation if stretch.reported else Anomaly, self._scorer.rate
        novelty = 0.5 + 0.5 * math.tanh(stretch.worst.log_odds / 2)
        stretch.label = stretch.label if stretch.reported else self._name(stretch.worst.samples)
        differences = self._scorer.explain(stretch.worst)
        event = kind(stretch.start / rate, stretch.end / rate, stretch.label, novelty, differences)
        stretch.start, stretch.worst, stretch.reported = stretch.end, None, True
        return [event]
