#!/usr/bin/env python3
"""Event F1 at IoU 0.3 on real recordings over real backgrounds, and the processor time of fitting and detecting.

Settings are chosen on `--part dev`. The figures in docs/detection.md are those of `--part test`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from detection_sets import RATE, TASKS, Example, Recording, Sets, Trial

from fewsound import SoundClassifier
from fewsound.detection.detector import Detector, detect_blocks
from fewsound.detection.events import DEFAULT_THRESHOLD, Event
from fewsound.detection.examples import make_example
from fewsound.detection.head import DetectorHead
from fewsound.detection.training import fit_detector
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.evaluation.events import EventScorer


def fit(encoder: ProceduralEncoder, examples: Sequence[Example], classes: Sequence[str]) -> DetectorHead:
    return fit_detector(
        encoder,
        [make_example(encoder, example.samples, RATE, example.span) for example in examples],
        [classes.index(example.label) if example.label else None for example in examples],
        [example.group for example in examples],
        classes,
    )


def scored(events: Iterable[Event], recording: Recording) -> list[Event]:
    """The events in the annotated part of a recording."""
    spans = recording.spans or [(0, len(recording.samples) / RATE)]
    return [event for event in events if any(start <= (event.start + event.end) / 2 <= end for start, end in spans)]


def report(task: str, trials: Iterable[Trial], classifier_only: bool) -> None:
    encoder, scorers = ProceduralEncoder.load(), defaultdict[str, EventScorer](EventScorer)
    fits, detecting, seconds = [], 0.0, 0.0
    for examples, recordings in trials:
        classes, started = sorted({example.label for example in examples if example.label}), time.process_time()
        classifier = head = None
        if not classifier_only:
            head = fit(encoder, examples, classes)
        elif len(classes) > 1:
            model = SoundClassifier().fit([(it.samples, RATE) for it in examples], [it.label for it in examples])
            classifier = model.model_.classifier
        else:
            return
        fits.append(time.process_time() - started)
        for recording in recordings:
            started, length = time.process_time(), len(recording.samples) / RATE
            events = list(detect_blocks(Detector(encoder, classifier, head, classes, RATE), [recording.samples]))
            detecting, seconds = detecting + time.process_time() - started, seconds + length
            scorers[recording.condition].add(recording.events, scored(events, recording), length)
    for condition, scorer in scorers.items():
        score = scorer.score(threshold=DEFAULT_THRESHOLD)
        print(
            f"{task}, {condition}: {score.hits} of {score.hits + score.misses} found, {score.false_alarms} false in",
            f"{score.seconds / 60:.0f} min ({score.false_alarms_per_hour:.0f} an hour);",
            f"precision {score.precision:.1%}, recall {score.recall:.1%}, F1 {score.f1:.1%}",
        )
    print(f"{task}: {sum(fits) / len(fits):.1f} s to fit, {seconds / detecting:.0f} times real time", flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder with finch, propeller, digits, libri, esc50 and rwcp in it")
    options.add_argument("corpora", type=Path, help="a folder with percussion in it")
    options.add_argument("--part", choices=("dev", "test"), default="dev")
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--draws", type=int, default=3, help="random choices of the training clips")
    options.add_argument("--classifier-only", action="store_true", help="as with a model that has no detector head")
    arguments = options.parse_args()
    for task in arguments.tasks:
        sets = Sets(arguments.data, arguments.corpora, arguments.part, arguments.draws)
        report(task, TASKS[task](sets), arguments.classifier_only)


if __name__ == "__main__":
    main()
