"""fewsound train"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts
from fewsound.data.clip import Clip
from fewsound.data.leaks import leaks
from fewsound.data.own import labelled_clips, passed_over_in
from fewsound.data.source import Source
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import FewsoundError, counted
from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.results import Condition
from fewsound.evaluation.validation import Trainer, cross_validate, ridge_trainer
from fewsound.methods.cnn.conditions import cnn_condition
from fewsound.model import saving
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.training_set import EmbeddedClip, TrainingSet, ingest_for_training


def run(data: Path, out: Path, seed: int, encoder: Path | None, skip_bad: bool, allow_leaks: bool) -> None:
    """Nothing is printed until the model is saved, so a reader that stops early cannot cost the model."""
    earlier_classes, source = saving.replaced_classes(out), Source(labelled_clips(data))
    loaded = ProceduralEncoder.load(encoder)
    ingested = ingest_for_training(source, partial(EmbeddedClip.of, loaded), skip_bad)
    training_set = TrainingSet(ingested.clips, ingested.results)
    model, clips = EncoderModel.fit(loaded, training_set), splits.with_folds(ingested.clips, None, seed)
    trainer = ridge_trainer(training_set.variants, loaded.blocks)
    cer, estimate = _estimate(clips, cnn_condition(loaded.network.shape), trainer, seed, allow_leaks)
    notes = {"clips": Counter(clip.label for clip in clips), "skipped": ingested.screening.problems}
    saving.save(model, out, notes | {"seed": seed, "cer": cer})
    print(*filter(None, [class_counts(clips), passed_over_in(data), *ingested.findings, *estimate]), sep="\n")
    if gone := [str(label) for label in earlier_classes if str(label) not in model.classes]:
        print(f"The model that was in {out} also had these classes, which are now gone: {', '.join(gone)}")
    print(f"Saved the model, trained on all {len(clips)} clips, in {out}")


def _estimate(
    clips: Sequence[Clip], condition: Condition, trainer: Trainer, seed: int, allow_leaks: bool
) -> tuple[Estimate | None, list[str]]:
    """The cross-validated error, and the lines that report it or say why there is none."""
    if not allow_leaks and (found := list(leaks(clips))):
        reason = "No estimate of the error, as these folds would make it too low (--allow-leaks gives one):"
        return None, ["\n  ".join([reason, *found])]
    try:
        folds, summary = splits.require_folds(clips), cross_validate(clips, condition, trainer, seed)
    except FewsoundError as error:
        return None, [f"Too few clips to estimate the error: {error}"]
    cer, errors = summary.cer, sum(score.errors for score in summary.scores.values())
    assert cer is not None
    tested = f"{errors} of {summary.answers.total()} clips wrong in {counted(len(folds), 'fold')}"
    estimate = f"Cross-validated error: {cer.value:.1f}% (95% interval {cer.low:.1f} to {cer.high:.1f}; {tested})"
    return cer, [*map(str, caveats(clips)), estimate]
