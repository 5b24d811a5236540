"""Fitting a model's heads to a training set."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fewsound.data.clip import Clip, classes_of
from fewsound.data.findings import Finding, note, warning
from fewsound.detection.normal import CUT_SECONDS, NormalFit, fit_normal
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.foreign import foreign_embeddings
from fewsound.encoders.joined import JoinedEncoder
from fewsound.errors import FewsoundError, counted
from fewsound.heads.novelty import UNKNOWN
from fewsound.heads.novelty_fit import fit_novelty
from fewsound.heads.novelty_one_class import FEWEST
from fewsound.heads.ridge import Ridge
from fewsound.heads.unlabelled import MOST_LABELLED, with_unlabelled
from fewsound.model.encoder_model import Alarm, EncoderModel
from fewsound.model.training_set import TrainingSet
from fewsound.model.unlabelled_input import UnlabelledInput
from fewsound.model.unlabelled_set import merged

CLIPS_FOR_VOICES = 4  # per class: enough for held-out clips to show that the classes are speakers, not words
UNLABELLED_NEEDS_CLASSES = (
    "unlabelled sound only helps to tell two or more classes apart, and these clips have one. "
    "If that sound is all normal, add it to the normal sound; otherwise leave it out"
)


def fit_model(
    encoder: JoinedEncoder,
    training_set: TrainingSet,
    values: Mapping[str, Any] | None = None,
    unlabelled: UnlabelledInput | None = None,
) -> tuple[EncoderModel, list[Finding]]:
    """The model, and what its user should know. The order and the names of the clips have no effect.

    Several classes give a classifier. One class gives a detector of its events if they were marked in recordings,
    and otherwise an alarm. `values` maps labels to the classes that the model answers with, such as "7" to 7.
    `unlabelled` is read, and joins the unlabelled clips of the training set.
    """
    clips = sorted(training_set.clips, key=lambda clip: (clip.label, clip.digest))
    labels = classes_of(clips)
    classes = [(values or {}).get(label, label) for label in labels]
    findings: list[Finding] = []
    if unlabelled:
        if len(labels) < 2:
            raise FewsoundError(UNLABELLED_NEEDS_CLASSES)
        added, findings = unlabelled.read(encoder, clips)
        training_set = replace(training_set, unlabelled=merged(training_set.unlabelled, added))
    model = EncoderModel(encoder, None, classes, training_set=training_set)
    if len(labels) > 1:
        variants = training_set.variants(clips)
        classifier = Ridge(variants, clips, encoder.blocks_for(variants[:, 0])).fit()
        if training_set.pool:
            classifier = with_unlabelled(classifier, variants, clips, training_set.pool.values())
        findings += [*_unlabelled_findings(training_set), *map(note, classifier.level.remarks(classes))]
        findings += _words_or_voices(encoder, variants[:, 0], clips)
        novelty = fit_novelty(
            encoder.of_primary(variants), clips, model.primary.blocks, foreign_embeddings(model.primary)
        )
        return replace(model, classifier=classifier, novelty=novelty), findings
    if labels == [UNKNOWN]:
        raise FewsoundError(f'a model of one class answers that class or "{UNKNOWN}", so give the class another name')
    if training_set.has_events:
        enough = len({clip.digest for clip in clips}) >= FEWEST
        return replace(model, novelty=_fit_normal(model, training_set, clips).head if enough else None), []
    _require_windows(training_set)
    return _with_alarm(model, classes[0])


def _words_or_voices(encoder: JoinedEncoder, embeddings: Embedding, clips: Sequence[Clip]) -> Iterator[Finding]:
    """So few clips cannot show whether the classes are words or speakers."""
    if encoder.likeness_to_words(embeddings) > 0.5 and len(clips) < CLIPS_FOR_VOICES * len(classes_of(clips)):
        yield note(
            "The clips sound like single words, so the model attends to what is said. If the classes are "
            f"speakers or voices instead, give each at least {CLIPS_FOR_VOICES} clips of different words, or sentences"
        )


def _unlabelled_findings(training_set: TrainingSet) -> Iterator[Finding]:
    if training_set.pool:
        yield from training_set.pool.findings()
        if training_set.has_events:
            yield note("Unlabelled sound improves `classify`; `detect` learns from the annotated recordings alone")
    elif training_set.unlabelled:
        yield warning(f"no unlabelled clip was used, as there are more than {MOST_LABELLED:,} labelled ones")


def _with_alarm(model: EncoderModel, label: Any) -> tuple[EncoderModel, list[Finding]]:
    """The model with an alarm for one of its classes."""
    training_set = model.require_training_set()
    faults = set(classes_of(training_set.clips)) - {str(label)}
    normal = training_set.without(faults) if faults else training_set  # faults would change the groups that are found
    fit = _fit_normal(model, normal, normal.clips)
    findings = [*map(warning, fit.warnings()), *map(note, fit.remarks())]
    return replace(model, alarm=Alarm(label, fit.head, fit.profile)), findings


def update_model(
    model: EncoderModel,
    new: TrainingSet | None,
    remove: Collection[str],
    values: Mapping[str, Any] | None = None,
    unlabelled: UnlabelledInput | None = None,
) -> tuple[EncoderModel, list[Finding]]:
    """The model that `fit_model` gives for the old clips, less the classes in `remove`, and the `new` ones.

    An alarm that is given other classes also stays an alarm, so that it still catches faults of a new kind.
    """
    training_set = model.require_training_set()
    labels = classes_of(training_set.clips)
    if missing := sorted(set(remove) - set(labels)):
        raise FewsoundError(f"the model has no class {', '.join(missing)}; it has {', '.join(labels)}")
    if new and UNKNOWN in classes_of(new.clips) and UNKNOWN not in labels:
        raise FewsoundError(
            f'"{UNKNOWN}" is the answer for a sound of no class, so it cannot be added as one; label each such sound '
            f"with its own class, such as {labels[0]} or the name of a fault"
        )
    training_set = training_set.without(remove) if remove else training_set
    findings = list(_compared(training_set.clips, new.clips)) if new else []
    training_set = training_set.joined(new) if new else training_set
    if not training_set.clips:
        raise FewsoundError("no class would be left in the model")
    values = _class_values(model, training_set, values or {})
    updated, remarks = fit_model(model.encoder, training_set, values, unlabelled)
    if model.alarm and updated.classifier and model.alarm.label in updated.classes:
        updated, of_alarm = _with_alarm(updated, model.alarm.label)
        remarks += of_alarm
    if not updated.stream_alarm and (short := training_set.classes_short_of_examples()):
        findings.append(warning(f"the detector has fewer examples of {', '.join(short)} than `train` would give it"))
    return updated, findings + remarks


def _class_values(model: EncoderModel, training_set: TrainingSet, given: Mapping[str, Any]) -> dict[str, Any]:
    """A model whose classes are numbers keeps them so. The commands give its new classes as text."""
    if isinstance(model.classes[0], str):
        return {}
    values = {str(label): label for label in model.classes} | dict(given)
    for label in set(classes_of(training_set.clips)) - values.keys():
        if not re.fullmatch(r"0|-?[1-9][0-9]*", label) or int(label) in values.values():
            raise FewsoundError(f"the classes of this model are numbers, and '{label}' is not a new whole number")
        values[label] = int(label)
    return values


def _compared(old: Sequence[Clip], new: Sequence[Clip]) -> Iterator[Finding]:
    """Remarks on classes that are spelt almost like old ones, and on clips that are given again."""
    spellings = {label.casefold(): label for label in classes_of(old)}
    for label in sorted(set(classes_of(new)) - set(classes_of(old))):
        if other := spellings.get(label.casefold()):
            yield warning(f"{label} is a new class, though it differs from {other} only in case")
    labels = {clip.digest: clip.label for clip in old}
    if same := [clip for clip in new if labels.get(clip.digest) == clip.label]:
        yield note(f"The model already had {counted(len(same), 'clip')} of these, which count once")
    if changed := [clip for clip in new if labels.get(clip.digest, clip.label) != clip.label]:
        first = changed[0]
        example = f"{first.name}, from {labels[first.digest]} to {first.label}"
        yield warning(f"the label of {counted(len(changed), 'clip')} in the model has changed, such as {example}")


def _fit_normal(model: EncoderModel, training_set: TrainingSet, clips: Sequence[Clip]) -> NormalFit:
    summaries = [training_set.embedded[clip.digest].summary for clip in clips]
    encoder = model.encoder
    embeddings = encoder.of_alarm(training_set.variants(clips)[:, 0])
    return fit_normal(embeddings, summaries, clips, model.primary.blocks, encoder.view, encoder.high_band)


def _require_windows(training_set: TrainingSet) -> None:
    summaries = (embedded.summary for embedded in training_set.embedded.values())
    if any(summary.seconds >= CUT_SECONDS and not len(summary.windows) for summary in summaries):
        raise FewsoundError(
            "one class would be left, and its long clips were stored for a classifier only; "
            "train a new model on the recordings of that class"
        )
