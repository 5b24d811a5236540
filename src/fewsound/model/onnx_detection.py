"""The detector's work on one window of a stream, in fixed shapes that a graph can hold.

The features, heads and odds are those of `detection`. The search for candidate spans is a simpler one, since the
detector's is a loop over lists, and the share of sound in their flanks is restated in torch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewsound.detection import confidence
from fewsound.detection.chunks import BACKGROUND_BLOCKS, HOP
from fewsound.detection.confidence import Values
from fewsound.detection.events import is_background
from fewsound.detection.features import EVENT_VIEWS, STATE_VIEWS, Features, features_of, pooled
from fewsound.detection.head import ClassGroup, DetectorHead
from fewsound.detection.proposals import LONGEST, NEW_ONSET, STAY, Proposer
from fewsound.detection.short_events import EDGE, FLANK, FLANK_CONTRAST, FLANK_POWER, MISMATCH
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.frames import BLOCK, SILENCE, background_power, block_means, frame_overhang
from fewsound.heads.frames import ANY, FIRST_CLASS, ONSET
from fewsound.model.onnx_front import filters

FRAMES = BACKGROUND_BLOCKS * BLOCK  # in a window
LAG = FLANK + BLOCK  # frames at the end of a window in which a span is not final yet
CANDIDATES = 64
SCORES, LEVELS_DB = (-1, 3), (0, 200)  # the ranges that are tabulated


class Curve(nn.Module):
    """A NumPy function from [points] to [points] or [points, classes], tabulated and linearly interpolated."""

    table: Tensor

    def __init__(self, function: Callable[[Values], Values], low: float, high: float, points: int = 201) -> None:
        super().__init__()
        self.low, self.step = low, (high - low) / (points - 1)
        self.register_buffer("table", torch.tensor(function(np.linspace(low, high, points))).float().view(points, -1))

    def forward(self, values: Tensor) -> Tensor:
        """[rows, classes] or [rows, 1] to [rows, classes]."""
        places = ((values - self.low) / self.step).clamp(0.0, len(self.table) - 1.0).expand(-1, self.table.shape[1])
        below = places.floor().clamp_max(len(self.table) - 2)
        return self.table.gather(0, below.long()).lerp(self.table.gather(0, below.long() + 1), places - below)


class GroupGraph(nn.Module):
    """What short events and lasting states have in common. `score_odds` is the group's function of that name."""

    columns: Tensor  # places the group's classes among the model's, and drops the background class

    def __init__(self, group: ClassGroup, classes: Sequence[Any], score_odds: Callable[..., Values]) -> None:
        super().__init__()
        self.segments, profiles = group.segments, group.profiles
        self.by_score = Curve(lambda x: score_odds(np.tile(x[:, None], len(profiles.numbers)), profiles), *SCORES)
        self.by_level = Curve(lambda x: confidence.level_odds(x, profiles), *LEVELS_DB)
        reported = torch.tensor([not is_background(label) for label in classes])
        self.register_buffer("columns", torch.eye(len(classes))[profiles.numbers] * reported)

    def level_odds(self, power: Tensor) -> Tensor:
        return self.by_level(10 * (power + SILENCE).log10())


def _confidences(odds: Tensor) -> Tensor:
    """A softmax over the classes and no event."""
    return nn.functional.pad(odds, (0, 1)).softmax(1)[:, :-1]


