#!/usr/bin/env python3
"""Event scores at IoU 0.3 on real recordings over real backgrounds, through SoundClassifier and `fewsound train`.

Settings are chosen on `--part dev`. The figures in docs/detection.md are those of `--part test`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from detection_sets import RATE, TASKS, Example, Recording, Sets, Trial

from fewsound import SoundClassifier, audio
from fewsound.detection.events import DEFAULT_THRESHOLD, Event
from fewsound.evaluation.events import Comparison, EventScorer
from fewsound.model.encoder_model import as_encoder_model

CONFIDENCES = (0.1, 0.3, 0.5, 0.7, 0.9, 1.01)  # the edges of the table of hits by confidence


def trained(training: Sequence[Example] | Recording) -> SoundClassifier:
    if not isinstance(training, Recording):
        sounds, labels, groups = zip(*training, strict=True)
        return SoundClassifier().fit([(samples, RATE) for samples in sounds], labels, groups)
    with tempfile.TemporaryDirectory() as name:
        data, model = Path(name, "data"), Path(name, "model")
        audio.write(data / "recording.wav", training.samples, RATE)
        (data / "recording.txt").write_text("".join(f"{e.start}\t{e.end}\t{e.label}\n" for e in training.events))
        command = [str(Path(sys.executable).with_name("fewsound")), "train", str(data), "--out", str(model)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return SoundClassifier.load(model)


def scored(events: Iterable[Event], recording: Recording) -> list[Event]:
    """The events in the annotated part of a recording."""
    spans = recording.spans or [(0, len(recording.samples) / RATE)]
    return [event for event in events if any(start <= (event.start + event.end) / 2 <= end for start, end in spans)]


def covered(comparison: Comparison) -> float:
    """The share of a flight that has its right state."""
    label = comparison.reference[0].label
    return sum(event.end - event.start for event in comparison.detected if event.label == label) / comparison.seconds


def score(trials: Iterable[Trial], threshold: float, classifier_only: bool) -> dict[str, EventScorer]:
    """By condition."""
    scorers = defaultdict[str, EventScorer](EventScorer)
    for training, recordings in trials:
        model = trained(training)
        if classifier_only:
            model.model_ = replace(as_encoder_model(model.model_), training_set=None)
        for recording in recordings:
            events = scored(model.detect((recording.samples, RATE), threshold), recording)
            scorers[recording.condition].add(recording.events, events, len(recording.samples) / RATE)
    return scorers


def report(task: str, scorers: dict[str, EventScorer]) -> None:
    for condition, scorer in scorers.items():
        result = scorer.score(DEFAULT_THRESHOLD)
        print(
            f"{task}, {condition}: {result.hits} of {result.hits + result.misses} found, F1 {result.f1:.1%};",
            f"{result.false_alarms} false in {result.seconds / 60:.1f} min, {result.false_alarms_per_hour:.0f} an hour",
        )
        if task == "flights" and (shares := [covered(each) for each in scorer.comparisons if each.reference]):
            print(f"  right over most of {sum(share > 0.5 for share in shares)} of {len(shares)} flights")
    counts = [[scorer.score(edge) for scorer in scorers.values()] for edge in CONFIDENCES]
    above = [(sum(it.hits for it in own), sum(it.hits + it.false_alarms for it in own)) for own in counts]
    bins = [f"{hits - more_hits}/{total - more}" for (hits, total), (more_hits, more) in pairwise(above)]
    print(f"{task}: hits/detections with confidences from {CONFIDENCES[:-1]}:", *bins, flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder with finch, propeller, digits, libri, esc50 and rwcp in it")
    options.add_argument("corpora", type=Path, help="a folder with percussion in it")
    options.add_argument("--part", choices=("dev", "test"), default="dev")
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--draws", type=int, default=2, help="random choices of the training clips")
    options.add_argument("--classifier-only", action="store_true", help="as with a model of format 1")
    arguments = options.parse_args()
    for task in arguments.tasks:
        if not (arguments.classifier_only and task == "partly_annotated"):  # format 1 has no models of one class
            trials = TASKS[task](Sets(arguments.data, arguments.corpora, arguments.part, arguments.draws))
            threshold = DEFAULT_THRESHOLD if task == "flights" else CONFIDENCES[0]  # states are joined after it applies
            report(task, score(trials, threshold, arguments.classifier_only))


if __name__ == "__main__":
    main()
