"""`fewsound evaluate DATA --model MODEL` on clips."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sklearn.metrics import roc_auc_score

from fewsound import __version__
from fewsound.cli.experiment import playable_sounds
from fewsound.data.caveats import class_counts
from fewsound.data.clip import Clip, classes_of
from fewsound.data.findings import Finding, note, warning
from fewsound.data.own import clips_for_model, passed_over_in
from fewsound.data.source import Source
from fewsound.data.splits import Draw
from fewsound.errors import FewsoundError, counted
from fewsound.evaluation.results import Condition
from fewsound.evaluation.scoring import evaluate
from fewsound.evaluation.summary import Summary
from fewsound.heads.novelty import UNKNOWN
from fewsound.model.base import Answer, Model
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.loading import load_model
from fewsound.model.overlap import Overlap, find_overlap
from fewsound.model.training_input import ingest_with_torch
from fewsound.report.build import Experiment
from fewsound.report.diagnosis import Diagnosis

FOLD = "test"
NAMED = 5  # clips that a remark names


def score_stored_model(
    data: Path, folder: Path, encoder: Sequence[str], transductive: bool, skip_bad: bool, allow_leaks: bool
) -> Experiment:
    """The scores of a model on the clips that it was not trained on."""
    model = load_model(folder, with_training_set=True, encoder=encoder)
    classes = [str(label) for label in model.classes]
    alarm = model.alarm if isinstance(model, EncoderModel) else None
    source = Source(clips_for_model(data, classes, str(alarm.label) if alarm else None))
    ingested = ingest_with_torch(source, lambda _, samples, rate: model.answer(samples, rate), skip_bad)
    answers = ingested.results
    training_set = model.training_set if isinstance(model, EncoderModel) else None
    overlap = find_overlap(training_set, ingested.clips, ingested.traces, source) if training_set else None
    heard = overlap.unlabelled if overlap else []
    heard_scored = transductive or allow_leaks
    left_out = set() if allow_leaks or not overlap else {clip.id for clip in overlap.trained_on}
    left_out |= set() if heard_scored else {clip.id for clip in heard}
    clips = [replace(clip, fold=FOLD) for clip in ingested.clips if clip.id not in left_out]
    if heard and not clips:
        raise FewsoundError(
            f"the model has heard every clip in {data}, {len(heard)} of them as unlabelled sound; test it on new "
            "clips, or add --transductive to score those"
        )
    if not clips:
        raise FewsoundError(
            f"the model was trained on every clip in {data}; test it on new clips, or add --allow-leaks"
        )
    findings = [*ingested.findings, *_overlap_findings(overlap, allow_leaks, heard_scored)]
    findings += _shortfalls(clips, answers)
    if len(classes) == 1:
        findings += _alarm_rates(clips, answers, classes[0])
        clips = [clip if clip.label in classes else replace(clip, label=UNKNOWN) for clip in clips]
        classes = [*classes, UNKNOWN]
        probabilities = {key: [float(answer.known), float(not answer.known)] for key, answer in answers.items()}
    else:
        findings += _other_classes([clip for clip in clips if clip.label not in classes], answers)
        clips = [clip for clip in clips if clip.label in classes]
        probabilities = {key: answer.probabilities.tolist() for key, answer in answers.items()}
        if alarm:  # as in `classify`, a clip that the alarm refuses is not answered as normal
            refusal = [0.0] * len(classes) + [1.0]
            probabilities = {key: refusal if answers[key].abnormal else [*own, 0] for key, own in probabilities.items()}
    if not clips:
        raise FewsoundError(f"no new clip in {data} is of a class of the model, which has {', '.join(classes)}")
    answered = [*classes, UNKNOWN] if alarm and UNKNOWN not in classes else classes
    score = evaluate(lambda some: [probabilities[clip.id] for clip in some], Draw([], [], clips), answered)
    summary = Summary(_condition(model, bool(heard) and heard_scored), 1, {(FOLD, 1): score})
    words = ["fewsound", "evaluate", str(data), "--model", str(folder), *(f"--encoder={name}" for name in encoder)]
    words += ["--skip-bad"] * skip_bad + ["--allow-leaks"] * allow_leaks + ["--transductive"] * transductive
    facts = [*filter(None, [class_counts(clips), passed_over_in(data)]), *map(str, findings), f"fewsound {__version__}"]
    diagnosis = Diagnosis(summary, [], clips, playable_sounds, stored_model=True)
    return Experiment(data.resolve().name, shlex.join(words), facts, {summary.condition: summary}, {}, {}, diagnosis)


def _condition(model: Model, transductive: bool) -> Condition:
    return Condition(
        model.description()["network"], "stored" + " + test clips" * transductive, 0, 0, "stored", "all", "all"
    )


def _names(clips: Sequence[Clip]) -> str:
    return ", ".join(clip.name for clip in clips[:NAMED]) + (", ..." if len(clips) > NAMED else "")


def _overlap_findings(overlap: Overlap | None, allow_leaks: bool, heard_scored: bool) -> Iterator[Finding]:
    if not overlap:
        yield warning("this model does not hold its training clips, so any of them among these clips go unnoticed")
        return
    if clips := overlap.trained_on:
        effect = "so the error is too low" if allow_leaks else "left out of the scores"
        yield warning(f"the model was trained on {counted(len(clips), 'clip')} of these, {effect}: {_names(clips)}")
    if clips := overlap.unlabelled:
        effect = "so the error holds only for them" if heard_scored else "left out of the scores without --transductive"
        yield warning(
            f"the model had {counted(len(clips), 'clip')} of these as unlabelled sound, {effect}: {_names(clips)}"
        )
    if clips := overlap.related:
        shared = f"{counted(len(clips), 'clip')} came from the group or recording of a training clip"
        yield warning(f"the error may be too low, because {shared}: {_names(clips)}")


def _shortfalls(clips: Sequence[Clip], answers: Mapping[str, Answer]) -> Iterator[Finding]:
    if narrow := [clip for clip in clips if answers[clip.id].shortfall]:
        example = f"{narrow[0].name} {answers[narrow[0].id].shortfall}"
        yield warning(f"some of the model's band is missing from {counted(len(narrow), 'clip')}: {example}")


def _other_classes(clips: Sequence[Clip], answers: Mapping[str, Answer]) -> Iterator[Finding]:
    if clips:
        text = f"{counted(len(clips), 'clip')} not scored, as the model has no class {', '.join(classes_of(clips))}"
        refused = sum(not answers[clip.id].known for clip in clips)
        can_refuse = answers[clips[0].id].novelty is not None
        yield warning(
            text + (f'; `classify --unknown` answers "{UNKNOWN}" for {refused} of them' if can_refuse else "")
        )


def _alarm_rates(clips: Sequence[Clip], answers: Mapping[str, Answer], normal: str) -> Iterator[Finding]:
    """For a model of one class, every other label counts as a fault that should be answered "unknown"."""
    for label in sorted(classes_of(clips), key=lambda label: label != normal):
        alarms = [not answers[clip.id].known for clip in clips if clip.label == label]
        what = f"False alarms on {label}" if label == normal else f"Caught of {label}"
        yield note(f"{what}: {sum(alarms)} of {counted(len(alarms), 'clip')} ({sum(alarms) / len(alarms):.0%})")
    faults = [clip.label != normal for clip in clips]
    if any(faults) and not all(faults):
        yield note(f"AUROC of the novelty: {roc_auc_score(faults, [answers[c.id].novelty for c in clips]):.1%}")
