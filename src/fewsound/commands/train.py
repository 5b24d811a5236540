"""fewsound train"""

from collections import Counter
from pathlib import Path

from fewsound.classifier import saving
from fewsound.classifier.collection import Collection
from fewsound.classifier.validation import closed_form, cnn_cell, cross_validate
from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts
from fewsound.data.own import passed_over_in


def run(data: Path, out: Path, seed: int, encoder: Path | None) -> None:
    saving.require_free(out)
    collection = Collection.read(data, encoder)
    model, clips = collection.model(), splits.with_folds(collection.clips, None, seed)
    print(*filter(None, [class_counts(clips), passed_over_in(data)]), sep="\n")
    summary = cross_validate(
        clips, cnn_cell(collection.shape), closed_form(collection.embeddings, collection.shape), seed
    )
    if cer := summary.cer:
        errors = sum(score.errors for score in summary.scores.values())
        tested = f"{errors} of {summary.answers.total()} clips wrong in {summary.planned} folds"
        print(*caveats(clips), f"Cross-validated error: {cer.value:.1f}%", sep="\n", end=" ")
        print(f"(95% interval {cer.low:.1f} to {cer.high:.1f}; {tested})")
    else:
        print(f"Too few clips to estimate the error: {splits.NOTHING_TO_TEST}")
    saving.save(model, out, {"clips": Counter(clip.label for clip in clips), "seed": seed, "cer": cer})
    print(f"Saved the model, trained on all {len(clips)} clips, in {out}")
