"""Cross-validation, on the folds that the recipes make of the same clips."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor

from fewsound.data import splits
from fewsound.data.clip import Clip, classes_of
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Embedding
from fewsound.evaluation.results import Condition, Run
from fewsound.evaluation.scoring import Probabilities, evaluate
from fewsound.evaluation.summary import Summary
from fewsound.heads.ridge import Ridge
from fewsound.heads.unlabelled import with_unlabelled

Trainer = Callable[[splits.Draw, Run], Probabilities]  # fits a model to a draw's training clips
CURVE_REPEATS, CURVE_CLIPS = 5, 200  # a point is repeated up to 5 times, until 200 clips were drawn in a fold
CURVE_SHOTS = (1, 2, 4, 8, 16, 32, 64)


def ridge_trainer(
    variants: Callable[[Sequence[Clip]], Embedding],
    encoder: Encoder,
    pool: Callable[[splits.Draw], Tensor] | None = None,
) -> Trainer:
    """Fits the classifier head.

    `variants` gives the embeddings [clips, variants] of any clips, and `pool` the values of a draw's unlabelled clips.
    """

    def train(draw: splits.Draw, run: Run) -> Probabilities:
        embedded = variants(draw.train)
        head = Ridge(embedded, draw.train, encoder.blocks_for(embedded[:, 0])).fit()
        head = with_unlabelled(head, embedded, draw.train, pool(draw)) if pool else head
        return lambda clips: head(variants(clips)[:, 0]).softmax(1).numpy()

    return train


def cross_validate(clips: Sequence[Clip], condition: Condition, train: Trainer, seed: int, repeats: int = 1) -> Summary:
    """Train and test on each fold of `clips`. A class with fewer clips than the condition's shots uses them all."""
    shots, scores = None if condition.shots == "all" else condition.shots, {}
    for fold in splits.tested_folds(clips):
        for repeat in range(1, repeats + 1):
            draw = splits.draw(clips, fold, shots, repeat, 0, seed, at_most=True)
            scores[fold, repeat] = evaluate(train(draw, Run(condition, fold, repeat)), draw)
    return Summary(condition, len(scores), scores)


def with_fewer_clips(clips: Sequence[Clip], condition: Condition, train: Trainer, seed: int) -> list[Summary]:
    """The points of a learning curve: cross-validation with 1, 2, 4, ... training clips a class."""
    usual = splits.usual_training_clips(clips)
    classes = len(classes_of(clips))
    repeats = {
        shots: min(CURVE_REPEATS, -(-CURVE_CLIPS // (shots * classes))) for shots in CURVE_SHOTS if shots < usual
    }
    return [cross_validate(clips, replace(condition, shots=n), train, seed, count) for n, count in repeats.items()]
