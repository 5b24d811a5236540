"""Cross-validation, on the folds that the recipes make of the same clips."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fewsound import audio
from fewsound.data import splits
from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.encoders.procedural.settings import CNN_FRONT_END, CNN_STAGES, EncoderShape
from fewsound.evaluation.results import Condition, Run, Score
from fewsound.evaluation.summary import Summary
from fewsound.features.extract import extract
from fewsound.heads.ridge import Ridge
from fewsound.methods.forest.network import mfcc_statistics
from fewsound.model.collection import Collection

Classify = Callable[[splits.Draw, Run], Tensor]  # class scores of a draw's test clips
CURVE_REPEATS, CURVE_CLIPS = 5, 200  # a point has draws until it has trained on this many clips in each fold
CURVE_SHOTS = (1, 2, 4, 8, 16, 32, 64)


def cnn_condition(shape: EncoderShape, size: str = "shipped") -> Condition:
    return Condition("cnn", size, CNN_STAGES, shape.channels[-1], "procedural", "all", "all")


def closed_form(embeddings: Callable[[Sequence[Clip]], Tensor], shape: EncoderShape) -> Classify:
    return lambda draw, run: Ridge(embeddings(draw.train), draw.train, shape).fit()(embeddings(draw.test)[:, 0])


def forest_input(samples: audio.Samples, rate: int) -> Tensor:
    features = extract(samples, rate, CNN_FRONT_END)
    return mfcc_statistics(torch.from_numpy(features.sounding[:, 0]))


def forest(collection: Collection, seed: int) -> Classify:
    """The baseline, for a collection whose extra is `forest_input`."""
    from fewsound.methods.forest.training import grow_forest

    def method(draw: splits.Draw, run: Run) -> Tensor:
        train, test = (torch.stack([collection.heard[c.id].extra for c in side]) for side in (draw.train, draw.test))
        return grow_forest(train, class_numbers(draw.train, draw.classes), run.seed(seed))(test)

    return method


def cross_validate(
    clips: Sequence[Clip], condition: Condition, method: Classify, seed: int, repeats: int = 1
) -> Summary:
    """`clips` have their folds. A class with fewer training clips than the condition's shots gives all that it has."""
    scores = {}
    for fold in splits.tested_folds(clips):
        for repeat in range(1, repeats + 1):
            draw = splits.draw(
                clips, fold, None if condition.shots == "all" else condition.shots, repeat, 0, seed, at_most=True
            )
            classes, answers = draw.classes, method(draw, Run(condition, fold, repeat)).argmax(1).tolist()
            labels, groups = [clip.label for clip in draw.test], [clip.group for clip in draw.test]
            scores[fold, repeat] = Score(labels, [classes[answer] for answer in answers], groups)
    return Summary(condition, len(scores), scores)


def with_fewer_clips(clips: Sequence[Clip], condition: Condition, method: Classify, seed: int) -> list[Summary]:
    """The points of a learning curve below that of all clips."""
    usual = splits.usual_training_clips(clips)
    classes = len(classes_of(clips))
    repeats = {
        shots: min(CURVE_REPEATS, -(-CURVE_CLIPS // (shots * classes))) for shots in CURVE_SHOTS if shots < usual
    }
    return [
        cross_validate(clips, replace(condition, shots=shots), method, seed, count) for shots, count in repeats.items()
    ]