class StateGraph(GroupGraph):
    def __init__(self, group: ClassGroup, classes: Sequence[Any]) -> None:
        super().__init__(group, classes, confidence.state_odds)

    def forward(self, features: Features, power: Tensor) -> Tensor:
        """The confidences [1, classes] in two hops near the end of the window, from its `power` [frames]."""
        first, last = FRAMES - BLOCK - 2 * HOP, FRAMES - BLOCK
        stages = [
            stage[0, first * stage.shape[1] // FRAMES : last * stage.shape[1] // FRAMES] for stage in features.stages
        ]
        scores = self.segments.scores(pooled(stages, power[first:last], [(0, last - first)], STATE_VIEWS))
        odds = self.by_score(scores) + self.level_odds(power[None, first:last].mean(1, keepdim=True))
        return _confidences(odds) @ self.columns


class EventGraph(GroupGraph):
    usual_frames: Tensor

    def __init__(self, group: ClassGroup, classes: Sequence[Any]) -> None:
        super().__init__(group, classes, confidence.score_odds)
        profiles = group.profiles
        self.shortest, self.pause = round(Proposer(profiles).shortest), float(profiles.pause.max())
        self.register_buffer("usual_frames", profiles.log_frames.exp())
        self.by_length = Curve(lambda x: confidence.length_odds(x, profiles), 1, LONGEST, LONGEST)
        self.by_activity = Curve(lambda x: confidence.activity_odds(np.tile(x[:, None], len(profiles.numbers))), 0, 1)
        self.by_flanks = Curve(lambda x: confidence.embedded_odds(x, profiles), 0, 1)

    def forward(self, features: Features, activity: Tensor, silent: Tensor) -> tuple[Tensor, Tensor]:
        """Spans [CANDIDATES, 2] in frames, best first, and their confidences, which are 0 in unused rows."""
        spans, used = self._candidates(activity)
        frames, firsts, lasts = torch.arange(FRAMES), spans[:, :1], spans[:, 1:]
        lengths, foreground, contrast = (lasts - firsts).float(), features.foreground[0], features.contrast[0].mean(1)
        means = ((frames >= firsts) & (frames < lasts)).float() / lengths
        level, distances = means @ foreground[:, None], torch.maximum(firsts - 1 - frames, frames - lasts)
        loud = (foreground > FLANK_POWER * level + SILENCE) & (contrast > FLANK_CONTRAST * means @ contrast[:, None])
        flanks = (loud & (distances >= EDGE) & (distances < FLANK)).sum(1, keepdim=True) / (2 * (FLANK - EDGE))
        views = pooled([stage[0] for stage in features.stages], foreground, spans, EVENT_VIEWS)  # type: ignore[arg-type]
        odds = self.by_score(self.segments.scores(views)) + self.by_activity(means @ activity[:, FIRST_CLASS:])
        odds = odds + self.by_length(lengths) + self.by_flanks(flanks) + silent * self.level_odds(level)
        sure = _confidences(odds) * used[:, None]
        order = (sure * (-MISMATCH * (lengths / self.usual_frames).log().abs()).exp()).amax(1).topk(CANDIDATES).indices
        return spans[order], sure[order] @ self.columns

    def _candidates(self, activity: Tensor) -> tuple[Tensor, Tensor]:
        """Runs of activity that are cut at onsets, and series of such pieces, which end in or after the due hop."""

        def running_max(values: Tensor) -> Tensor:
            return nn.functional.max_pool1d(values[None, None], 2 * self.shortest + 1, 1, self.shortest)[0, 0]

        active, onset = (activity[:, ANY] > STAY).float(), activity[:, ONSET]
        cuts = (onset >= running_max(onset).clamp_min(NEW_ONSET)) & (running_max(1 - active) == 0)
        changes, cuts = nn.functional.pad(active, (1, 1)).diff(), nn.functional.pad(cuts.float(), (0, 1))
        places = torch.arange(FRAMES + 1.0)
        # The latest pieces come first. Row i and column j stand for the series from piece i to piece j.
        starts, ends = (places.where(side * changes + cuts > 0, -1).topk(CANDIDATES).values for side in (1, -1))
        breaks = nn.functional.pad((starts[:-1] - ends[1:] > self.pause).float(), (1, 0)).cumsum(0)
        lengths = ends - starts[:, None]
        valid = (starts[:, None] >= 0) & (breaks[:, None] == breaks) & (lengths > 0) & (lengths <= LONGEST)
        valid = valid & (ends > FRAMES - LAG - HOP - BLOCK)
        fit = self.by_length(lengths.view(-1, 1)).amax(1) + 10 * torch.eye(CANDIDATES).flatten()  # single pieces first
        best, chosen = fit.where(valid.flatten(), -1e9).topk(CANDIDATES)
        spans, used = torch.stack([starts[chosen // CANDIDATES], ends[chosen % CANDIDATES]], 1), best > -1e9
        return spans.where(used[:, None], torch.arange(2.0)).long(), used


class DetectionGraph(nn.Module):
    """From one window [1, samples] at `rate` to `spans` in samples, their `span_confidence`, and `state_confidence`."""

    OUTPUTS = ("spans", "span_confidence", "state_confidence")

    def __init__(self, joined: JoinedEncoder, rate: int, head: DetectorHead, classes: Sequence[Any]) -> None:
        super().__init__()
        encoder, self.filters = joined.primary, filters(rate, joined.viewed[0].rate, joined.view)
        self.scale = rate / (encoder.rate * joined.view.slowdown)  # samples of the window in one that is heard
        self.encoder, self.frames, self.classes = encoder, head.frames, len(classes)
        self.events = EventGraph(head.events, classes) if head.events else None
        self.states = StateGraph(head.states, classes) if head.states else None
        self.shift, self.overhang = encoder.mel.options.shift, frame_overhang(encoder)
        heard = FRAMES * self.shift + 2 * self.overhang, HOP * self.shift, LAG * self.shift + self.overhang
        self.window, self.hop, self.lag = (math.ceil(samples * self.scale) for samples in heard)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        power = self.encoder.mel(self.filters(waveform))
        background = background_power(block_means(power))
        features = features_of(self.encoder, power, background)
        spans, confidences = torch.zeros(1, 2, dtype=torch.long), torch.zeros(1, self.classes)
        if self.events and self.frames:
            activity = self.frames(features.frame_inputs())[0].sigmoid()
            spans, confidences = self.events(features, activity, background.amax((0, 1)) < 2 * SILENCE)
        states = self.states(features, power[0].sum(1)) if self.states else torch.zeros(1, self.classes)
        edges = (spans * self.shift + self.overhang).float()  # onnxscript 0.6 cannot multiply integers by a float
        return (edges * self.scale).round().long(), confidences, states
