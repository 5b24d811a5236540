"""fewsound evaluate"""

from collections.abc import Sequence
from pathlib import Path

from fewsound.cli import evaluate_events
from fewsound.cli.evaluate_model import score_stored_model
from fewsound.cli.experiment import cross_validation
from fewsound.cli.training_data import fit_to_data
from fewsound.cli.training_summary import summarise_training
from fewsound.data.clip import classes_of
from fewsound.data.own import annotated_recordings, labelled_clips
from fewsound.errors import FewsoundError
from fewsound.files import require_replaceable, write_text
from fewsound.model.training import UNLABELLED_NEEDS_CLASSES
from fewsound.report.build import Report


def run(
    data: Path,
    model: Path | None,
    report: Path | None,
    seed: int,
    encoder: Sequence[str],
    unlabelled: Path | None,
    transductive: bool,
    skip_bad: bool,
    allow_leaks: bool,
) -> None:
    if model and unlabelled:
        raise FewsoundError("--model tests a model as it is; give it unlabelled sound with `fewsound update`")
    if report:
        require_replaceable(report, ".html", ".htm")
    if model and annotated_recordings(data):
        return evaluate_events.run(data, model, encoder, report, skip_bad, allow_leaks)
    if model:
        built = Report(score_stored_model(data, model, encoder, transductive, skip_bad, allow_leaks))
    elif len(classes_of(clips := labelled_clips(data))) > 1:
        built = Report(cross_validation(data, clips, encoder, unlabelled, transductive, seed, skip_bad, allow_leaks))
    elif unlabelled or transductive:
        raise FewsoundError(UNLABELLED_NEEDS_CLASSES)
    elif report:
        raise FewsoundError("one class has no mistakes to report; train a model, and test it on new data with --model")
    else:
        fitted = fit_to_data(data, clips, encoder, skip_bad)
        lines, _ = summarise_training(fitted.model, [*fitted.data.findings, *fitted.remarks], seed, allow_leaks)
        return print(*lines, sep="\n")
    print(built.console())
    if report:
        write_text(report, built.html())
        print(f"Report: {report}")
    return None
