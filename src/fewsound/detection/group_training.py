"""What the fits for short events and for lasting states share: features of stretches, the segment head, the trial."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsound.detection import confidence
from fewsound.detection.confidence import Values
from fewsound.detection.envelopes import Power, Span
from fewsound.detection.events import DEFAULT_THRESHOLD
from fewsound.detection.examples import LONGEST_PAUSE, Excerpt
from fewsound.detection.features import Features, Views, features_of, pooled
from fewsound.detection.head import ClassGroup, Profiles
from fewsound.detection.scenes import FOREIGN, FRAMES, NO_FOLD, Mixer, Source, gain
from fewsound.detection.segments import fit_segment_head
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import BLOCK, SILENCE, background_power, block_means

ByClass = dict[int, list[Source]]  # by the class's number in the model

ENCODER_BATCH = 4  # stretches
MOST_UNMARKED = 16  # scenes' worth of unmarked sound
UNMARKED_ODDS = -1.5  # unmarked sound that is likelier than this to be of a class may be an event that nobody marked
USUAL_SCORE, USUAL_SCORES = 0.5, (0.2, 0.8)  # of a class with nothing to hold out, and the range for the others
LENGTH_VARIANCE = 0.125  # of log lengths, counted as one more example, because few examples understate the spread
PAUSE_FACTOR, PAUSE_SHARE = (
    1.3,
    0.2,
)  # an event may pause this many times the examples' longest, or this share of itself
FEWEST_TRIED = 3  # held-out rows of a class that give a recall


class Rows(NamedTuple):
    """Spans to fit a segment head on. A span of no class has the label FOREIGN and the fold NO_FOLD."""

    views: list[Tensor]
    targets: Tensor
    labels: Tensor
    folds: Tensor

    def with_foreign(self, views: Sequence[Tensor]) -> "Rows":
        foreign = torch.full([len(views[0])], FOREIGN)
        return Rows(
            [torch.cat(pair) for pair in zip(self.views, views, strict=True)],
            torch.cat([self.targets, torch.zeros(len(foreign), self.targets.shape[1])]),
            torch.cat([self.labels, foreign]),
            torch.cat([self.folds, torch.full_like(foreign, NO_FOLD)]),
        )


def in_turn(by_class: ByClass, mixer: Mixer) -> Iterator[Source]:
    """Endlessly, one of each class in a random order."""
    for row in zip(*map(cycle, by_class.values()), strict=False):
        yield from (row[index] for index in mixer.rng.permutation(len(row)))


def stretch_features(
    encoder: ProceduralEncoder, stretches: Sequence[Power], errors_db: np.ndarray | float = 0
) -> Features:
    """`errors_db` lower the estimate of each background, as when it has just become louder."""
    power = torch.from_numpy(np.stack(stretches))
    background = background_power(block_means(power)) * torch.from_numpy(gain(-np.atleast_1d(errors_db)))[:, None]
    parts = [
        features_of(encoder, *batch)
        for batch in zip(power.split(ENCODER_BATCH), (background + SILENCE).split(ENCODER_BATCH), strict=True)
    ]
    stages, contrast, foreground = zip(*parts, strict=True)
    return Features(
        [torch.cat(stage) for stage in zip(*stages, strict=True)], torch.cat(contrast), torch.cat(foreground)
    )


def stretch_views(features: Features, energy: Tensor, spans: Sequence[Sequence[Span]], shares: Views) -> list[Tensor]:
    """The views of some spans of each stretch."""
    parts = [
        pooled([stage[row] for stage in features.stages], energy[row], own, shares)
        for row, own in enumerate(spans)
        if own
    ]
    return [torch.cat(view) for view in zip(*parts, strict=True)]


def unmarked_stretches(mixer: Mixer, unmarked: Sequence[Excerpt], frames: int) -> list[Power]:
    """Unmarked excerpts one after another, with their noise floor between them, cut into stretches."""
    parts = []
    for excerpt in unmarked:
        floor = (excerpt.floor if excerpt.floor.any() else np.quantile(excerpt.power, 0.1, axis=0)) + SILENCE
        parts += [mixer.noise(2 * BLOCK, floor) * floor.sum(), excerpt.power]
    power = np.concatenate(parts).astype(np.float32)
    power = np.pad(power, ((0, -len(power) % frames), (0, 0)), "symmetric")
    stretches = np.split(power, len(power) // frames)
    return stretches[:: -(-len(power) // (MOST_UNMARKED * FRAMES))]


def fit_group(
    by_class: ByClass, rows: Rows, shares: Views, mean_share: float, boundary: Callable[[Values], Values]
) -> tuple[ClassGroup, Values]:
    """The segment head and the profiles, still without their recall, and the held-out scores of the rows.

    `boundary` turns the classes' usual held-out scores into their boundaries.
    """
    segments, scores = fit_segment_head(rows.views, shares, rows.targets, rows.folds, mean_share)
    held_out = [scores[(rows.labels == label) & (rows.folds >= 0), label] for label in range(len(by_class))]
    usual = np.array([float(own.median()) if len(own) else USUAL_SCORE for own in held_out])
    boundaries = boundary(((usual + usual.mean()) / 2).clip(*USUAL_SCORES))  # one class's few scores are noisy
    described = [
        [*_described([source.excerpt for source in sources]), own, -1]
        for sources, own in zip(by_class.values(), boundaries, strict=True)
    ]
    profiles = Profiles(torch.tensor(list(by_class)), *torch.tensor(described, dtype=torch.float32).T)
    return ClassGroup(profiles, segments), scores.numpy()


def _described(excerpts: Sequence[Excerpt]) -> list[float]:
    """The fields of one class's profile, from `log_frames` to `fluctuation_db`."""
    logs = np.log([excerpt.frames for excerpt in excerpts])
    pause = max(PAUSE_FACTOR * max(excerpt.pause for excerpt in excerpts), PAUSE_SHARE * np.exp(logs.mean()))
    return [
        logs.mean(),
        np.sqrt((logs.var() * len(logs) + LENGTH_VARIANCE) / (len(logs) + 1)),
        min(pause, LONGEST_PAUSE),
        float(np.median([10 * np.log10(excerpt.level) for excerpt in excerpts])),
        float(np.median([excerpt.fluctuation_db for excerpt in excerpts])),
    ]


def with_recall(group: ClassGroup, rows: Rows, odds: Values, counted: np.ndarray) -> ClassGroup:
    """Record the share of the `counted` held-out rows of each class that its `odds` would report."""
    found, labels = confidence.confidences(odds) >= DEFAULT_THRESHOLD, rows.labels.numpy()
    tried = [counted & (labels == label) & (rows.folds.numpy() >= 0) for label in range(odds.shape[1])]
    recall = [found[chosen, label].mean() if chosen.sum() >= FEWEST_TRIED else -1 for label, chosen in enumerate(tried)]
    return replace(group, profiles=group.profiles._replace(recall=torch.tensor(recall, dtype=torch.float32)))
