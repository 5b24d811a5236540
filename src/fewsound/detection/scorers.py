"""The two sources of evidence for a detector: a fitted detector head or, without one, the clip classifier."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fewsound.detection import confidence
from fewsound.detection.chunks import HOP, MARGIN, Chunk, RawChunk, span_means
from fewsound.detection.confidence import Values
from fewsound.detection.examples import (
    ABOVE_FLOOR_DB,
    LONGEST_EVENT,
    LONGEST_PAUSE,
    Span,
    prominence_db,
    running_max,
    smoothed,
)
from fewsound.detection.features import EVENT_VIEWS, STATE_VIEWS, Features, features_of, pooled
from fewsound.detection.head import DetectorHead, Profiles
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import SILENCE, stage_features
from fewsound.heads.classifier import ClassifierHead
from fewsound.heads.frames import ANY, FIRST_CLASS, ONSET

BROAD_RISE = 2.5  # the mean ratio of the bands to their background, at which a chunk is not steady


class Scorer(Protocol):
    """`events` and `states` describe the short classes and the lasting ones, and are None if there are none."""

    events: Profiles | None
    states: Profiles | None

    def analyse(self, raw: Sequence[RawChunk]) -> list[Chunk]: ...

    def event_odds(self, chunk: Chunk, spans: Sequence[Span]) -> Values:
        """The log-odds [spans, classes] of each short class against no event, from the sound alone."""

    def state_odds(self, window: Chunk) -> Values:
        """The log-odds [classes] of each lasting class against none."""


def _count(profiles: Profiles | None) -> int:
    return len(profiles.numbers) if profiles else 0


def _stacked(raw: Sequence[RawChunk]) -> tuple[Tensor, Tensor]:
    return torch.stack([chunk.power for chunk in raw]), torch.stack([chunk.background for chunk in raw])


def _inner(values: Tensor) -> Tensor:
    """The steps of a chunk without its margins."""
    margin = MARGIN * len(values) // (HOP + 2 * MARGIN)
    return values[margin:-margin]


def _chunk(raw: RawChunk, features: Features, row: int, stages: list[Tensor], activity: Values) -> Chunk:
    """One row of a batch, without its margins."""
    power = _inner(raw.power)
    return Chunk(
        raw.samples,
        power,
        [_inner(stage) for stage in stages],
        power.sum(1).numpy(),
        _inner(features.foreground[row]).numpy(),
        _inner(features.contrast[row]).mean(1).numpy(),
        np.full(HOP, float(raw.background.max() < 2 * SILENCE)),
        activity[MARGIN:-MARGIN],
    )


def _stands_out(raw: RawChunk) -> bool:
    """Whether anything in a chunk rises above its background: in a few bands, or in all together."""
    ratios = smoothed((raw.power / raw.background).numpy())
    return bool(ratios.mean(1).max() > BROAD_RISE or prominence_db(ratios).max() > ABOVE_FLOOR_DB)


class HeadScorer:
    """Uses the heads that `fit_detector` trained on scenes."""

    def __init__(self, encoder: ProceduralEncoder, head: DetectorHead) -> None:
        self.encoder, self.head = encoder, head
        self.events, self.states = (group.profiles if group else None for group in (head.events, head.states))
        frames, shape = HOP + 2 * MARGIN, encoder.network.shape
        sizes = list(zip(shape.strides, shape.widths, strict=True))[1:]
        self._no_stages = [torch.zeros(frames // stride, width) for stride, width in sizes]
        self._no_activity = np.zeros((frames, FIRST_CLASS + _count(self.events)), np.float32)

    def analyse(self, raw: Sequence[RawChunk]) -> list[Chunk]:
        """The encoder takes most of the time, so it skips steady background, unless that could be a state."""
        power, background = _stacked(raw)
        features, chunks = features_of(None, power, background), []
        encoded = [row for row, chunk in enumerate(raw) if self.states or _stands_out(chunk)]
        stages = stage_features(self.encoder, power[encoded], background[encoded]) if encoded else []
        for row, chunk in enumerate(raw):
            own, activity = self._no_stages, self._no_activity
            if row in encoded:
                own = [stage[encoded.index(row)] for stage in stages]
            if row in encoded and self.head.frames:
                # Row by row, because the rounding of a matrix product depends on the number of rows.
                single = Features([stage[None] for stage in own], *(part[row : row + 1] for part in features[1:]))
                activity = self.head.frames(single.frame_inputs())[0].sigmoid().numpy()
            chunks.append(_chunk(chunk, features, row, own, activity))
        return chunks

    def event_odds(self, chunk: Chunk, spans: Sequence[Span]) -> Values:
        assert self.head.events
        views = pooled(chunk.stages, torch.from_numpy(chunk.foreground), spans, EVENT_VIEWS)
        odds = confidence.score_odds(self.head.events.segments.scores(views).numpy(), self.head.events.profiles)
        return odds + confidence.activity_odds(span_means(chunk.activity[:, FIRST_CLASS:], spans))

    def state_odds(self, window: Chunk) -> Values:
        assert self.head.states
        views = pooled(window.stages, window.power.sum(1), [(0, len(window.power))], STATE_VIEWS)
        return confidence.state_odds(self.head.states.segments.scores(views).numpy(), self.head.states.profiles)[0]


class ClassifierScorer:
    """Cuts sound out by its energy, and gives it to the clip classifier. It needs no training clips."""

    RANGE_DB, NEAR_FRAMES = 25, 30  # a frame is active if it is within this of the loudest frame that is this near
    RISE_DB = 8  # within three frames, at an onset
    SLOPE = 12.0  # log-odds for a unit of the in-distribution score
    EVENT_SCORE, EVENT_LEEWAY = 0.5, 0.25  # a background makes a sound less like its class than clean clips are
    MOST_SPANS, ALIKE_IOU = 12, 0.6  # that are embedded after a chunk, and the overlap at which one stands for another
    FOREGROUND_SHARE = 0.7  # of a span's energy that the background must leave unexplained
    STATE_SECONDS = 1.0  # a class that is loud for this long may be a lasting one

    def __init__(self, encoder: ProceduralEncoder, classifier: ClassifierHead) -> None:
        self.encoder, self.classifier = encoder, classifier
        usual = classifier.usual
        frames = (usual.span_seconds / encoder.frame_seconds).clamp_min(3)
        steady = usual.loud_seconds > 0.9 * usual.span_seconds
        lasting = (frames > LONGEST_EVENT) | (steady & (usual.loud_seconds >= self.STATE_SECONDS))
        pause = torch.where(steady, 0.2 * frames, frames).clamp_max(LONGEST_PAUSE)
        fluctuation = 2.0 * confidence.STEADY_DB * ~(steady & lasting)
        one = torch.ones_like(frames)
        profiles = Profiles(
            torch.arange(len(frames)), frames.log(), 0.5 * one, pause, usual.level_db - 3, fluctuation, one, -one
        )
        self.events, self.states = (
            Profiles(*(field[chosen] for field in profiles)) if chosen.any() else None for chosen in (~lasting, lasting)
        )

    def analyse(self, raw: Sequence[RawChunk]) -> list[Chunk]:
        features, chunks = features_of(None, *_stacked(raw)), []
        for row, chunk in enumerate(raw):
            level = 10 * np.log10(features.foreground[row].numpy() + SILENCE)
            prominent = prominence_db(smoothed((chunk.power / chunk.background).numpy())) > ABOVE_FLOOR_DB
            activity = np.zeros((len(level), FIRST_CLASS + _count(self.events)))
            activity[:, ANY] = prominent & (level > running_max(level, self.NEAR_FRAMES) - self.RANGE_DB)
            activity[:-3, ONSET] = (level[3:] - level[:-3]).clip(0, 3 * self.RISE_DB) / (3 * self.RISE_DB)
            chunks.append(_chunk(chunk, features, row, [], activity))
        return chunks

    def _odds(self, chunk: Chunk, span: Span, profiles: Profiles | None, boundary: float) -> Values:
        assert profiles
        shift = self.encoder.mel.options.shift
        embedding = self.encoder.embed(chunk.samples[span[0] * shift : span[1] * shift], self.encoder.rate)[None]
        known = self.SLOPE * (float(self.classifier.in_distribution_score(embedding)) - boundary)
        return (max(known, -30) + self.classifier(embedding)[0].log_softmax(0).numpy())[profiles.numbers.numpy()]

    def event_odds(self, chunk: Chunk, spans: Sequence[Span]) -> Values:
        boundary = min(float(self.classifier.threshold), self.EVENT_SCORE) - self.EVENT_LEEWAY
        odds = np.full((len(spans), _count(self.events)), -np.inf)
        for row in self._promising(chunk, spans):
            odds[row] = self._odds(chunk, spans[row], self.events, boundary)
        return odds

    def _promising(self, chunk: Chunk, spans: Sequence[Span]) -> list[int]:
        """Each span costs a pass of the encoder, so take the loudest of a usual length, and no two that are alike."""
        assert self.events
        edges, foreground = np.array(spans), span_means(chunk.foreground, spans)
        mismatch = np.abs(np.log(np.diff(edges)) - self.events.log_frames.numpy()).min(1)
        loud, rows = foreground > self.FOREGROUND_SHARE * span_means(chunk.energy, spans), list[int]()
        for row in np.argsort(mismatch - np.log(foreground + SILENCE), kind="stable").tolist():
            shared = np.minimum(edges[rows, 1], edges[row, 1]) - np.maximum(edges[rows, 0], edges[row, 0])
            union = np.maximum(edges[rows, 1], edges[row, 1]) - np.minimum(edges[rows, 0], edges[row, 0])
            if loud[row] and len(rows) < self.MOST_SPANS and not (shared > self.ALIKE_IOU * union).any():
                rows.append(row)
        return rows

    def state_odds(self, window: Chunk) -> Values:
        boundary = min(float(self.classifier.threshold), self.EVENT_SCORE)
        return self._odds(window, (0, len(window.power)), self.states, boundary)
