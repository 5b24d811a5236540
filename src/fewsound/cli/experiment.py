"""Cross-validation of a user's recordings, for `train` and `evaluate`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from fewsound import __version__, audio, limits
from fewsound.cli.evaluate_unlabelled import FoldPools, paired_changes, read_pool
from fewsound.data import splits
from fewsound.data.caveats import caveats, class_counts, scope
from fewsound.data.clip import Clip, class_numbers, require_classes
from fewsound.data.findings import note
from fewsound.data.leaks import refuse_leaks
from fewsound.data.own import passed_over_in
from fewsound.data.sounds import analysed
from fewsound.data.source import Source
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.registry import load_encoder
from fewsound.evaluation.results import Condition, Run
from fewsound.evaluation.scoring import Probabilities
from fewsound.evaluation.summary import Summary
from fewsound.evaluation.validation import Trainer, cross_validate, ridge_trainer, with_fewer_clips
from fewsound.features.extract import extract
from fewsound.methods.cnn.conditions import condition_of
from fewsound.methods.forest.network import mfcc_statistics
from fewsound.methods.forest.settings import FRONT_END
from fewsound.methods.forest.training import grow_forest
from fewsound.model import bands
from fewsound.model.training_input import ingest_with_torch
from fewsound.model.unlabelled_input import UnlabelledInput
from fewsound.report.build import Experiment
from fewsound.report.diagnosis import PLAYED_RATE, Diagnosis
from fewsound.threads import Pool, cores


def forest_input(samples: audio.Samples, rate: float) -> Tensor:
    return mfcc_statistics(torch.from_numpy(extract(samples, rate, FRONT_END).sounding[:, 0]))


def forest_trainer(inputs: Mapping[str, Tensor], seed: int) -> Trainer:
    """Fits the baseline. `inputs` has the `forest_input` of each clip, by id."""

    def stacked(clips: Sequence[Clip]) -> Tensor:
        return torch.stack([inputs[clip.id] for clip in clips])

    def train(draw: splits.Draw, run: Run) -> Probabilities:
        forest = grow_forest(stacked(draw.train), class_numbers(draw.train, draw.classes), run.seed(seed))
        return lambda clips: forest(stacked(clips)).numpy()

    return train


def cross_validation(
    data: Path,
    listed: Sequence[Clip],
    choice: Sequence[str],
    unlabelled: Path | None,
    transductive: bool,
    seed: int,
    skip_bad: bool,
    allow_leaks: bool,
) -> Experiment:
    """The cnn beside the forest, as `run.sh --data` gives them; with unlabelled clips, also without them."""
    limits.require_cnn_clips(len(listed))
    more = UnlabelledInput.of(unlabelled, skip_bad)
    encoder, on_bands = bands.adapted(load_encoder(choice), source := Source(listed))
    ingested = ingest_with_torch(
        source, lambda _, *sound: (encoder.embed_variants(*sound), forest_input(*sound)), skip_bad
    )
    require_classes(ingested.clips)
    clips = splits.with_folds(ingested.clips, None, seed)
    if not allow_leaks:
        refuse_leaks(clips)
    folds = splits.require_folds(clips)

    def variants(some: Sequence[Clip]) -> Embedding:
        return Embedding.stack([ingested.results[clip.id][0] for clip in some])

    def curve(condition: Condition, trainer: Trainer) -> list[Summary]:
        """With 1, 2, 4, ... clips a class, and last with all."""
        return [*with_fewer_clips(clips, condition, trainer, seed), cross_validate(clips, condition, trainer, seed)]

    pool, findings = read_pool(more, encoder, ingested, source) if more else (None, [])
    condition = condition_of(encoder)
    forest = forest_trainer({key: statistics for key, (_, statistics) in ingested.results.items()}, seed)
    main = plain = curve(condition, ridge_trainer(variants, encoder))
    if pool or transductive:
        pools = FoldPools(pool, transductive, variants)
        main = curve(pools.named(condition), ridge_trainer(variants, encoder, pools.values))
        findings += [*pools.findings(clips), *map(note, paired_changes(plain, main))]
    baseline = curve(condition.baseline, forest)
    words = ["fewsound", "evaluate", str(data), "--seed", str(seed)]
    words += [word for name in choice for word in ("--encoder", name)]
    words += ["--unlabelled", str(unlabelled)] * bool(unlabelled) + ["--transductive"] * transductive
    words += ["--skip-bad"] * skip_bad + ["--allow-leaks"] * allow_leaks
    remarks = [
        class_counts(clips),
        passed_over_in(data),
        *map(str, [*ingested.findings, *on_bands, *caveats(clips), scope(clips), *findings]),
    ]
    facts = [*filter(None, remarks), f"Folds: {' '.join(folds)}", f"fewsound {__version__}"]
    diagnosis = Diagnosis(main[-1], main[:-1], clips, playable_sounds, baseline[:-1])
    summaries = {points[-1].condition: points[-1] for points in (plain, main, baseline)}
    return Experiment(data.resolve().name, shlex.join(words), facts, summaries, {}, {}, diagnosis)


def playable_sounds(clips: Sequence[Clip]) -> list[audio.Samples]:
    with Pool(cores()) as pool:
        found = dict(analysed(clips, lambda _, samples, rate: audio.resample(samples, rate, PLAYED_RATE), pool))
    return [found[clip] for clip in clips]
