"""Fitting the segment head of the lasting classes, on windows that are mixed from their examples."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from fewsound.detection import confidence
from fewsound.detection.envelopes import Power
from fewsound.detection.examples import WINDOW, Excerpt
from fewsound.detection.features import STATE_VIEWS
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
from fewsound.detection.scenes import LEVEL, Mixer, Source
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import BLOCK

FEWEST_WINDOWS, MOST_WINDOWS = 48, 500  # of the classes
FOREIGN_WINDOWS = 64  # of backgrounds and of other sounds
MEAN_SHARE = 0.0  # see `fit_segment_head`


def fit_states(
    encoder: ProceduralEncoder,
    mixer: Mixer,
    by_class: ByClass,
    others: Sequence[Source],
    unmarked: Sequence[Excerpt],
) -> ClassGroup:
    """`others` are the examples of the short classes, which are no state."""
    sources, supply = [source for own in by_class.values() for source in own], in_turn(by_class, mixer)
    frames = WINDOW + 2 * BLOCK

    def views_of(stretches: Sequence[Power]) -> list[Tensor]:
        energy, spans = torch.from_numpy(np.stack(stretches).sum(2)), [[(BLOCK, BLOCK + WINDOW)]] * len(stretches)
        return stretch_views(stretch_features(encoder, stretches), energy, spans, STATE_VIEWS)

    count = max(int(np.clip(2 * len(sources), FEWEST_WINDOWS, MOST_WINDOWS)), 2 * len(by_class))
    drawn = [next(supply) for _ in range(count)]
    labels, folds = torch.tensor([(source.label, source.fold) for source in drawn]).T
    views = views_of([mixer.state(source.excerpt, frames) for source in drawn])
    foreign = [LEVEL * mixer.background(frames) for _ in range(FOREIGN_WINDOWS * 2 // 3)]
    for _ in range(FOREIGN_WINDOWS // 3):
        if others:
            foreign.append(mixer.scene(cycle([mixer.pick(others)]), others, 0.3).power[:frames])
        else:
            foreign.append(LEVEL * mixer.looped(mixer.generated_sound(mixer.generated.voices), frames))
    rows = Rows(views, torch.eye(len(by_class))[labels], labels, folds).with_foreign(views_of(foreign))
    fit = partial(fit_group, by_class, shares=STATE_VIEWS, mean_share=MEAN_SHARE, boundary=confidence.state_boundary)
    group, scores = fit(rows)
    if unmarked:
        views = views_of(unmarked_stretches(mixer, unmarked, frames))
        unlike = confidence.state_odds(group.segments.scores(views).numpy(), group.profiles).max(1) < UNMARKED_ODDS
        rows = rows.with_foreign([view[unlike] for view in views])
        group, scores = fit(rows)
    return with_recall(group, rows, confidence.state_odds(scores, group.profiles), np.ones(len(scores), bool))
