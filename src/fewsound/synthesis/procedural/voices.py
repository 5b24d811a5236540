"""The methods of sound. Each maps knobs to waveforms [rows, SAMPLES]; add one to VOICES to train on it."""

from collections.abc import Callable

import torch
from torch import Tensor

from fewsound.synthesis.procedural.filters import bodies, coloured, in_room, spoken
from fewsound.synthesis.procedural.gesture import Gesture
from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.signals import (
    RATE,
    SAMPLES,
    STEPS,
    TAU,
    convolved,
    cycles,
    decay,
    decibels,
    harmonics,
    level,
    stretched,
    wander,
)


def _pitch(gesture: Gesture, low: float, high: float, moving: Tensor | float = 1.0) -> Tensor:
    knobs = gesture.knobs
    vibrato = knobs.sometimes("vibrato", 0.25, 0.1, 0.45) ** 2 * gesture.wobble("vibrato", 3, 40)
    jitter = knobs.log("jitter", 0.002, 0.09) * wander(knobs, knobs.log("jitter speed", 15, 150))
    octaves = moving * (gesture.contour("pitch") + vibrato + jitter)
    return stretched((knobs.log("pitch", low, high) * 2**octaves).clamp_max(0.47 * RATE))


def _blend(knobs: Knobs, name: str, first: Tensor, second: Tensor, low: float, high: float) -> Tensor:
    """`first`, with `second` at `low` to `high` decibels beside it."""
    return level(first) + decibels(knobs.linear(name, low, high)) * level(second)


def _throat(gesture: Gesture) -> Tensor:
    """Glottal pulses, which may turn rough or subharmonic."""
    knobs, hertz = gesture.knobs, _pitch(gesture, 90, 1000)
    done = cycles(hertz)
    tone = harmonics(hertz, done, decay(hertz.mean(1, keepdim=True) / knobs.log("brightness", 700, 12000)))
    breaks = knobs.sometimes("subharmonics", 0.35, 0.2, 1) * (3 * wander(knobs, 4)).sigmoid()
    rough = knobs.sometimes("roughness", 0.5, 0.1, 0.9) * wander(knobs, 120)
    return tone * (1 + stretched(breaks) * (TAU * (done / 2).frac().float()).sin() + stretched(rough))


def call(knobs: Knobs) -> Tensor:
    """Cries, barks and syllables: a throat and some breath, through moving formants."""
    gesture = Gesture(knobs, (0.15, 3.5), held=0.03)
    loudness = gesture.loudness()
    breath = knobs.noise(SAMPLES) * stretched(loudness * decibels(16 * gesture.contour("breath")))
    sound = _blend(knobs, "breath", _throat(gesture) * stretched(loudness), breath, -38, 0)
    sound = spoken(knobs, sound, gesture.contour("mouth"), gesture.contour("tongue"))
    return coloured(knobs, sound, (500, 3000))


def gasp(knobs: Knobs) -> Tensor:
    """Coughs, pants and snorts: a rush of air through formants, with a voice and a hiss that peak at other times."""
    gesture = Gesture(knobs, (0.25, 3), held=0)
    voiced = _throat(gesture) * stretched(gesture.loudness("second "))
    sound = _blend(knobs, "voicing", knobs.noise(SAMPLES) * stretched(gesture.loudness()), voiced, -25, 10)
    sound = spoken(knobs, sound, gesture.contour("mouth"), gesture.contour("tongue"))
    hiss = coloured(knobs, knobs.noise(SAMPLES) * stretched(gesture.loudness("hiss ")), (2000, 7000), name="second ")
    return _blend(knobs, "hiss", coloured(knobs, sound, (300, 3000)), hiss, -35, 3)


def whistle(knobs: Knobs) -> Tensor:
    """Nearly pure tones that chirp, trill and sweep."""
    gesture = Gesture(knobs, (0.06, 4), held=0.15)
    hertz = _pitch(gesture, 400, 6500)
    tone = harmonics(hertz, cycles(hertz), knobs.log("brightness", 0.03, 0.85))
    rough = 1 + knobs.sometimes("roughness", 0.35, 0.1, 2) * wander(knobs, 250)
    return coloured(knobs, tone * stretched(gesture.loudness() * rough), (800, 5000))


