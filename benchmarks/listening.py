#!/usr/bin/env python3
"""Event F1 of examples/listen.py on an exported model, beside the library's detector, on tasks of detection.py."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from detection import scored, trained
from detection_sets import RATE, TASKS, Sets, Trial

from fewsound.detection.events import Event
from fewsound.evaluation.events import EventScorer
from fewsound.model.encoder_model import as_encoder_model
from fewsound.model.onnx_file import export_onnx

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/listen.py"


def listen(file: Path, pcm: bytes) -> list[Event]:
    lines = subprocess.check_output([sys.executable, EXAMPLE, file], input=pcm).decode().splitlines()
    return [Event(float(a), float(b), label, float(sure)) for a, b, label, sure in (line.split("\t") for line in lines)]


def report(task: str, trial: Trial, file: Path) -> None:
    training, recordings = trial
    model = trained(training)
    export_onnx(as_encoder_model(model.model_), file)
    scorers = defaultdict[tuple[str, str], EventScorer](EventScorer)
    for recording in recordings:
        pcm, length = np.rint(32767 * recording.samples.clip(-1, 1)).astype("<i2"), len(recording.samples) / RATE
        found = {"library": model.detect((pcm / np.float32(32768), RATE)), "example": listen(file, pcm.tobytes())}
        for name, events in found.items():
            scorers[recording.condition, name].add(recording.events, scored(events, recording), length)
    for (condition, name), scorer in scorers.items():
        score = scorer.score()
        counts = f"{score.hits} of {score.hits + score.misses} found, {score.false_alarms} false"
        print(f"{task}, {condition}, {name}: {counts}; F1 {score.f1:.1%}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="as for detection.py")
    options.add_argument("corpora", type=Path, help="as for detection.py")
    options.add_argument("--part", choices=("dev", "test"), default="dev")
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=["objects", "finch"])
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for task in arguments.tasks:
            trial = next(TASKS[task](Sets(arguments.data, arguments.corpora, arguments.part, 1)))
            report(task, trial, Path(folder) / "model.onnx")


if __name__ == "__main__":
    main()
