"""`fewsound evaluate DATA --model MODEL` on annotated recordings."""

import shlex
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from fewsound import __version__
from fewsound.cli.scanning import Scan, load_detecting_model, scan_all
from fewsound.data.annotations import AnnotatedRecording, read_annotations
from fewsound.data.annotations.recordings import Span
from fewsound.data.annotations.scan_record import file_digest
from fewsound.data.inventory import MAX_OVERSHOOT
from fewsound.detection.events import DEFAULT_THRESHOLD, is_background
from fewsound.errors import FewsoundError, counted, refuse_all
from fewsound.evaluation.events import EventScorer, Labelled, match_events
from fewsound.files import write_text
from fewsound.heads.novelty import UNKNOWN
from fewsound.model.encoder_model import EncoderModel
from fewsound.report.events import EventReport

THRESHOLDS: Sequence[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def run(
    data: Path, model: Path, encoder: Sequence[str], report: Path | None, skip_bad: bool, allow_leaks: bool
) -> None:
    """Print the event scores of a stored model by class and by threshold, and write the page if one is asked for."""
    if not (annotations := read_annotations(data)):
        raise FewsoundError(f"{data} has no annotated recordings")
    loaded = load_detecting_model(model, with_training_set=True, encoder=encoder)
    recordings, remarks = _without_training_files(loaded, annotations.recordings, allow_leaks)
    classes = {str(label) for label in loaded.classes if not is_background(label)}
    if (alarm := loaded.stream_alarm) is None:
        remarks += _unknown_labels(recordings, classes)
        threshold, sweep = DEFAULT_THRESHOLD, THRESHOLDS  # a threshold only drops events, so one scan serves them all
    else:
        remarks.append(f"The model is an alarm, so every label but {alarm.label} counts as {UNKNOWN}")
        recordings, classes = [_as_abnormal(recording, {str(alarm.label)}) for recording in recordings], {UNKNOWN}
        threshold, sweep = float(alarm.head.threshold), ()  # another threshold would move the alarms' edges
    scorer, scored, problems = _score(loaded, recordings, classes, min([threshold, *sweep]))
    if not (skip_bad and scored):
        refuse_all("recordings that cannot be scored; --skip-bad leaves them out", problems)
    total = scorer.score()
    events = counted(total.hits + total.misses, "annotated event")
    summary = f"{events} in {total.seconds / 60:.1f} minutes of {counted(len(scored), 'recording')}"
    remarks += [*annotations.remarks, *(f"Skipped {problem}" for problem in problems)]
    options = [f"--encoder={name}" for name in encoder] + ["--skip-bad"] * skip_bad + ["--allow-leaks"] * allow_leaks
    command = shlex.join(["fewsound", "evaluate", str(data), "--model", str(model), *options])
    facts = [summary, *remarks, f"fewsound {__version__}"]
    built = EventReport(data.resolve().name, command, facts, scored, scorer, threshold, sweep)
    print(built.text(), end="")
    if report:
        write_text(report, built.html())
        print(f"Report: {report}")


def _score(
    model: EncoderModel, recordings: Sequence[AnnotatedRecording], classes: Collection[str], threshold: float
) -> tuple[EventScorer, list[AnnotatedRecording], list[str]]:
    """The comparisons, the recordings that they are of, and the problems with the other recordings."""
    scorer, scored, problems = EventScorer(), [], []
    with scan_all(model, [recording.path for recording in recordings], threshold) as (scans, _):
        for recording, scan in zip(recordings, scans, strict=True):
            if problem := scan.fault or _overshoot(recording, scan.seconds):
                problems.append(problem)
            else:
                scan.events = [replace(e, label=UNKNOWN) for e in scan.events] if model.stream_alarm else scan.events
                _compare(scorer, recording, scan, classes)
                scored.append(recording)
    return scorer, scored, problems


def _without_training_files(
    model: EncoderModel, recordings: Sequence[AnnotatedRecording], allow_leaks: bool
) -> tuple[list[AnnotatedRecording], list[str]]:
    """The recordings to score, and a remark that names those with the bytes of a training file.

    These are left out, unless there are no others: a few marked events may have to find the rest of one recording.
    """
    if not model.training_set:
        return list(recordings), ["The model does not list its training files, so none could be left out"]
    digests = model.training_set.recording_digests
    new, seen = list[AnnotatedRecording](), list[AnnotatedRecording]()
    for recording in recordings:
        (seen if _digest(recording.path) in digests else new).append(recording)
    names = f"{counted(len(seen), 'recording')} that the model was trained on"
    listed = ", ".join(recording.name for recording in seen)
    if seen and (allow_leaks or not new):
        return list(recordings), [f"warning: the scores will be too high, as they include {names}: {listed}"]
    return new, [f"Left out {names} (--allow-leaks keeps them): {listed}"] if seen else []


def _digest(path: Path) -> str:
    """Empty for a file that cannot be read, which the scan then reports."""
    try:
        return file_digest(path)
    except OSError:
        return ""


def _as_abnormal(recording: AnnotatedRecording, normal: Collection[str]) -> AnnotatedRecording:
    """The recording with the events that an alarm should report, under the label that it gives them."""
    abnormal = (event for event in recording.events if event.label not in normal and not is_background(event.label))
    return replace(recording, events=[replace(event, label=UNKNOWN) for event in abnormal])


def _unknown_labels(recordings: Sequence[AnnotatedRecording], classes: Collection[str]) -> list[str]:
    """A remark on the annotated labels that the model does not have; an error if that is all of them."""
    counts = Counter(e.label for recording in recordings for e in recording.events if not is_background(e.label))
    unknown = ", ".join(f"{label} ({count})" for label, count in sorted(counts.items()) if label not in classes)
    if counts and counts.keys().isdisjoint(classes):
        raise FewsoundError(
            f"no annotated label is a class of the model: {unknown}; it has {', '.join(sorted(classes))}"
        )
    return [f"Not scored, as the model has no such class: {unknown}"] if unknown else []


def _overshoot(recording: AnnotatedRecording, seconds: float) -> str:
    """The problem with annotations that run past the end of their recording, as those of another recording would."""
    last = max((event.start if event.end == inf else event.end for event in recording.events), default=0)
    late = last > seconds + MAX_OVERSHOOT
    return f"{recording.path}: lasts {seconds:.1f} s, but is annotated up to {last:g} s" if late else ""


def _compare(scorer: EventScorer, recording: AnnotatedRecording, scan: Scan, classes: Collection[str]) -> None:
    """Outside the stretches that are scored, a detection may be a hit but is never a false alarm."""
    reference = [replace(e, end=min(e.end, max(e.start, scan.seconds))) for e in recording.events if e.label in classes]
    detected = [replace(event, label=str(event.label)) for event in scan.events]
    hits, spans = match_events(reference, detected), recording.scored
    counted_events = [event for index, event in enumerate(detected) if index in hits or _lies_in(event, spans)]
    scorer.add(reference, counted_events, sum(end - start for start, end in spans))


def _lies_in(event: Labelled, spans: Sequence[Span]) -> bool:
    middle = (event.start + event.end) / 2
    index = bisect_right(spans, (middle, inf))
    return index > 0 and middle <= spans[index - 1][1]
