"""fewsound classify"""

import json as encoding
from collections.abc import Sequence
from pathlib import Path

from fewsound import audio
from fewsound.cli.lines import tab_separated
from fewsound.data.clip import Clip
from fewsound.data.folders import audio_files
from fewsound.data.sounds import Unreadable, analyse_each
from fewsound.errors import FewsoundError, refuse_all
from fewsound.model.base import UNKNOWN
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.loading import load_model
from fewsound.threads import clip_threads


def run(model: Path, files: Sequence[Path], json: bool, unknown: bool) -> None:
    """Good files are answered; the others are named at the end."""
    loaded = EncoderModel.load(model) if unknown else load_model(model)
    if unknown and UNKNOWN in loaded.classes:
        raise FewsoundError(f'--unknown would be ambiguous, as this model has a class called "{UNKNOWN}"')
    found = {path: audio_files(path) if path.is_dir() else [path] for path in files}
    problems = [f"{path}: holds no audio files" for path, inside in found.items() if not inside]
    clips = [Clip(str(path), audio.file_location(path), "") for inside in found.values() for path in inside]
    with clip_threads() as pool:
        for outcome in analyse_each(clips, lambda _, samples, rate: loaded.answer(samples, rate), pool):
            if isinstance(outcome, Unreadable):
                problems.append(outcome.message)
                continue
            clip, given = outcome
            confidence, best = given.probabilities.max(0)
            nearest = loaded.classes[int(best)]
            line = {"path": clip.id, "label": nearest, "confidence": round(float(confidence), 4)}
            if unknown and not given.known:
                line |= {"label": UNKNOWN, "nearest": nearest}
            text = tab_separated(clip.id, line["label"], f"{confidence:.3f}")
            print(encoding.dumps(line) if json else text, flush=True)
    refuse_all("files that were not classified", problems)
