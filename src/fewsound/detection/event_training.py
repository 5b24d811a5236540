"""Fitting the frame head and the segment head of the short classes, on scenes that are mixed from their examples."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fewsound.detection import confidence
from fewsound.detection.envelopes import Power, Span
from fewsound.detection.examples import Excerpt
from fewsound.detection.features import EVENT_VIEWS, Features, Views
from fewsound.detection.group_training import (
    UNMARKED_ODDS,
    ByClass,
    Rows,
    fit_group,
    in_turn,
    stretch_features,
    stretch_views,
    unmarked_stretches,
    with_recall,
)
from fewsound.detection.head import ClassGroup
from fewsound.detection.proposals import Proposer, pieces
from fewsound.detection.scenes import FOREIGN, FRAMES, NO_FOLD, Mixer, Placed, Scene, Source
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.heads.frames import ANY, BATCH, FIRST_CLASS, ONSET, FrameHead, fit_frame_head

USES = 3  # of each example in the scenes, as far as their number allows
FEWEST_SCENES, MOST_SCENES = 64, 256
FOREIGN_SHARES = (0.1, 0.3, 0.7)  # of the sounds in a scene
FOREIGN_WEIGHT = 0.3  # the frame head may fire on a foreign sound, which the segment head then rejects
LAGGING_SHARE, LAGGING_DB = 0.15, 30  # of the scenes have an estimate of the background that is up to this much too low
STEPS = 80  # of the frame head's fit, at the least
EVENT_ROWS, FOREIGN_ROWS, BACKGROUND_ROWS = 450, 300, 250  # spans for the segment head; more if there are many examples
MEAN_SHARE = 0.5  # see `fit_segment_head`
PARTS_FRAMES, PARTS_FACTORS = (30, 100), (2, 0.4)  # the order of parts matters more in a syllable than in a laugh
FEWEST_NEGATIVES = 10  # unmarked sounds that show what else the source of the examples makes
TRIAL_DB = 10  # the trial counts events that are at least this far above their background


def fit_events(
    encoder: ProceduralEncoder, mixer: Mixer, by_class: ByClass, unmarked: Sequence[Excerpt]
) -> tuple[FrameHead, ClassGroup]:
    """`unmarked` sound becomes negative examples, except where it resembles a class."""
    sources = [source for own in by_class.values() for source in own]
    scenes = _scenes(mixer, by_class, sources)
    errors_db = (mixer.rng.random(len(scenes)) < LAGGING_SHARE) * mixer.rng.uniform(0, LAGGING_DB, len(scenes))
    features = stretch_features(encoder, [scene.power for scene in scenes], errors_db)
    targets, weights = _frame_targets(scenes, len(by_class))
    frames = fit_frame_head(features.frame_inputs(), targets, weights, max(STEPS, len(scenes)))

    rows, places = _event_rows(mixer, scenes, features, targets.numpy(), sources)
    fit = partial(fit_group, by_class, shares=_view_shares(sources), mean_share=MEAN_SHARE)
    group, scores = fit(rows, boundary=partial(confidence.event_boundary, with_unmarked=False))
    if unmarked and (negatives := _unmarked_negatives(encoder, mixer, unmarked, frames, group)):
        boundary = partial(confidence.event_boundary, with_unmarked=len(negatives[0]) >= FEWEST_NEGATIVES)
        group, scores = fit(rows.with_foreign(negatives), boundary=boundary)

    activity = frames(features.frame_inputs())[..., FIRST_CLASS:].sigmoid().numpy()
    heard = np.stack([activity[row, first:last].mean(0) for row, (first, last) in places])
    odds = confidence.score_odds(scores[: len(places)], group.profiles) + confidence.activity_odds(heard)
    alone = (rows.targets.sum(1) < 1.2).numpy()
    clear = np.array([scenes[row].ratio_db > TRIAL_DB for row, _ in places])
    return frames, with_recall(group, rows, odds, alone & clear)


def _scenes(mixer: Mixer, by_class: ByClass, sources: Sequence[Source]) -> list[Scene]:
    frames = sum(1.2 * source.excerpt.frames + 40 for source in sources)  # with the usual gaps between sounds
    needed = USES * frames / FRAMES / (1 - np.mean(FOREIGN_SHARES))
    count, supply = int(np.clip(needed, FEWEST_SCENES, MOST_SCENES)) // BATCH * BATCH, in_turn(by_class, mixer)
    return [mixer.scene(supply, sources, FOREIGN_SHARES[number % len(FOREIGN_SHARES)]) for number in range(count)]


def _view_shares(sources: Sequence[Source]) -> Views:
    usual = np.mean(np.log([source.excerpt.frames for source in sources]))
    factor = float(np.exp(np.interp(usual, np.log(PARTS_FRAMES), np.log(PARTS_FACTORS))))
    return [(mean, deviation, factor * parts) for mean, deviation, parts in EVENT_VIEWS]


def _unmarked_negatives(
    encoder: ProceduralEncoder, mixer: Mixer, unmarked: Sequence[Excerpt], frames: FrameHead, group: ClassGroup
) -> list[Tensor]:
    """The views of the unmarked sounds that the frame head fires on, but that are unlike every class."""
    features, shortest = (
        stretch_features(encoder, unmarked_stretches(mixer, unmarked, FRAMES)),
        Proposer(group.profiles).shortest,
    )
    spans = [pieces(activity, shortest) for activity in frames(features.frame_inputs()).sigmoid().numpy()]
    if not (views := stretch_views(features, features.foreground, spans, EVENT_VIEWS)):
        return []
    unlike = confidence.score_odds(group.segments.scores(views).numpy(), group.profiles).max(1) < UNMARKED_ODDS
    return [view[unlike][:FOREIGN_ROWS] for view in views]


def _frame_targets(scenes: Sequence[Scene], classes: int) -> tuple[Tensor, Tensor]:
    """The targets [scenes, frames, outputs] of the frame head, and their weights."""
    targets = np.zeros((len(scenes), FRAMES, FIRST_CLASS + classes), np.float32)
    weights = np.ones_like(targets)
    weights[..., :FIRST_CLASS] = classes**0.5
    for target, weight, scene in zip(targets, weights, scenes, strict=True):
        for first, last, label, _ in scene.sounds:
            if label == FOREIGN:
                weight[first:last, :FIRST_CLASS] *= FOREIGN_WEIGHT
            else:
                tolerance = (last - first > 5) + (last - first) // 40
                target[first:last, [ANY, FIRST_CLASS + label]] = 1
                target[max(0, first - tolerance) : first + tolerance + 1, ONSET] = 1
    weights[..., ONSET] *= 1 + 2 * targets[..., ONSET]
    return torch.from_numpy(targets), torch.from_numpy(weights)


def _event_rows(
    mixer: Mixer, scenes: Sequence[Scene], features: Features, targets: Power, sources: Sequence[Source]
) -> tuple[Rows, list[tuple[int, Span]]]:
    """Events and foreign sounds with slightly wrong edges, and spans of background. Also returns where each lies."""
    rng, labels = mixer.rng, np.array([sound.label for scene in scenes for sound in scene.sounds])
    event_share = max(EVENT_ROWS, USES * len(sources)) / max(1, (labels != FOREIGN).sum())
    foreign_share = FOREIGN_ROWS / max(1, (labels == FOREIGN).sum())
    spans: list[list[Span]] = [[] for _ in scenes]
    rows = []
    for own, scene, target in zip(spans, scenes, targets, strict=True):
        sounds = [it for it in scene.sounds if mixer.chance(foreign_share if it.label == FOREIGN else event_share)]
        for _ in range(-(-BACKGROUND_ROWS // len(scenes))):
            frames = int(np.clip(mixer.pick(sources).excerpt.frames * np.exp(rng.normal(0, 0.4)), 2, FRAMES - 1))
            start = int(rng.integers(FRAMES - frames))
            sounds.append(Placed(start, start + frames, FOREIGN, NO_FOLD))
        for start, end, label, fold in sounds:
            first = min(max(0, round(start + rng.normal(0, 0.05) * (end - start))), end - 1)
            last = min(max(first + 1, round(end + rng.normal(-0.03, 0.1) * (end - start))), FRAMES)
            shares = target[first:last].mean(0)
            if label != FOREIGN:
                shares[FIRST_CLASS + label] = 1
            if label != FOREIGN or shares[ANY] < 0.2:
                own.append((first, last))
                rows.append((shares[FIRST_CLASS:] * (label != FOREIGN), label, fold))
    columns = (torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True))
    places = [(row, span) for row, own in enumerate(spans) for span in own]
    return Rows(stretch_views(features, features.foreground, spans, EVENT_VIEWS), *columns), places
