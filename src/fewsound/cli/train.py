"""fewsound train"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts
from fewsound.data.clip import Clip
from fewsound.data.leaks import leaks
from fewsound.data.own import passed_over_in
from fewsound.errors import FewsoundError, counted
from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.validation import closed_form, cnn_condition, cross_validate
from fewsound.model import saving
from fewsound.model.collection import Collection


def run(data: Path, out: Path, seed: int, encoder: Path | None, skip_bad: bool, allow_leaks: bool) -> None:
    saving.require_free(out)
    collection = Collection.read(data, encoder, skip_bad)
    model, clips = collection.model(), splits.with_folds(collection.clips, None, seed)
    print(*filter(None, [class_counts(clips), passed_over_in(data), *collection.remarks()]), sep="\n")
    notes = {"clips": Counter(clip.label for clip in clips), "skipped": collection.problems, "seed": seed}
    saving.save(model, out, notes | {"cer": _estimate(collection, clips, seed, allow_leaks)})
    print(f"Saved the model, trained on all {len(clips)} clips, in {out}")


def _estimate(collection: Collection, clips: Sequence[Clip], seed: int, allow_leaks: bool) -> Estimate | None:
    """Print the cross-validated error, or why there is none."""
    if not allow_leaks and (found := list(leaks(clips))):
        print("No estimate of the error, as the folds would flatter it (--allow-leaks gives one):", *found, sep="\n  ")
        return None
    try:
        folds = splits.require_folds(clips)
        summary = cross_validate(
            clips, cnn_condition(collection.shape), closed_form(collection.embeddings, collection.shape), seed
        )
    except FewsoundError as reason:
        print(f"Too few clips to estimate the error: {reason}")
        return None
    cer, errors = summary.cer, sum(score.errors for score in summary.scores.values())
    assert cer is not None
    tested = f"{errors} of {summary.answers.total()} clips wrong in {counted(len(folds), 'fold')}"
    estimate = f"Cross-validated error: {cer.value:.1f}% (95% interval {cer.low:.1f} to {cer.high:.1f}; {tested})"
    print(*caveats(clips), estimate, sep="\n")
    return cer
