"""fewsound detect"""

import json as encoding
from pathlib import Path

from fewsound import audio
from fewsound.classifier.detection import detect
from fewsound.models.store import Model


def run(model: Path, file: Path, json: bool) -> None:
    for event in detect(Model.load(model), audio.file_location(file)):
        times = {"start": round(event.start, 3), "end": round(event.end, 3)}
        line = times | {"label": event.label, "confidence": round(event.confidence, 4)}
        print(encoding.dumps(line) if json else f"{event.start:.3f}\t{event.end:.3f}\t{event.label}", flush=True)