def note(knobs: Knobs) -> Tensor:
    """Beeps, horns and hums: one or two steady pitches."""
    gesture = Gesture(knobs, (0.08, 3), held=0.3)
    hertz = _pitch(gesture, 50, 3500, knobs.log("unsteadiness", 0.003, 0.2))
    hertz = hertz * stretched(2 ** (knobs.sometimes("melody", 0.3, 0.1, 0.5) * gesture.each(gesture.pattern())))
    ratio, second = 1 - knobs.log("dullness", 0.03, 0.9), hertz * knobs.linear("interval", 1, 1.6)
    tone = harmonics(hertz, cycles(hertz), ratio)
    tone = tone + knobs.sometimes("chord", 0.35, 0.3, 1) * harmonics(second, cycles(second), ratio)
    sound = _blend(knobs, "breath", tone, knobs.noise(SAMPLES), -50, -5)
    return coloured(knobs, sound * stretched(gesture.loudness()), (200, 4000))


def impact(knobs: Knobs) -> Tensor:
    """Knocks, ticks, steps and bells: one object, or two that are alike, which may rattle when struck."""
    gesture = Gesture(knobs, (0.08, 3), held=0)
    time = torch.arange(SAMPLES, device=knobs.device) / RATE
    rattle = (knobs.fresh(SAMPLES) < knobs.log("rattle rate", 15, 1500) / RATE) * knobs.noise(SAMPLES)
    contact = knobs.sometimes("rattle", 0.55, 0.1, 1) * rattle * decay(time / knobs.log("rattle length", 0.004, 0.15))
    contact[:, 0] = 1
    strikes = gesture.strikes()
    other = strikes * (knobs.fresh(SAMPLES) < knobs.sometimes("variety", 0.6, 0.2, 0.6))
    first, second = bodies(knobs, (0.02, 5), 2)
    sound = convolved(strikes - other, first) + convolved(other, second)
    return coloured(knobs, convolved(sound, contact), (100, 6000))


def air(knobs: Knobs) -> Tensor:
    """Wind, surf, breath and spray: two bands of noise that swell, burst and sweep."""
    gesture = Gesture(knobs, (0.12, 4), held=0.4)
    loudness = gesture.loudness()
    opening = knobs.sometimes("opening", 0.5, 0.1, 0.6) * (loudness / loudness.amax(1, keepdim=True) + 0.02).log2()
    motion = knobs.sometimes("sweep", 0.6, 0.2, 1.2) * gesture.contour("filter") + opening
    main = coloured(knobs, knobs.noise(SAMPLES) * stretched(loudness), (80, 6000), motion)
    second = knobs.noise(SAMPLES) * stretched(gesture.loudness("second "))
    return _blend(knobs, "second band", main, coloured(knobs, second, (80, 7000), name="second "), -30, 0)


def _grains(knobs: Knobs, density: Tensor, count: int, length: int, rise: Tensor, noisy: Tensor) -> Tensor:
    """Up to `count` damped tones of `length` samples, which fall most thickly where `density` is high."""
    share = density.cumsum(1) / density.sum(1, keepdim=True)
    starts = (torch.searchsorted(share, knobs.fresh(count)) + knobs.fresh(count)) * (SAMPLES / STEPS)
    used = torch.arange(count, device=knobs.device) < knobs.log("grains", count / 60, count)
    gains = used * decibels(knobs.linear("grain contrast", 2, 11) * knobs.noise(count))
    hertz = knobs.log("grain pitch", 400, 5000) * 2 ** (knobs.linear("grain variety", 0.1, 1.2) * knobs.noise(count))
    damping = knobs.log("grain damping", 5, 40) * (0.3 * knobs.noise(count)).exp()
    index = torch.arange(length, device=knobs.device)
    progress = index / length
    angle = (TAU * length / RATE) * hertz.clamp_max(7000)[..., None] * (progress + rise * progress**2)[:, None]
    angle = angle + (noisy * knobs.noise(length)).cumsum(1)[:, None]
    grains = gains[..., None] * decay(damping[..., None] * progress) * angle.sin()
    sound = grains.new_zeros(knobs.rows, SAMPLES + 2 * length)
    sound.scatter_add_(1, (starts.long()[..., None] + index).flatten(1), grains.flatten(1))
    return sound[:, :SAMPLES]


def crackle(knobs: Knobs) -> Tensor:
    """Rain, fire, crumpling and clapping: many tiny impacts, over a bed of noise."""
    loudness = Gesture(knobs, (0.2, 3), held=0.6).loudness() + 1e-4
    grains = _grains(knobs, loudness, 600, 192, 0 * knobs.fresh(), knobs.log("grain noise", 0.1, 2))
    bed = knobs.noise(SAMPLES) * stretched(loudness * (0.4 * knobs.fixed() * wander(knobs, 100)).exp())
    bed = coloured(knobs, bed, (50, 5000), name="second ")
    return _blend(knobs, "bed", coloured(knobs, grains, (600, 7000)), bed, -25, 15)


