#!/usr/bin/env python3
"""Event F1 and false alarms on scenes mixed from held-out clips. Models have ten classes of up to eight clips.

An event is found if a detection with its label overlaps it. Every other detection, a second one on the same event
included, is false; a false alarm is one that overlaps no event at all. A last scene holds other classes of
esc40-dev, of which none should be reported.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sets

from fewsound import SoundClassifier, audio
from fewsound.data.clip import Clip, classes_of
from fewsound.data.splits import draw, shuffled, tested_folds
from fewsound.detection.detector import Event
from fewsound.synthesis.noise import sloped_noise

RATE, CLASSES = 16000, 10
BACKGROUND = 0.003  # its deviation: 50 dB below full scale
RATIOS_DB = (30, 15)  # of an event's loudest tenth of a second to the background


def scene(
    sounds: Sequence[sets.Sound], labels: Sequence[str], ratio_db: float, rng: np.random.Generator
) -> tuple[audio.Samples, list[Event]]:
    """The clips in random order, 2 to 6 s apart, over noise whose level drifts by 3 dB, and a hum."""
    parts, events, at = [], [], 0
    for index in rng.permutation(len(sounds)):
        samples, rate = sounds[index]
        sound = audio.resample(samples, rate, RATE)
        sound = sound[slice(*audio.sound_span(sound))]
        energy = np.cumsum(np.pad(sound.astype(float) ** 2, RATE // 10))
        loudest = np.sqrt((energy[RATE // 10 :] - energy[: -RATE // 10]).max() / (RATE // 10))
        pause = int(rng.uniform(2, 6) * RATE)
        parts += [np.zeros(pause), sound / loudest * BACKGROUND * 10 ** (ratio_db / 20)]
        events.append(Event((at + pause) / RATE, (at + pause + len(sound)) / RATE, labels[index], 1))
        at += pause + len(sound)
    mixed = np.concatenate([*parts, np.zeros(60 * RATE - at % RATE)])
    time = np.arange(len(mixed)) / RATE
    background = sloped_noise(len(mixed), rng.uniform(0.2, 0.9), rng) * 10 ** (0.15 * np.sin(time / 7))
    return (mixed + BACKGROUND * (background + 0.3 * np.sin(2 * np.pi * 100 * time))).astype(np.float32), events


def tally(found: Sequence[Event], events: Sequence[Event]) -> Counter[str]:
    def overlap(one: Event, other: Event) -> bool:
        return one.start < other.end and other.start < one.end

    hits = sum(any(overlap(event, guess) and event.label == guess.label for guess in found) for event in events)
    alarms = sum(not any(overlap(event, guess) for event in events) for guess in found)
    touched = sum(any(overlap(event, guess) for guess in found) for event in events)
    return Counter(touched=touched, events=len(events), found=len(found), hits=hits, alarms=alarms)


def trial(
    model: SoundClassifier, data: sets.Set, clips: Sequence[Clip], ratio_db: float, rng: np.random.Generator
) -> Counter[str]:
    samples, events = scene(data.of(clips), [clip.label for clip in clips], ratio_db, rng)
    with tempfile.TemporaryDirectory() as folder:
        audio.write(path := Path(folder) / "scene.wav", samples.clip(-1, 1), RATE)
        return tally(model.detect(path), events) + Counter(seconds=len(samples) // RATE)


def main() -> None:
    arguments = sets.parser(__doc__, sets.NAMES[:2]).parse_args()
    rng, others = np.random.default_rng(0), sets.load(arguments.corpora, "esc40-dev")
    for name in arguments.sets:
        data, totals = sets.load(arguments.corpora, name), {ratio: Counter[str]() for ratio in RATIOS_DB}
        labels, foreign = rng.permutation(classes_of(data.clips)), Counter[str]()
        for known in np.array_split(labels, len(labels) // CLASSES):
            clips = [clip for clip in data.clips if clip.label in known]
            for fold in tested_folds(clips):
                split = draw(clips, fold, 8, 1, 0, 0, at_most=True)
                model = SoundClassifier(arguments.encoder).fit(data.of(split.train), [c.label for c in split.train])
                for ratio in RATIOS_DB:
                    totals[ratio] += trial(model, data, split.test, ratio, rng)
                strangers = shuffled((clip for clip in others.clips if clip.label not in known), fold)[
                    : len(split.test)
                ]
                foreign += trial(model, others, strangers, RATIOS_DB[0], rng)
        for ratio, total in totals.items():
            hits, hours = 100 * total["hits"], total["seconds"] / 3600
            print(
                f"{name} at {ratio} dB, {total['events']} events in {60 * hours:.0f} min:",
                f"precision {hits / total['found']:.1f}, recall {hits / total['events']:.1f},",
                f"F1 {2 * hits / (total['found'] + total['events']):.1f},",
                f"false alarms an hour {total['alarms'] / hours:.1f}",
            )
        print(f"{name}: {100 * foreign['touched'] / foreign['events']:.1f}% of foreign sounds reported", flush=True)


if __name__ == "__main__":
    main()
