"""Stage 4: a run's errors, and the table of all runs."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fewsound.engine.job import Job, JobContext
from fewsound.evaluation.results import CLEAN, NO_UNLABELLED, Run, Score, Snr
from fewsound.evaluation.scoring import evaluate
from fewsound.evaluation.summary import Summary
from fewsound.files import FORMAT, read_json, write_csv, write_json
from fewsound.methods.base import HISTORY, FineTune

SCORE = "score.json"
COLUMNS = ["model", "pretrain", "freeze", "shots", "fold", "repeat", "errors", "clips", "cer", "cer_low", "cer_high"]
COLUMNS += ["size", "layers", "units", "format", "outside_recordings"]


class ScoreRun(Job):
    """Compares a run's decoded test clips, at one noise level, with their labels. Validation clips are always clean."""

    kind, inline = "score/1", True

    def __init__(self, model: FineTune, snr: Snr) -> None:
        self.model, self.decodes = model, [model.decodes[level] for level in dict.fromkeys((CLEAN, snr))]
        noisy = self.decodes[-1].noisy
        self.folder, self.needs = model.folder.with_name(f"score_{noisy.level}" if noisy else "score"), self.decodes

    def inputs(self) -> dict[str, Any]:
        return {"labels": self.model.draw.digests["test_labels"]}

    def run(self, context: JobContext) -> None:
        draw = self.model.draw
        posteriors = {
            key: row for decode in self.decodes for key, row in decode.posteriors().items()
        }  # noisy over clean
        score = evaluate(lambda clips: [posteriors[clip.id] for clip in clips], draw)
        answers = dict(zip((clip.id for clip in draw.test), score.predicted, strict=True))
        write_json(context.out / SCORE, asdict(score))
        rows = [(clip.id, clip.label, answers[clip.id], round(max(posteriors[clip.id]), 4)) for clip in draw.test]
        write_csv(context.out / "predictions.csv", [("utterance", "label", "predicted", "confidence"), *rows])

    def read(self) -> Score:
        return Score(**read_json(self.folder / SCORE))

    def curve(self) -> list[float]:
        """Training accuracy by epoch."""
        return [epoch["accuracy"] for epoch in read_json(self.model.folder / HISTORY)["epochs"]]


def write_results(path: Path, scores: Mapping[Run, Score]) -> None:
    """Write a row for each run. The columns `unlabelled` and `snr` are there only if some run needs them."""
    columns = COLUMNS + ["unlabelled"] * any(run.condition.unlabelled != NO_UNLABELLED for run in scores)
    columns += ["snr"] * any(run.condition.snr != CLEAN for run in scores)
    rows = []
    for run, score in scores.items():
        cer = Summary(run.condition, 1, {(run.fold, run.repeat): score}).cer
        assert cer is not None
        values = asdict(run.condition) | {"fold": run.fold, "repeat": run.repeat, "format": FORMAT}
        values |= {"errors": score.errors, "clips": len(score.labels), "cer": round(score.cer, 4)}
        values |= {"cer_low": round(cer.low, 2), "cer_high": round(cer.high, 2)}
        values["outside_recordings"] = "yes" if run.condition.outside else "no"
        rows.append([values[column] for column in columns])
    write_csv(path, [columns, *rows])
