"""The report on a set of recordings, without a recipe."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from fewsound import __version__, audio
from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts
from fewsound.data.clip import Clip, require_classes
from fewsound.data.leaks import refuse_leaks
from fewsound.data.own import passed_over_in
from fewsound.data.sounds import analysed
from fewsound.encoders.procedural.settings import CNN_RATE
from fewsound.evaluation.validation import (
    closed_form,
    cnn_condition,
    cross_validate,
    forest,
    forest_input,
    with_fewer_clips,
)
from fewsound.model.collection import Collection
from fewsound.report.build import Experiment
from fewsound.report.diagnosis import Diagnosis
from fewsound.threads import Pool, cores


def _sounds(clips: Sequence[Clip]) -> list[audio.Samples]:
    with Pool(cores()) as pool:
        found = dict(analysed(clips, lambda _, samples, rate: audio.resample(samples, rate, CNN_RATE), pool))
    return [found[clip] for clip in clips]


def evaluate(data: Path, encoder: Path | None, seed: int, skip_bad: bool, allow_leaks: bool) -> Experiment:
    """The cnn beside the forest, as `run.sh --data` gives them."""
    collection = Collection.read(data, encoder, skip_bad, extra=forest_input)
    require_classes(collection.clips)
    clips = splits.with_folds(collection.clips, None, seed)
    if not allow_leaks:
        refuse_leaks(clips)
    folds, condition = splits.require_folds(clips), cnn_condition(collection.shape, "given" if encoder else "shipped")
    cnn = closed_form(collection.embeddings, collection.shape)
    main = cross_validate(clips, condition, cnn, seed)
    baseline = cross_validate(clips, condition.baseline, forest(collection, seed), seed)
    words = ["fewsound", "evaluate", str(data), "--seed", str(seed), *(["--encoder", str(encoder)] if encoder else [])]
    words += ["--skip-bad"] * skip_bad + ["--allow-leaks"] * allow_leaks
    remarks = [class_counts(clips), passed_over_in(data), *collection.remarks(), *caveats(clips)]
    facts = [*filter(None, remarks), f"Folds: {' '.join(folds)}", f"fewsound {__version__}"]
    diagnosis = Diagnosis(main, with_fewer_clips(clips, condition, cnn, seed), clips, _sounds)
    summaries = {condition: main, condition.baseline: baseline}
    return Experiment(data.resolve().name, shlex.join(words), facts, summaries, {}, {}, diagnosis)
