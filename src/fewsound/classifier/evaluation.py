"""The report on a set of recordings, without a recipe."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import torch

from fewsound import __version__, audio
from fewsound.classifier.collection import Collection
from fewsound.classifier.validation import closed_form, cnn_cell, cross_validate, with_fewer_clips
from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts
from fewsound.data.clip import Clip, class_numbers
from fewsound.data.sounds import UNREADABLE, analysed
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import derive_seed
from fewsound.models.forest import mfcc_statistics
from fewsound.models.settings import CNN_RATE
from fewsound.report.build import Experiment
from fewsound.report.diagnosis import Diagnosis
from fewsound.scoring.results import Run
from fewsound.training.forest import grow_forest


def _statistics(samples: audio.Samples, rate: int) -> torch.Tensor:
    sound = audio.resample(samples, rate, CNN_RATE)
    return mfcc_statistics(torch.from_numpy(sound[slice(*audio.sound_span(sound))]))


def _sounds(clips: Sequence[Clip]) -> list[audio.Samples]:
    problems: list[str] = []
    found = dict(analysed(clips, lambda _, samples, rate: audio.resample(samples, rate, CNN_RATE), problems))
    refuse_all(UNREADABLE, problems)
    return [found[clip] for clip in clips]


def evaluate(data: Path, encoder: Path | None, seed: int) -> Experiment:
    """The cnn beside the forest, as `run.sh --data` gives them."""
    collection = Collection.read(data, encoder, extra=_statistics)
    _ = collection.classes
    clips = splits.with_folds(collection.clips, None, seed)
    if not (folds := splits.tested_folds(clips)):
        raise FewsoundError(splits.NOTHING_TO_TEST)

    def forest(draw: splits.Draw, run: Run) -> torch.Tensor:
        train, test = (torch.stack([collection.heard[c.id].extra for c in side]) for side in (draw.train, draw.test))
        return grow_forest(train, class_numbers(draw.train, draw.classes), derive_seed(seed, run.fold, run.repeat))(
            test
        )

    cell, cnn = (
        cnn_cell(collection.shape, "given" if encoder else "shipped"),
        closed_form(collection.embeddings, collection.shape),
    )
    main, baseline = cross_validate(clips, cell, cnn, seed), cross_validate(clips, cell.baseline, forest, seed)
    words = ["fewsound", "evaluate", str(data), "--seed", str(seed), *(["--encoder", str(encoder)] if encoder else [])]
    facts = [class_counts(clips), *caveats(clips), f"Folds: {' '.join(folds)}", f"fewsound {__version__}"]
    diagnosis = Diagnosis(main, with_fewer_clips(clips, cell, cnn, seed), clips, _sounds)
    summaries = {cell: main, cell.baseline: baseline}
    return Experiment(data.resolve().name, shlex.join(words), facts, summaries, {}, {}, diagnosis)