def water(knobs: Knobs) -> Tensor:
    """Drips, pouring and gurgling: bubbles, whose pitch rises as they die away, and splashes."""
    loudness = Gesture(knobs, (0.2, 3), held=0.5).loudness() + 1e-4
    bubbles = _grains(
        knobs, loudness, 128, 1536, knobs.linear("bubble rise", 0, 1) ** 2, knobs.log("grain noise", 0.003, 0.1)
    )
    splash = knobs.noise(SAMPLES) * stretched(loudness * (knobs.linear("spatter", 0.3, 1.2) * wander(knobs, 80)).exp())
    return coloured(knobs, _blend(knobs, "bed", bubbles, splash, -35, 8), (500, 5000))


def debris(knobs: Knobs) -> Tensor:
    """Shards, coins and keys: showers of small things that ring, with the crash that sets them off."""
    gesture = Gesture(knobs, (0.3, 4), held=0.1)
    loudness = gesture.loudness() * decay(3 * gesture.progress * (1 - gesture.held)) + 1e-5
    pieces = _grains(knobs, loudness, 96, 2048, 0 * knobs.fresh(), knobs.log("grain noise", 0.003, 0.3))
    crash = knobs.noise(SAMPLES) * stretched(loudness**2)
    sound = _blend(knobs, "bed", convolved(pieces, *bodies(knobs, (0.01, 0.3))), pieces, -10, 10)
    return coloured(knobs, _blend(knobs, "crash", sound, crash, -25, 5), (1000, 7000))


def _pulses(knobs: Knobs, hertz: Tensor) -> tuple[Tensor, Tensor]:
    """A train of clicks, and the puff that follows each. Their strengths repeat every few pulses, or vary freely."""
    done = cycles(hertz)
    number, phase = done.long(), done.frac().float()
    figure = knobs.fixed(8).gather(1, number % knobs.linear("cylinders", 1, 6).round().long())
    free = knobs.noise(1024).gather(1, number % 1024)
    strength = (knobs.linear("figure", 0, 1.5) * figure + knobs.log("misfire", 0.03, 0.7) * free).exp()
    clicks = strength * (1 - (phase * RATE / hertz - 1).abs()).relu()
    return clicks, strength * decay(phase * knobs.log("pulse sharpness", 0.7, 12))


def motor(knobs: Knobs) -> Tensor:
    """Engines, rotors, saws and fans: pulses through a body, noise that beats with them, and a whine."""
    gesture = Gesture(knobs, (0.8, 5), held=0.75)
    hertz = _pitch(gesture, 6, 260, knobs.log("unsteadiness", 0.05, 1.5))
    clicks, puffs = _pulses(knobs, hertz)
    firing = coloured(knobs, convolved(clicks, *bodies(knobs, (0.01, 0.15))), (50, 2500))
    sound = _blend(
        knobs, "bed", firing, coloured(knobs, puffs * knobs.noise(SAMPLES), (80, 4000), name="second "), -20, 12
    )
    high = hertz / hertz.mean(1, keepdim=True) * knobs.log("whine pitch", 150, 5000)
    whine = knobs.sometimes("whine", 0.4, 0.1, 0.8) ** 2 * harmonics(
        high, cycles(high), knobs.linear("whine tone", 0.1, 0.8)
    )
    return (level(sound) + whine) * stretched(gesture.loudness() ** 0.6)


def creak(knobs: Knobs) -> Tensor:
    """Hinges, snores and growls: slipping pulses whose rate swings widely, through a body."""
    gesture = Gesture(knobs, (0.3, 4), held=0.1)
    clicks, puffs = _pulses(knobs, _pitch(gesture, 15, 600, 1.6))
    sound = _blend(knobs, "breath", clicks, puffs * knobs.noise(SAMPLES), -30, 5) * stretched(gesture.loudness())
    return coloured(knobs, convolved(sound, *bodies(knobs, (0.01, 0.2))), (150, 4000))


VOICES: dict[str, Callable[[Knobs], Tensor]] = {
    voice.__name__: voice for voice in (call, gasp, whistle, note, impact, air, crackle, water, debris, motor, creak)
}


def play(voice: str, knobs: Knobs) -> Tensor:
    """Waveforms [rows, SAMPLES] of one method, each in its room and with a peak of one."""
    sound = in_room(knobs, VOICES[voice](knobs))
    return sound / sound.abs().amax(1, keepdim=True).clamp_min(1e-10)
