"""What `train` and `update` say about a model: its classes, its estimated error, and what it cannot detect."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts, scope
from fewsound.data.findings import Finding, warning
from fewsound.data.leaks import leaks
from fewsound.detection.training import undetectable_classes
from fewsound.errors import FewsoundError, counted
from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.validation import cross_validate, ridge_trainer
from fewsound.heads.novelty import UNKNOWN
from fewsound.methods.cnn.conditions import cnn_condition
from fewsound.model.bands import what_is_heard
from fewsound.model.encoder_model import EncoderModel


def summarise_training(
    model: EncoderModel, findings: Sequence[Finding], seed: int, allow_leaks: bool
) -> tuple[list[str], dict[str, Any]]:
    """The lines to print, and the notes to store with the model."""
    clips, label = model.require_training_set().clips, model.classes[0]
    lines, cer = [class_counts(clips), *map(str, [what_is_heard(model), *findings])], None
    if model.detector:
        lines += [str(warning(reason)) for reason in undetectable_classes(model.detector, model.classes).values()]
    if model.classifier:
        cer, estimate = _estimate(model, seed, allow_leaks)
        lines += estimate
    elif model.alarm:
        lines.append(
            f'With one class, the model is an alarm: it answers "{UNKNOWN}" above a novelty of '
            f'{model.novelty_threshold():.3g}, and otherwise "{label}". To find this sound in recordings instead, '
            "mark examples of it in Audacity or Raven"
        )
    else:
        lines.append(
            f"With one marked class, the model finds more of {label}. To measure how well, mark another recording "
            "and run `fewsound evaluate` on it with --model"
        )
    return lines, {"clips": Counter(clip.label for clip in clips), "seed": seed, "cer": cer}


def _estimate(model: EncoderModel, seed: int, allow_leaks: bool) -> tuple[Estimate | None, list[str]]:
    """The cross-validated error, and the lines that report it or say why there is none."""
    training_set = model.require_training_set()
    clips = splits.with_folds(training_set.clips, None, seed)
    if not allow_leaks and (found := list(leaks(clips))):
        reason = "No estimate of the error, as these folds would make it too low (--allow-leaks gives one):"
        return None, ["\n  ".join([reason, *found])]
    condition = cnn_condition(model.primary.network.shape)
    pool = training_set.pool
    trainer = ridge_trainer(
        training_set.variants, model.encoder, (lambda draw: pool.values(draw.test)) if pool else None
    )
    try:
        folds, summary = splits.require_folds(clips), cross_validate(clips, condition, trainer, seed)
    except FewsoundError as error:
        return None, [f"No estimate of the error: {error}"]
    cer, errors = summary.cer, sum(score.errors for score in summary.scores.values())
    assert cer is not None
    tested = f"{errors} of {summary.answers.total()} clips wrong in {counted(len(folds), 'fold')}"
    estimate = f"Cross-validated error: {cer.value:.1f}% (95% interval {cer.low:.1f} to {cer.high:.1f}; {tested})"
    return cer, [*map(str, caveats(clips)), estimate, str(scope(clips))]
