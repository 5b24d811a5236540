"""Fitting and calibrating the novelty head of a model with several classes."""

import math
from collections.abc import Sequence
from itertools import groupby, islice

import torch
from torch import Tensor

from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import inner_folds
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.variants import MILD
from fewsound.heads.classifier import NOVELTY_THRESHOLD
from fewsound.heads.novelty import NoveltyHead
from fewsound.heads.novelty_parts import fit_distance, fit_match

FINE_SHARE, DISTANCE_WEIGHT = 0.2, 0.25
MOST_FITTED, MOST_HELD_OUT, FEWEST_A_CLASS = 1000, 200, 5  # clips, taken evenly from each class

# Priors for the raw score of known clips, from the development sets. With one clip a class, they decide.
SCORE_MEAN, SCORE_SPREAD, SCORE_PRIOR_CLIPS = -1.57, 0.2, 4
SCORE_DECAY = 0.3  # with n clips a class, the mean score is its limit plus n ** -SCORE_DECAY


def fit_novelty(variants: Embedding, clips: Sequence[Clip], blocks: Sequence[Block], foreign: Tensor) -> NoveltyHead:
    """The novelty head for clips of two or more classes. The order of the clips changes nothing.

    `variants` are their embeddings [clips, variants], and `foreign` comes from `encoders.foreign`.
    """
    labels = torch.tensor(class_numbers(clips, classes_of(clips)))

    def fit(numbers: Tensor) -> NoveltyHead:
        part = variants.values[numbers, :MILD], labels[numbers], blocks
        head = NoveltyHead(fit_distance(*part, FINE_SHARE), fit_match(*part, foreign))
        head.distance_weight = torch.tensor(DISTANCE_WEIGHT)
        return head

    def scarcity(numbers: Tensor) -> float:
        return float((len(numbers) / len(labels[numbers].unique())) ** -SCORE_DECAY)

    sampled, fitted = _subsample(clips, MOST_HELD_OUT), _subsample(clips, MOST_FITTED)
    folds, parts = torch.tensor(inner_folds([clips[number] for number in sampled.tolist()])), [torch.empty(0)]
    for fold in folds[folds >= 0].unique():
        train = sampled[folds != fold]
        held = sampled[(folds == fold) & torch.isin(labels[sampled], labels[train])]
        if len(held):
            parts.append(fit(train).raw_scores(variants.values[held, 0]) - scarcity(train))
    scores = torch.cat(parts)
    mean = (scores.sum() + SCORE_MEAN) / (len(scores) + 1)
    squares = (scores - mean).square().sum() + SCORE_PRIOR_CLIPS * SCORE_SPREAD**2
    head = fit(fitted)
    head.score_mean, head.threshold = mean + scarcity(fitted), torch.tensor(NOVELTY_THRESHOLD)
    head.score_spread = torch.tensor(math.sqrt(squares / (len(scores) + SCORE_PRIOR_CLIPS)))
    head.knows_silence = (labels.bincount(variants.statistics.peak[:, 0]).min() == 0).float()
    return head


def _subsample(clips: Sequence[Clip], most: int) -> Tensor:
    """The numbers of about `most` clips, in an order that follows from their content."""
    ordered = sorted(range(len(clips)), key=lambda number: (clips[number].label, clips[number].digest))
    quota = max(FEWEST_A_CLASS, most // len(classes_of(clips)))
    by_class = groupby(ordered, key=lambda number: clips[number].label)
    return torch.tensor([number for _, members in by_class for number in islice(members, quota)])
