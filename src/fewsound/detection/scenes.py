"""Training scenes, mixed as mel power from the examples, generated backgrounds and generated foreign sounds.

The numbers within the methods are the chances and ranges of random variation. Lengths are in frames of 10 ms, and the
arguments of `gain` are decibels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from fewsound.detection.envelopes import Power
from fewsound.detection.examples import Excerpt
from fewsound.encoders.procedural.frames import BLOCK
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions
from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.voices import play

Item = TypeVar("Item")

FRAMES = 416  # in a scene
TAIL = 30  # frames of reverberation
FOREIGN = -1  # the label of a sound of no class
NO_FOLD = -1  # the fold of a sound that is never held out
LEVEL = 1e9  # the usual power of an event's frame, far above digital silence
VOICES = {"call": 10, "gasp": 3, "whistle": 4, "note": 3, "impact": 8, "creak": 2}
TEXTURES = {"air": 4, "crackle": 4, "water": 2, "debris": 2, "motor": 4}


class Source(NamedTuple):
    """An excerpt with its class number, and the fold in which it is held out."""

    excerpt: Excerpt
    label: int
    fold: int


class Placed(NamedTuple):
    """A sound in frames `first` to `last` of a scene."""

    first: int
    last: int
    label: int
    fold: int


@dataclass
class Scene:
    power: Power
    ratio_db: float  # of its events to its background
    sounds: list[Placed] = field(default_factory=list)


class Generated(NamedTuple):
    """Mel power of white noise with a mean of one, and [sounds, frames, bands] of voices and of textures."""

    noise: Power
    voices: Power
    textures: Power


@cache
def generated(fbank: FbankOptions) -> Generated:
    generator, mel = torch.Generator().manual_seed(0), filterbank(fbank)

    def rendered(counts: dict[str, int]) -> Power:
        power = mel(torch.cat([play(voice, Knobs(count, 1, 0, generator)) for voice, count in counts.items()]))
        return (power / power.sum(2).mean(1)[:, None, None].clamp_min(1e-10) + 1e-12).numpy()

    noise = mel(torch.randn(4 * FRAMES * fbank.shift, generator=generator))
    return Generated((noise / noise.mean(0)).numpy(), rendered(VOICES), rendered(TEXTURES))


def gain(decibels: float | Power) -> Power:
    return np.asarray(10 ** (np.asarray(decibels, np.float32) / 10), np.float32)


def _interpolated(values: Power, places: np.ndarray, axis: int) -> Power:
    places = places.clip(0, values.shape[axis] - 1)
    below = places.astype(int)
    above, share = np.minimum(below + 1, values.shape[axis] - 1), (places - below).astype(np.float32)
    share = share if axis else share[:, None]
    return values.take(below, axis) * (1 - share) + values.take(above, axis) * share


class Mixer:
    """Draws scenes from a fixed seed. `backgrounds` are excerpts that are known to hold no event."""

    def __init__(self, fbank: FbankOptions, backgrounds: Sequence[Excerpt], floors: Sequence[Power]) -> None:
        self.generated, self.rng = generated(fbank), np.random.default_rng(0)
        self.beds = [excerpt for excerpt in backgrounds if excerpt.lasting]
        self.others = [excerpt for excerpt in backgrounds if not excerpt.lasting]
        self.floors = floors
        self.bands = np.arange(fbank.columns)
        self.height = (self.bands / self.bands[-1]).astype(np.float32)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, items: Sequence[Item] | np.ndarray) -> Item:
        return items[int(self.rng.integers(len(items)))]

    def curve(self, points: int, knots: int = 6) -> Power:
        """A random broken line with a deviation of about one."""
        return np.interp(np.linspace(0, knots - 1, points), np.arange(knots), self.rng.normal(size=knots)).astype("f")

    def varied(self, power: Power, pace: float, pitch: float, response_db: float) -> Power:
        """Faster by the factor `pace`, higher by about `pitch` of the range of bands, and through a random response."""
        power = _interpolated(power, np.arange(max(1, round(len(power) / pace))) * pace, 0)
        power = _interpolated(power, self.bands - pitch * len(self.bands) * (1 - np.exp(-2.4 * self.height)), 1)
        return power * gain(response_db * self.curve(len(self.bands)))

    def looped(self, power: Power, frames: int) -> Power:
        """From a random place, forwards and backwards in turn."""
        places = (np.arange(frames) + self.rng.integers(len(power))) % (2 * len(power))
        return power[np.minimum(places, 2 * len(power) - 1 - places)]

    def noise(self, frames: int, spectrum: Power | None = None) -> Power:
        """Noise with a mean power of one, of a random colour unless a `spectrum` is given."""
        if spectrum is None:
            colour = 6 * self.curve(len(self.bands), 8) + self.rng.uniform(-40, 10) * self.height
            colour += self.chance(0.3) * self.rng.uniform(0, 30) * np.exp(-15 * self.height)
            spectrum = gain(colour + self.chance(0.3) * 12 * (self.rng.normal(size=len(self.bands)) - 1).clip(min=0))
        gusts = gain(self.rng.uniform(0, 4) * self.chance(0.5) * self.curve(frames, int(self.rng.integers(3, 20))))
        return self.looped(self.generated.noise, frames) * (spectrum / spectrum.sum()) * gusts[:, None]

    def generated_sound(self, sounds: Power) -> Power:
        return self.varied(self.pick(sounds), np.exp(self.rng.uniform(-0.5, 0.7)), self.rng.normal(0, 0.08), 6)

    def background(self, frames: int) -> Power:
        """Noise, a texture or one of the user's backgrounds, with a mean power of about one."""
        if self.beds and self.chance(0.5):
            bed = self.pick(self.beds)
            return self.looped(bed.power, frames) / bed.level + 1e-9
        power = self.noise(frames, self.pick(self.floors) if self.floors and self.chance(0.25) else None)
        if self.chance(0.5):
            texture = self.generated_sound(self.generated.textures if self.chance(0.7) else self.generated.voices)
            power += self.looped(texture, frames) * gain(self.rng.uniform(-12, 8))
        return power / power.sum(1).mean()

    def event(self, excerpt: Excerpt) -> tuple[Power, int, int]:
        """Another take of an example with a mean power of one, and the frames in which it sounds."""
        pace = np.exp(self.rng.normal(0, 0.08))
        power = self.varied(excerpt.clean, pace, self.rng.normal(0, 0.006), self.rng.uniform(0, 5))
        first = min(round(excerpt.first / pace), len(power) - 1)
        last = max(first + 1, round(excerpt.last / pace))
        if self.chance(0.25):  # reverberation
            power, decay = np.pad(power, ((0, TAIL), (0, 0))), self.rng.uniform(0.5, 0.85)
            lags = np.subtract.outer(*[np.arange(len(power))] * 2)
            response = np.pad((1 - decay) * decay ** np.arange(TAIL), 1).astype(np.float32)[lags.clip(0, TAIL + 1)]
            power += gain(self.rng.uniform(-20, -5)) * (response @ power)
        return power / (power[first:last].sum(1).mean() + 1e-20), first, last

    def foreign(self, like: Excerpt) -> tuple[Power, int, int]:
        """A sound of no class, about as long as an example. Some are that example, transposed and reversed."""
        if self.others and self.chance(0.5):
            return self.event(self.pick(self.others))
        frames = max(3, round(like.frames * np.exp(self.rng.normal(0, 0.5))))
        if self.chance(0.25):
            pitch = self.rng.choice([-1, 1]) * self.rng.uniform(0.06, 0.25)
            power = self.varied(like.clean[like.first : like.last], 1, pitch, 6)[:: -1 if self.chance(0.7) else 1]
        elif self.chance(0.1):
            power = self.noise(frames)
        else:
            power = self.generated_sound(self.generated.voices if self.chance(0.8) else self.generated.textures)
            energy = power.sum(1)
            start: int = self.pick(np.flatnonzero(energy > 0.3 * energy.max()))
            power = power[max(0, start - self.rng.integers(1 + frames // 2)) :][:frames]
        energy = power.sum(1) + 1e-20
        loud = np.flatnonzero(energy >= energy.max() / 300)
        return power / energy[loud].mean(), int(loud[0]), int(loud[-1]) + 1

    def state(self, excerpt: Excerpt, frames: int) -> Power:
        """Another stretch of a lasting sound, over a background."""
        power = self.varied(excerpt.power, 1, self.rng.normal(0, 0.002), self.rng.uniform(0, 2))
        background = self.background(frames) * gain(-self.rng.uniform(8, 50))
        return LEVEL * (self.looped(power, frames) / (power.sum(1).mean() + 1e-20) + background)

    def scene(self, sources: Iterator[Source], like: Sequence[Source], foreign_share: float) -> Scene:
        """Events and foreign sounds over a background: far apart, in quick succession or overlapping."""
        ratio_db = self.rng.uniform(0, 25) if self.chance(0.7) else self.rng.uniform(25, 75)
        background = self.background(FRAMES) * (LEVEL * gain(-ratio_db))
        scene, dense = Scene(background, ratio_db), self.chance(0.4)
        if self.chance(0.08):  # a dropout
            background[self.rng.integers(FRAMES) :][: self.rng.integers(BLOCK, FRAMES // 2)] = 0
        at = int(self.rng.integers(40))
        while True:
            source = Source(self.pick(like).excerpt, FOREIGN, NO_FOLD) if self.chance(foreign_share) else next(sources)
            power, first, last = (self.foreign if source.label == FOREIGN else self.event)(source.excerpt)
            length, start = last - first, max(0, at - first)
            if start + last > FRAMES:
                if scene.sounds and start + first + 0.7 * length > FRAMES:
                    break
                start = start if scene.sounds else max(0, FRAMES - last)
            power = power[: FRAMES - start] * (LEVEL * gain(self.rng.normal(0, 4)))
            scene.power[start : start + len(power)] += power
            scene.sounds.append(Placed(start + first, min(start + last, FRAMES), source.label, source.fold))
            if self.chance(0.08):
                at = start + first + int(self.rng.uniform(0, 0.7) * length)
            elif dense and self.chance(0.9):
                at = start + last + round(self.rng.uniform(0, 1) ** 2 * min(length + 1, 30)) + length // 10
            else:
                at = start + last + int(self.rng.uniform(5, 70) + 0.2 * length)
        if self.chance(0.1):  # a recording at a lower rate
            scene.power *= gain(-(500 * (self.height - self.rng.uniform(0.72, 1))).clip(0, 70))
        return scene
