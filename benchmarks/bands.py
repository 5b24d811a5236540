#!/usr/bin/env python3
"""Accuracy on real recordings that were moved above 8 kHz, or that differ only there.

Each draw chooses its views from its own training clips, as `fewsound train` does. The case "plain"
is the model without any views.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import sets
from scipy.fft import irfft, rfft
from trainer import Trainer, accuracy

from fewsound import audio
from fewsound.data.clip import Clip, classes_of
from fewsound.encoders.registry import load_encoder

BACKGROUND_DB, FLOOR_DB = 10, -20  # relative to a clip
ADDED_CLASSES, ADDED_CLIPS = 4, 15  # and the clips of each


def faster(factor: int, sound: sets.Sound) -> sets.Sound:
    return sound[0], factor * sound[1]


def shifted(hertz: int, rate: int, sound: sets.Sound) -> sets.Sound:
    """A single-sideband shift, at a new rate."""
    samples = audio.resample(*sound, rate)
    spectrum = rfft(samples)
    moved = np.pad(spectrum, (round(hertz * len(samples) / rate), 0))[: len(spectrum)]
    return irfft(moved, len(samples)).astype(np.float32), rate


def mixed(sound: sets.Sound, added: np.ndarray, decibels: float) -> sets.Sound:
    gain = sound[0].std() * 10 ** (decibels / 20) / max(added.std(), 1e-9)
    return (sound[0] + gain * added).astype(np.float32), sound[1]


def over_noise(sound: sets.Sound, rng: np.random.Generator) -> sets.Sound:
    return mixed(sound, rng.standard_normal(len(sound[0])), FLOOR_DB)


def in_the_field(sound: sets.Sound, background: sets.Sound, rng: np.random.Generator) -> sets.Sound:
    """Over white noise, and under a louder everyday sound."""
    samples, rate = sound
    audible = audio.trimmed(background[0])[: 99 + len(samples) * background[1] // rate]
    looped = np.resize(audio.resample(audible, background[1], rate), len(samples))
    return mixed(over_noise(sound, rng), looped, BACKGROUND_DB)


def with_high_sound(kind: str, label: int, sound: sets.Sound, rng: np.random.Generator) -> sets.Sound:
    """A whine 30 dB under the clip, a hiss 20 dB under it, or a cricket's pulses 20 dB under it."""
    time = np.arange(len(sound[0])) / sound[1]

    def hiss(low: float, high: float) -> np.ndarray:
        hertz = np.fft.rfftfreq(len(time), time[1])
        return irfft(rfft(rng.standard_normal(len(time))) * (hertz > low) * (hertz < high), len(time))

    if kind == "whine":
        return mixed(sound, np.sin(2 * np.pi * (9000, 11_000, 13_000, 0)[label] * rng.uniform(0.99, 1.01) * time), -30)
    if kind == "hiss":
        return mixed(sound, hiss(*((9e3, 12e3), (11e3, 15e3), (14e3, 18e3), (9e3, 18e3))[label]), -20)
    pulses = (time * (3, 7, 15, 35)[label] * rng.uniform(0.9, 1.1) + rng.uniform()) % 1 < 0.3
    return mixed(sound, hiss(10e3, 16e3) * pulses, -20)


MOVES: dict[str, Callable[[sets.Sound], sets.Sound]] = {
    "plain": lambda sound: sound,
    "original": lambda sound: sound,
    "x10": partial(faster, 10),
    "x4": partial(faster, 4),
    "+20": partial(shifted, 20_000, 96_000),
    "+9": partial(shifted, 9000, 48_000),
    "+60": partial(shifted, 60_000, 192_000),
}
ADDED = [f"{kind}-{bed}" for bed in ("shared", "any") for kind in ("whine", "hiss", "cricket")]
CASES = [*MOVES, *(f"{move}-{bed}" for move in ("original", "x10", "+20") for bed in ("noise", "field")), *ADDED]


def case(name: str, data: sets.Set, everyday: sets.Set) -> sets.Set:
    """A case of "shared" puts the high sounds under pieces of one recording of an engine, and "any" under any clips."""
    rng, (kind, _, bed), beds = np.random.default_rng(0), name.partition("-"), list(everyday.sounds.values())
    if kind in MOVES:
        sounds = {clip.id: MOVES[kind](data.sounds[clip.id]) for clip in data.clips}
        if bed == "noise":
            sounds = {key: over_noise(sound, rng) for key, sound in sounds.items()}
        elif bed:
            sounds = {key: in_the_field(sound, beds[rng.integers(len(beds))], rng) for key, sound in sounds.items()}
        return sets.Set(data.clips, sounds)
    engine, rate = next(everyday.sounds[clip.id] for clip in everyday.clips if clip.label == "engine")
    clips, sounds = [], {}
    for number in range(ADDED_CLASSES * ADDED_CLIPS):
        (take, label), key = divmod(number, ADDED_CLASSES), str(number)
        piece = engine[rng.integers(len(engine) - rate) :][:rate], rate
        sounds[key] = with_high_sound(kind, label, piece if bed == "shared" else beds[rng.integers(len(beds))], rng)
        clips.append(Clip(key, key, key, str(label), str(take % 5), digest=key))
    return sets.Set(clips, sounds)


def main() -> None:
    options = sets.parser(__doc__, ["esc40-dev", "percussion"])
    options.add_argument("--cases", nargs="+", choices=CASES, default=["plain", "original", "x10", "+20"])
    options.add_argument("--shots", type=int, nargs="+", default=[1, 8])
    options.add_argument("--repeats", type=int, default=3, help="draws of one clip a class in each of five folds")
    options.add_argument("--classes", type=int, help="use only this many classes")
    arguments = options.parse_args()
    encoder, everyday = load_encoder(arguments.encoder), sets.load(arguments.corpora, "esc40-dev")
    for name in arguments.sets:
        data = everyday if name == "esc40-dev" else sets.load(arguments.corpora, name)
        classes = classes_of(data.clips)[: arguments.classes]
        data = replace(data, clips=[clip for clip in data.clips if clip.label in classes])
        print(f"{name}: accuracy % with at most {arguments.shots} clips a class")
        for title in arguments.cases:
            changed = case(title, data, everyday)
            trainer = Trainer(encoder, changed, choose_views=title != "plain")
            right = [
                accuracy(trainer, encoder, changed, n, arguments.repeats if n == 1 else 1) for n in arguments.shots
            ]
            print(f"  {title:16}", *(f"{value:5.1f}" for value in right), flush=True)


if __name__ == "__main__":
    main()
