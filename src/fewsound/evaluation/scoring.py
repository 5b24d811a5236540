"""Scoring a model on the clips of a split, for the recipes and the commands."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fewsound.data.clip import Clip
from fewsound.data.splits import Draw
from fewsound.evaluation.results import Score

Probabilities = Callable[[Sequence[Clip]], ArrayLike]  # a trained model: from clips to [clips, classes]


def evaluate(model: Probabilities, split: Draw, classes: Sequence[str] | None = None) -> Score:
    """Score a model on the test and validation clips. Its `classes` are by default those of the training clips."""
    classes, clips = classes or split.classes, [*split.valid, *split.test]
    probabilities = dict(zip((clip.id for clip in clips), np.asarray(model(clips)), strict=True))
    answers = {key: classes[int(row.argmax())] for key, row in probabilities.items()}
    return Score(
        labels=[clip.label for clip in split.test],
        predicted=[answers[clip.id] for clip in split.test],
        groups=split.test_groups,
        valid_clips=len(split.valid),
        valid_errors=sum(answers[clip.id] != clip.label for clip in split.valid),
        valid_loss=sum(-math.log(probabilities[clip.id][classes.index(clip.label)] + 1e-12) for clip in split.valid),
    )
