"""fewsound classify"""

import json as encoding
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from fewsound import audio
from fewsound.cli.lines import tab_separated
from fewsound.data.clip import Clip
from fewsound.data.findings import warning
from fewsound.data.folders import audio_files, other_files
from fewsound.data.sounds import Unreadable, analyse_each
from fewsound.errors import FewsoundError, refuse_all
from fewsound.heads.novelty import UNKNOWN
from fewsound.model.base import Answer
from fewsound.model.encoder_model import as_encoder_model
from fewsound.model.loading import load_model
from fewsound.threads import clip_threads


def run(
    model: Path, files: Sequence[Path], json: bool, unknown: bool, threshold: float | None, encoder: Sequence[str]
) -> None:
    """Good files are answered; the others are named at the end."""
    loaded = load_model(model, encoder=encoder)
    unknown = unknown or threshold is not None or len(loaded.classes) == 1
    answer = loaded.answer
    if unknown:
        if UNKNOWN in loaded.classes:
            raise FewsoundError(f'the answer "{UNKNOWN}" would be ambiguous, as this model has a class of that name')
        threshold = as_encoder_model(loaded).novelty_threshold(threshold)
        answer = partial(as_encoder_model(loaded).answer, threshold=threshold)
    found = {path: audio_files(path) if path.is_dir() else [path] for path in files}
    for remark in filter(None, (other_files(path) for path in found if path.is_dir())):
        print(remark, file=sys.stderr)
    problems = [f"{path}: holds no audio files" for path, inside in found.items() if not inside]
    clips = [Clip(str(path), audio.file_location(path), "") for inside in found.values() for path in inside]
    with clip_threads() as pool:
        for outcome in analyse_each(clips, lambda _, samples, rate: answer(samples, rate), pool):
            if isinstance(outcome, Unreadable):
                problems.append(outcome.message)
                continue
            clip, given = outcome
            if given.shortfall:
                print(warning(f"{clip.id} {given.shortfall}"), file=sys.stderr)
            line = {"path": clip.id} | _fields(given, loaded.classes, threshold)
            reasons = [f"novelty {given.novelty:.4f}"] if len(loaded.classes) == 1 else []
            reasons += ["; ".join(map(str, given.differences))] if "differences" in line else []
            text = tab_separated(clip.id, line["label"], f"{line['confidence']:.3f}", *reasons)
            print(encoding.dumps(line) if json else text, flush=True)
    refuse_all("files that were not classified", problems)


def _fields(answer: Answer, classes: Sequence[Any], threshold: float | None) -> dict[str, Any]:
    """The answer as JSON. Without a `threshold`, the label is "unknown" only if an alarm refuses the clip."""
    probability, best = answer.probabilities.max(0)
    fields = {"label": classes[int(best)], "confidence": round(float(probability), 4)}
    if answer.novelty is not None:
        fields["novelty"] = answer.novelty
        if threshold is not None and len(classes) == 1:
            fields["confidence"] = round(_one_class_confidence(answer.novelty, threshold), 4)
    if answer.abnormal or (threshold is not None and not answer.known):
        fields |= {"label": UNKNOWN, "nearest": classes[int(best)]}
    if answer.differences:
        fields["differences"] = [*map(asdict, answer.differences)]
    return fields


def _one_class_confidence(novelty: float, threshold: float) -> float:
    """0.5 at the threshold, rising to 1 on either side with the ratio of the two odds."""
    above, below = novelty * (1 - threshold), threshold * (1 - novelty)
    return max(above, below) / (above + below) if above + below else 0.5
