#!/usr/bin/env python3
"""Event F1 and false alarms on scenes mixed from held-out clips. Models have ten classes of up to eight clips.

An event is found if a detection with its label overlaps it. Every other detection, a second one on the same event
included, is false; a false alarm is one that overlaps no event at all.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sets

from fewsound import SoundClassifier, audio
from fewsound.classifier.detection import Event
from fewsound.data.clip import classes_of
from fewsound.data.splits import draw, tested_folds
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
        sound = audio.resample(*sounds[index], RATE)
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
    return Counter(events=len(events), found=len(found), hits=hits, alarms=alarms)


def main() -> None:
    arguments = sets.parser(__doc__, sets.NAMES[:2]).parse_args()
    rng = np.random.default_rng(0)
    for name in arguments.sets:
        data, totals = sets.load(arguments.corpora, name), {ratio: Counter[str]() for ratio in RATIOS_DB}
        labels = rng.permutation(classes_of(data.clips))
        for known in np.array_split(labels, len(labels) // CLASSES):
            clips = [clip for clip in data.clips if clip.label in known]
            for fold in tested_folds(clips):
                split = draw(clips, fold, 8, 1, 0, 0, at_most=True)
                model = SoundClassifier(arguments.encoder).fit(data.of(split.train), [c.label for c in split.train])
                for ratio in RATIOS_DB:
                    samples, events = scene(data.of(split.test), [clip.label for clip in split.test], ratio, rng)
                    with tempfile.TemporaryDirectory() as folder:
                        audio.write(path := Path(folder) / "scene.wav", samples.clip(-1, 1), RATE)
                        totals[ratio] += tally(model.detect(path), events) + Counter(seconds=len(samples) // RATE)
        for ratio, total in totals.items():
            hits, hours = 100 * total["hits"], total["seconds"] / 3600
            print(
                f"{name} at {ratio} dB, {total['events']} events in {60 * hours:.0f} min: "
                f"precision {hits / total['found']:.1f}, recall {hits / total['events']:.1f}, "
                f"F1 {2 * hits / (total['found'] + total['events']):.1f}, false alarms an hour {total['alarms'] / hours:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
