"""fewsound detect"""

import json as encoding
from pathlib import Path

from fewsound import audio
from fewsound.cli.lines import tab_separated
from fewsound.model.encoder_model import EncoderModel


def run(model: Path, file: Path, json: bool) -> None:
    loaded = EncoderModel.load(model)
    with audio.open_stream(audio.file_location(file)) as stream:
        events = list(loaded.detect(stream.rate, stream.blocks))
    for event in events:
        times = {"start": round(event.start, 3), "end": round(event.end, 3)}
        line = times | {"label": event.label, "confidence": round(event.confidence, 4)}
        text = tab_separated(f"{event.start:.3f}", f"{event.end:.3f}", event.label)
        print(encoding.dumps(line) if json else text, flush=True)
