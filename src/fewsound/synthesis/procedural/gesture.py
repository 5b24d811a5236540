"""When a voice sounds, how loudly, and how its pitch moves."""

import math

import torch
from torch import Tensor

from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.signals import SAMPLES, SECONDS, TAU, clock, decay, decibels, wander

EVENTS = 64


class Gesture:
    """A train of events: steady or irregular, in groups, speeding up like a bounce, or a single one.

    `period` is the range of seconds between events, and `held` the chance of one endless event instead.
    """

    def __init__(self, knobs: Knobs, period: tuple[float, float], held: float) -> None:
        self.knobs = knobs
        self.number = torch.arange(EVENTS, device=knobs.device)
        self.held = knobs.chance("held", held)
        looseness = knobs.sometimes("looseness", 0.7, 0.05, 0.7)
        pace = knobs.log("period", *period) * decay(knobs.sometimes("bounce", 0.1, 0.05, 0.3) * self.number)
        gaps = (pace * (looseness * knobs.noise(EVENTS)).exp()).clamp_min(0.012)
        self.lengths = (gaps * knobs.linear("duty", 0.2, 1)).clamp_max(0.9 * SECONDS)
        self.group = knobs.log("group", 1.5, 8).round()
        pauses = knobs.sometimes("pause", 0.4, 0.5, 4) * pace * ((self.number + 1) % self.group == 0)
        self.onsets = (gaps + pauses).cumsum(1) - gaps - pauses
        span = SECONDS * (1 - knobs.sometimes("brevity", 0.45, 0.2, 1))
        sounding = ((self.onsets + self.lengths < span) | (self.number == 0)).float()
        accents = knobs.linear("accents", 0, 2.5) ** 2 * self.pattern()
        self.gains = sounding * decibels(accents - knobs.sometimes("fade", 0.25, 3, 30) * self.onsets.clamp_max(3))
        time = clock(knobs)
        self.current = torch.searchsorted(self.onsets, time.expand(knobs.rows, -1).contiguous(), right=True) - 1
        self.progress = ((time - self.each(self.onsets)) / self.each(self.lengths)).clamp_max(1)

    def each(self, values: Tensor) -> Tensor:
        """A value for each event, as a control."""
        return values.gather(1, self.current)

    def pattern(self) -> Tensor:
        """A value of about unit variance for each event: partly a figure that repeats with the group, partly new."""
        figure = (3.5 * self.knobs.fixed(EVENTS) - 1.75).gather(1, (self.number % self.group).long())
        return torch.lerp(figure, self.knobs.noise(EVENTS), self.knobs.fixed())

    def strikes(self) -> Tensor:
        """An impulse at each onset."""
        at = (self.onsets * (SAMPLES / SECONDS)).long().clamp_max(SAMPLES - 1)
        return self.gains.new_zeros(len(at), SAMPLES).scatter_add_(1, at, self.gains)

    def loudness(self, name: str = "") -> Tensor:
        """Each event rises, decays and is released; swells and a tremolo run through all of them."""
        knobs, progress = self.knobs, self.progress
        attack = knobs.log(f"{name}attack", 0.01, 0.7)
        rise = (progress / attack).clamp_max(1) ** 2
        release = ((1 - progress) / knobs.log(f"{name}release", 0.03, 0.7)).clamp_max(1) ** 2
        fall = decay(knobs.sometimes(f"{name}fall", 0.55, 0.5, 6) * (progress - attack))
        events = torch.lerp(rise * fall * release * self.each(self.gains), torch.ones_like(rise), self.held)
        swell = knobs.linear(f"{name}swell", 0.5, 2.6) ** 2 * wander(knobs, knobs.log(f"{name}swell rate", 0.2, 12))
        beat = 0.5 + 0.5 * self.wobble(f"{name}tremolo", 3, 70)
        return events * decibels(swell) * (1 - knobs.sometimes(f"{name}tremolo", 0.25, 0.3, 1) * beat) ** 2

    def wobble(self, name: str, low: float, high: float) -> Tensor:
        knobs = self.knobs
        unsteady = knobs.sometimes(f"{name} looseness", 0.6, 0, 0.3) * wander(knobs, 5)
        hertz = knobs.log(f"{name} rate", low, high) * unsteady.exp()
        return (TAU * (hertz.cumsum(1) * (SECONDS / hertz.shape[1]) + knobs.fresh())).sin()

    def contour(self, name: str) -> Tensor:
        """A movement in octaves: a glide, an arch and bends within each event, steps between events, and drift."""
        knobs, progress = self.knobs, self.progress
        shape = knobs.linear(f"{name} glide", -1, 1) * (progress - 0.5)
        shape = shape + knobs.linear(f"{name} arch", -0.4, 1) * (0.3 - (2 * progress - 1) ** 4)
        for turns, bend in enumerate(knobs.linear(f"{name} bends", -0.5, 0.5, 4).T, 2):
            own = bend[:, None] + 0.15 * self.each(knobs.noise(EVENTS))
            shape = shape + own / turns * (math.pi * turns * progress).cos()
        steps = knobs.sometimes(f"{name} steps", 0.6, 0, 0.6) ** 2 * self.each(self.pattern())
        drift = knobs.log(f"{name} drift", 0.01, 0.3) * wander(knobs, knobs.log(f"{name} drift rate", 0.3, 8))
        return (1 - self.held) * (knobs.log(f"{name} range", 0.1, 1.3) * shape + steps) + drift
