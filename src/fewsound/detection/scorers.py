"""The two sources of evidence for a detector: a fitted detector head or, without one, the clip classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fewsound.detection import confidence
from fewsound.detection.chunks import HOP, MARGIN, Chunk, RawChunk, span_means
from fewsound.detection.confidence import Values
from fewsound.detection.envelopes import PROMINENT_BANDS, Span, prominence_db, running_max, smoothed
from fewsound.detection.examples import ABOVE_FLOOR_DB, LONGEST_EVENT, LONGEST_PAUSE
from fewsound.detection.features import EVENT_VIEWS, STATE_VIEWS, Features, Views, features_of, pooled
from fewsound.detection.head import DetectorHead, Profiles
from fewsound.detection.scanning_encoder import scanning_encoder
from fewsound.detection.segments import SegmentHead
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import BLOCK, SILENCE, stage_features
from fewsound.heads.classifier import ClassifierHead
from fewsound.heads.frames import ANY, FIRST_CLASS, ONSET

BROAD_RISE = 2.5  # the mean ratio of the bands to their background, at which a chunk is not steady
LEAST_PRIOR = -5.5  # log-odds of a span's likeliest class, below which it is not scored
UNHEARD, LEAST_UNHEARD_PRIOR = 0.02, -2.0  # the same for a span in which the frame head gives no class this probability


class Scorer(Protocol):
    """`events` and `states` describe the short classes and the lasting ones, and are None if there are none."""

    events: Profiles | None
    states: Profiles | None

    def analyse(self, raw: Sequence[RawChunk]) -> list[Chunk]: ...

    def event_odds(self, chunk: Chunk, spans: Sequence[Span], prior: Values) -> Values:
        """The log-odds [spans, classes] of each short class against no event: the `prior` plus those of the sound.

        Scoring takes time, so a span whose prior leaves it next to no chance gets minus infinity instead.
        """

    def state_odds(self, window: Chunk) -> Values:
        """The log-odds [classes] of each lasting class against none."""


def _count(profiles: Profiles | None) -> int:
    return len(profiles.numbers) if profiles else 0


def _stacked(raw: Sequence[RawChunk]) -> tuple[Tensor, Tensor]:
    return torch.stack([chunk.power for chunk in raw]), torch.stack([chunk.background for chunk in raw])


def _inner(values: Values) -> Values:
    """The steps [chunks, steps, ...] without the margins."""
    margin = MARGIN * values.shape[1] // (HOP + 2 * MARGIN)
    return values[:, margin:-margin]


def _chunks(
    raw: Sequence[RawChunk], power: Tensor, features: Features, stages: Sequence[list[Values]], activity: Values
) -> list[Chunk]:
    """The rows of a batch, without their margins. The `stages` have none already."""
    bands, foreground, contrast = (_inner(part.numpy()) for part in (power, features.foreground, features.contrast))
    silent = [np.full(HOP, float(chunk.background.numpy().max() < 2 * SILENCE)) for chunk in raw]
    samples, arrays = [chunk.samples for chunk in raw], (bands.sum(2), foreground, contrast.mean(2))
    return list(map(Chunk, samples, bands, stages, *arrays, silent, _inner(activity)))


def _stand_out(power: Tensor, background: Tensor) -> list[int]:
    """The chunks in which anything rises above the background: in a few bands, or in all together."""
    ratios = nn.functional.pad(power / background[:, None], (1, 1), "replicate")
    ratios = ratios[..., :-2] + ratios[..., 1:-1] + ratios[..., 2:]
    pairs = ratios[:, :-1] + ratios[:, 1:]
    means = (pairs[:, :-3] + pairs[:, 2:-1]).add_(ratios[:, 4:]).div_(15).numpy()  # of five frames and three bands
    prominent = (means > 10 ** (ABOVE_FLOOR_DB / 10)).sum(2, dtype=np.int16)
    return np.flatnonzero((means.mean(2).max(1) > BROAD_RISE) | (prominent.max(1) >= PROMINENT_BANDS)).tolist()


def _scores(head: SegmentHead, chunk: Chunk, energy: Values, spans: Sequence[Span], views: Views) -> Values:
    """[spans, classes], from only those blocks of the chunk that the spans lie in, and the next."""
    first, frames = min(start for start, _ in spans) // BLOCK * BLOCK, len(energy)
    last = min(frames, (-(-max(end for _, end in spans) // BLOCK) + 1) * BLOCK)
    stages = [torch.from_numpy(it[first * len(it) // frames : last * len(it) // frames]) for it in chunk.stages]
    shifted = [(start - first, end - first) for start, end in spans]
    return head.scores(pooled(stages, torch.from_numpy(energy[first:last]), shifted, views)).numpy()


class HeadScorer:
    """Uses the heads that `fit_detector` trained on scenes."""

    def __init__(self, encoder: ProceduralEncoder, head: DetectorHead) -> None:
        self.encoder, self.head = scanning_encoder(encoder), head
        self.events, self.states = (group.profiles if group else None for group in (head.events, head.states))
        sizes = list(zip(encoder.network.shape.strides, encoder.network.shape.widths, strict=True))[1:]
        self._no_stages = [np.zeros((HOP // stride, width), np.float32) for stride, width in sizes]

    def analyse(self, raw: Sequence[RawChunk]) -> list[Chunk]:
        """The encoder takes most of the time, so it skips steady background, unless that could be a state."""
        power, background = _stacked(raw)
        features, stages = features_of(None, power, background), [self._no_stages] * len(raw)
        activity = np.zeros((*power.shape[:2], FIRST_CLASS + _count(self.events)), np.float32)
        if rows := list(range(len(raw))) if self.states else _stand_out(power, background):
            encoded = [stage.float() for stage in stage_features(self.encoder, power[rows], background[rows])]
            for row, *own in zip(rows, *(_inner(stage.numpy()) for stage in encoded), strict=True):
                stages[row] = own
            if self.head.frames:
                inputs = Features(encoded, features.contrast[rows], features.foreground[rows]).frame_inputs()
                activity[rows] = 0.5 + 0.5 * np.tanh(0.5 * self.head.frames(inputs).numpy())  # the sigmoid
        return _chunks(raw, power, features, stages, activity)

    def event_odds(self, chunk: Chunk, spans: Sequence[Span], prior: Values) -> Values:
        assert self.head.events
        heard = span_means(chunk.activity[:, FIRST_CLASS:], spans)
        prior, odds = prior + confidence.activity_odds(heard), np.full(prior.shape, -np.inf)
        rows = np.flatnonzero(prior.max(1) > np.where(heard.max(1) < UNHEARD, LEAST_UNHEARD_PRIOR, LEAST_PRIOR))
        if scored := [spans[row] for row in rows.tolist()]:
            scores = _scores(self.head.events.segments, chunk, chunk.foreground, scored, EVENT_VIEWS)
            odds[rows] = prior[rows] + confidence.score_odds(scores, self.head.events.profiles)
        return odds

    def state_odds(self, window: Chunk) -> Values:
        assert self.head.states
        scores = _scores(self.head.states.segments, window, window.energy, [(0, len(window.energy))], STATE_VIEWS)
        return confidence.state_odds(scores, self.head.states.profiles)[0]


class ClassifierScorer:
    """Cuts sound out by its energy, and gives it to the clip classifier. It needs no training clips."""

    RANGE_DB, NEAR_FRAMES = 25, 30  # a frame is active if it is within this of the loudest frame that is this near
    RISE_DB = 8  # within three frames, at an onset
    SLOPE = 12.0  # log-odds for a unit of the in-distribution score
    EVENT_SCORE, EVENT_LEEWAY = 0.5, 0.25  # a background makes a sound less like its class than clean clips are
    MOST_SPANS, ALIKE_IOU = 12, 0.6  # that are embedded after a chunk, and the overlap at which one stands for another
    FOREGROUND_SHARE = 0.7  # of a span's energy that the background must leave unexplained
    STATE_SECONDS = 1.0  # a class that is loud for this long may be a lasting one

    def __init__(self, encoder: JoinedEncoder, classifier: ClassifierHead) -> None:
        self.encoder, self.classifier = JoinedEncoder(scanning_encoder(encoder.primary), *encoder.parts[1:]), classifier
        # Chunks hold the sound as the primary view gives it. Parts that need more of it get average values.
        self.deaf = [number for number in range(len(encoder.parts)) if encoder.band(number) != encoder.band(0)]
        self.heard = torch.cat([torch.full((part.size,), n not in self.deaf) for n, part in enumerate(encoder.parts)])
        usual = classifier.usual
        frames = (usual.span_seconds / encoder.primary.frame_seconds).clamp_min(3)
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
        power, background = _stacked(raw)
        features = features_of(None, power, background)
        activities = np.zeros((*power.shape[:2], FIRST_CLASS + _count(self.events)))
        for chunk, foreground, activity in zip(raw, features.foreground.numpy(), activities, strict=True):
            level = 10 * np.log10(foreground + SILENCE)
            prominent = prominence_db(smoothed((chunk.power / chunk.background).numpy())) > ABOVE_FLOOR_DB
            activity[:, ANY] = prominent & (level > running_max(level, self.NEAR_FRAMES) - self.RANGE_DB)
            activity[:-3, ONSET] = (level[3:] - level[:-3]).clip(0, 3 * self.RISE_DB) / (3 * self.RISE_DB)
        return _chunks(raw, power, features, [[]] * len(raw), activities)

    def _odds(self, chunk: Chunk, span: Span, profiles: Profiles | None, boundary: float) -> Values:
        assert profiles
        shift = self.encoder.primary.mel.options.shift
        embedding = self.encoder.embed(chunk.samples[span[0] * shift : span[1] * shift], self.encoder.rate, self.deaf)
        embedding = replace(embedding, values=embedding.values.where(self.heard, self.classifier.centre))[None]
        known = self.SLOPE * (float(self.classifier.in_distribution_score(embedding)) - boundary)
        return (max(known, -30) + self.classifier(embedding)[0].log_softmax(0).numpy())[profiles.numbers.numpy()]

    def event_odds(self, chunk: Chunk, spans: Sequence[Span], prior: Values) -> Values:
        boundary = min(float(self.classifier.threshold), self.EVENT_SCORE) - self.EVENT_LEEWAY
        odds = np.full(prior.shape, -np.inf)
        for row in self._promising(chunk, spans, prior.max(1) > LEAST_PRIOR):
            odds[row] = prior[row] + self._odds(chunk, spans[row], self.events, boundary)
        return odds

    def _promising(self, chunk: Chunk, spans: Sequence[Span], possible: NDArray[np.bool_]) -> list[int]:
        """Each span costs a pass of the encoder, so take the loudest of a usual length, and no two that are alike."""
        assert self.events
        edges, foreground = np.array(spans), span_means(chunk.foreground, spans)
        mismatch = np.abs(np.log(np.diff(edges)) - self.events.log_frames.numpy()).min(1)
        loud, rows = foreground > self.FOREGROUND_SHARE * span_means(chunk.energy, spans), list[int]()
        order = np.argsort(mismatch - np.log(foreground + SILENCE), kind="stable")
        for row in order[(loud & possible)[order]].tolist():
            shared = np.minimum(edges[rows, 1], edges[row, 1]) - np.maximum(edges[rows, 0], edges[row, 0])
            union = np.maximum(edges[rows, 1], edges[row, 1]) - np.minimum(edges[rows, 0], edges[row, 0])
            if len(rows) < self.MOST_SPANS and not (shared > self.ALIKE_IOU * union).any():
                rows.append(row)
        return rows

    def state_odds(self, window: Chunk) -> Values:
        boundary = min(float(self.classifier.threshold), self.EVENT_SCORE)
        return self._odds(window, (0, len(window.power)), self.states, boundary)
