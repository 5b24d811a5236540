"""Fitting a detector head on scenes that are mixed from the examples, and trying it on held-out ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsound.detection import confidence
from fewsound.detection.events import DEFAULT_THRESHOLD, is_background
from fewsound.detection.examples import LONGEST_PAUSE, WINDOW, Excerpt, Power, Span, excerpts_of, usable_examples
from fewsound.detection.features import EVENT_VIEWS, STATE_VIEWS, Features, Views, features_of, pooled
from fewsound.detection.head import ClassGroup, DetectorHead, Profiles
from fewsound.detection.scenes import FOREIGN, FRAMES, LEVEL, Mixer, Scene, Source, gain
from fewsound.detection.segments import fit_segment_head
from fewsound.detection.short_events import pieces
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import BLOCK, SILENCE, background_power, block_means
from fewsound.heads.frames import ANY, BATCH, FIRST_CLASS, ONSET, FrameHead, fit_frame_head

FOLDS = 4
USES = 3  # of each example in the scenes, as far as their number allows
FEWEST_SCENES, MOST_SCENES = 64, 256
FOREIGN_SHARES = (0.1, 0.3, 0.7)  # of the sounds in a scene
FOREIGN_WEIGHT = 0.3  # the frame head may fire on a foreign sound, which the segment head then rejects
STEPS = 80  # of the frame head's fit, at the least
EVENT_ROWS, FOREIGN_ROWS, BACKGROUND_ROWS = 450, 300, 250  # spans for the segment head; more if there are many examples
FEWEST_WINDOWS, MOST_WINDOWS, FOREIGN_WINDOWS = 48, 500, 64
MOST_UNMARKED = 16  # scenes' worth of unmarked sound
UNMARKED_ODDS = -1.5  # unmarked sound that is likelier than this to be of a class may be an event that nobody marked
TRIAL_DB, LEAST_RECALL = 10, 0.4  # the trial counts scenes above this ratio, and a class fails below this recall


class Rows(NamedTuple):
    """Spans to fit a segment head on. A span of no class has the label and fold FOREIGN."""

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
            torch.cat([self.folds, foreign]),
        )


@torch.no_grad()
def fit_detector(
    encoder: ProceduralEncoder,
    examples: Sequence[Tensor],
    labels: Sequence[int | None],
    groups: Sequence[str],
    classes: Sequence[Any],
) -> DetectorHead:
    """Fit a detector on examples from `make_example`. Their order and the names of their groups have no effect.

    `labels` are indices into `classes`, or None for an unmarked stretch of an annotated recording. Examples of one
    group are held out together. Each class is a short event or a lasting state, as most of its examples are.
    """
    members: dict[int | None, list[tuple[list[Excerpt], str]]] = {}
    for index in usable_examples(examples, labels):
        excerpts = [excerpt for excerpt in excerpts_of(examples[index]) if excerpt.level > 2 * SILENCE]
        if excerpts:
            members.setdefault(labels[index], []).append((excerpts, groups[index]))
    floors = [clip[0].floor for clips in members.values() for clip, _ in clips if clip[0].floor.any()]
    unmarked = [excerpt for clip, _ in members.pop(None, []) for excerpt in clip]
    backgrounds: list[Excerpt] = []
    short: dict[int, list[Source]] = {}
    lasting: dict[int, list[Source]] = {}
    for number in (number for number in range(len(classes)) if number in members):
        clips = members[number]
        if is_background(classes[number]):
            backgrounds += [excerpt for clip, _ in clips for excerpt in _as_background(clip)]
        elif 2 * sum(clip[0].lasting for clip, _ in clips) > len(clips):
            lasting[number] = _sources(clips, len(lasting))
        else:
            short[number] = _sources([(clip[:1], group) for clip, group in clips if not clip[0].lasting], len(short))
    frames = events = states = None
    if short:
        beds = [source.excerpt for sources in lasting.values() for source in sources if source.excerpt.lasting]
        frames, events = _fit_events(encoder, Mixer(encoder.mel.options, backgrounds + beds, floors), short, unmarked)
    if lasting:
        others = [source for sources in short.values() for source in sources]
        states = _fit_states(encoder, Mixer(encoder.mel.options, backgrounds, floors), lasting, others, unmarked)
    return DetectorHead(frames, events, states)


def undetectable_classes(head: DetectorHead, classes: Sequence[Any]) -> dict[Any, str]:
    """The classes that failed the fit's trial on held-out examples, each with a sentence for the user."""
    recalls = {
        number: recall
        for group in filter(None, (head.events, head.states))
        for number, recall in zip(group.profiles.numbers.tolist(), group.profiles.recall.tolist(), strict=True)
    }
    failed = {}
    for number, label in enumerate(classes):
        if number not in recalls and not is_background(label):
            failed[label] = f"'{label}' cannot be detected: its examples hold no sound"
        elif 0 <= recalls.get(number, 1) < LEAST_RECALL:
            failed[label] = (
                f"'{label}' cannot be detected reliably: {recalls[number]:.0%} of its held-out examples were found over"
                " a background. Add examples, or merge it with a class that sounds like it"
            )
    return failed


def _as_background(clip: list[Excerpt]) -> list[Excerpt]:
    """The excerpts of a background clip. One that is steady to its edges can also lie under a scene."""
    return clip + [replace(it, lasting=True) for it in clip if not it.lasting and not it.floor.any() and it.frames > 50]


def _sources(clips: Sequence[tuple[list[Excerpt], str]], label: int) -> list[Source]:
    """Groups are dealt to the folds in turn, or clips if there is one group. A single clip is never held out."""
    names = list(dict.fromkeys(group for _, group in clips))
    places = [names.index(group) for _, group in clips] if len(names) > 1 else list(range(len(clips)))
    folds = [place % FOLDS if len(clips) > 1 else FOREIGN for place in places]
    ranked = [
        (rank, excerpt, fold) for (clip, _), fold in zip(clips, folds, strict=True) for rank, excerpt in enumerate(clip)
    ]
    return [Source(excerpt, label, fold) for _, excerpt, fold in sorted(ranked, key=lambda entry: entry[0])]


def _in_turn(by_class: dict[int, list[Source]], mixer: Mixer) -> Iterator[Source]:
    """Endlessly, one of each class in a random order."""
    for row in zip(*map(cycle, by_class.values()), strict=False):
        yield from (row[index] for index in mixer.rng.permutation(len(row)))


def _features(encoder: ProceduralEncoder, stretches: Sequence[Power], errors_db: np.ndarray | float = 0) -> Features:
    """`errors_db` lower the estimate of each background, as when it has just become louder."""
    power = torch.from_numpy(np.stack(stretches))
    background = background_power(block_means(power)) * torch.from_numpy(gain(-np.atleast_1d(errors_db)))[:, None]
    parts = [
        features_of(encoder, *batch) for batch in zip(power.split(4), (background + SILENCE).split(4), strict=True)
    ]
    stages, contrast, foreground = zip(*parts, strict=True)
    return Features(
        [torch.cat(stage) for stage in zip(*stages, strict=True)], torch.cat(contrast), torch.cat(foreground)
    )


def _pooled(features: Features, energy: Tensor, spans: Sequence[Sequence[Span]], shares: Views) -> list[Tensor]:
    """The views of some spans of each stretch."""
    parts = [
        pooled([stage[row] for stage in features.stages], energy[row], own, shares)
        for row, own in enumerate(spans)
        if own
    ]
    return [torch.cat(view) for view in zip(*parts, strict=True)]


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
            sounds.append(scene.sounds[0]._replace(first=start, last=start + frames, label=FOREIGN, fold=FOREIGN))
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
    return Rows(_pooled(features, features.foreground, spans, EVENT_VIEWS), *columns), places


def _unmarked_stretches(mixer: Mixer, unmarked: Sequence[Excerpt], frames: int) -> list[Power]:
    """Unmarked excerpts one after another, with their noise floor between them, cut into stretches."""
    parts = []
    for excerpt in unmarked:
        floor = (excerpt.floor if excerpt.floor.any() else np.quantile(excerpt.power, 0.1, axis=0)) + SILENCE
        parts += [mixer.noise(2 * BLOCK, floor) * floor.sum(), excerpt.power]
    power = np.concatenate(parts).astype(np.float32)
    power = np.pad(power, ((0, -len(power) % frames), (0, 0)), "symmetric")
    stretches = np.split(power, len(power) // frames)
    return stretches[:: -(-len(power) // (MOST_UNMARKED * FRAMES))]


def _fit_group(by_class: dict[int, list[Source]], rows: Rows, shares: Views) -> tuple[ClassGroup, confidence.Values]:
    """The segment head and the profiles, still without their recall, and the held-out scores of the rows."""
    segments, scores = fit_segment_head(rows.views, shares, rows.targets, rows.folds)
    described = []
    for label, sources in enumerate(by_class.values()):
        excerpts = [source.excerpt for source in sources]
        logs, own = np.log([excerpt.frames for excerpt in excerpts]), scores[rows.labels == label, label]
        pause = max(1.3 * max(excerpt.pause for excerpt in excerpts), 0.2 * np.exp(logs.mean()))
        described.append(
            [
                logs.mean(),
                np.sqrt((logs.var() * len(logs) + 0.125) / (len(logs) + 1)),  # few examples understate the spread
                min(pause, LONGEST_PAUSE),
                np.median([10 * np.log10(excerpt.level) for excerpt in excerpts]),
                np.median([excerpt.fluctuation_db for excerpt in excerpts]),
                float(own.median()) if len(own) else 0,
                -1,
            ]
        )
    profiles = Profiles(torch.tensor(list(by_class)), *torch.tensor(described, dtype=torch.float32).T)
    usual = torch.lerp(profiles.usual_score, profiles.usual_score.mean(), 0.5).clamp(0.2, 1)
    return ClassGroup(profiles._replace(usual_score=usual), segments), scores.numpy()


def _with_recall(group: ClassGroup, rows: Rows, odds: confidence.Values, counted: np.ndarray) -> ClassGroup:
    """Record the share of the `counted` held-out rows of each class that its `odds` would report."""
    found, labels = confidence.confidences(odds) >= DEFAULT_THRESHOLD, rows.labels.numpy()
    tried = [counted & (labels == label) & (rows.folds.numpy() >= 0) for label in range(odds.shape[1])]
    recall = [found[chosen, label].mean() if chosen.sum() >= 3 else -1 for label, chosen in enumerate(tried)]
    return replace(group, profiles=group.profiles._replace(recall=torch.tensor(recall, dtype=torch.float32)))


def _fit_events(
    encoder: ProceduralEncoder, mixer: Mixer, by_class: dict[int, list[Source]], unmarked: Sequence[Excerpt]
) -> tuple[FrameHead, ClassGroup]:
    sources, supply = [source for own in by_class.values() for source in own], _in_turn(by_class, mixer)
    needed = USES * sum(1.2 * source.excerpt.frames + 40 for source in sources) / FRAMES / (1 - np.mean(FOREIGN_SHARES))
    count = int(np.clip(needed, FEWEST_SCENES, MOST_SCENES)) // BATCH * BATCH
    scenes = [mixer.scene(supply, sources, FOREIGN_SHARES[number % len(FOREIGN_SHARES)]) for number in range(count)]
    errors_db = (mixer.rng.random(count) < 0.15) * mixer.rng.uniform(0, 30, count)
    features = _features(encoder, [scene.power for scene in scenes], errors_db)
    targets, weights = _frame_targets(scenes, len(by_class))
    frames = fit_frame_head(features.frame_inputs(), targets, weights, max(STEPS, count))
    rows, places = _event_rows(mixer, scenes, features, targets.numpy(), sources)
    group, scores = _fit_group(by_class, rows, EVENT_VIEWS)
    if unmarked:
        others = _features(encoder, _unmarked_stretches(mixer, unmarked, FRAMES))
        shortest = max(2, 0.4 * float(group.profiles.log_frames.min().exp()))
        spans = [pieces(activity, shortest) for activity in frames(others.frame_inputs()).sigmoid().numpy()]
        if views := _pooled(others, others.foreground, spans, EVENT_VIEWS):
            unlike = confidence.score_odds(group.segments.scores(views).numpy(), group.profiles).max(1) < UNMARKED_ODDS
            extended = rows.with_foreign([view[unlike][:FOREIGN_ROWS] for view in views])
            group, scores = _fit_group(by_class, extended, EVENT_VIEWS)
    activity = frames(features.frame_inputs())[..., ANY].sigmoid().numpy()
    heard = np.array([activity[row, first:last].mean() for row, (first, last) in places])
    odds = confidence.score_odds(scores[: len(places)], group.profiles)
    odds += confidence.context_odds(np.ones(len(places)), np.zeros(len(places)), heard)[:, None]
    alone = (rows.targets.sum(1) < 1.2).numpy()
    clear = np.array([scenes[row].ratio_db > TRIAL_DB for row, _ in places])
    return frames, _with_recall(group, rows, odds, alone & clear)


def _fit_states(
    encoder: ProceduralEncoder,
    mixer: Mixer,
    by_class: dict[int, list[Source]],
    others: Sequence[Source],
    unmarked: Sequence[Excerpt],
) -> ClassGroup:
    """`others` are the examples of the short classes, which are no state."""
    sources, supply = [source for own in by_class.values() for source in own], _in_turn(by_class, mixer)
    frames = WINDOW + 2 * BLOCK

    def views_of(stretches: Sequence[Power]) -> list[Tensor]:
        energy, spans = torch.from_numpy(np.stack(stretches).sum(2)), [[(BLOCK, BLOCK + WINDOW)]] * len(stretches)
        return _pooled(_features(encoder, stretches), energy, spans, STATE_VIEWS)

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
    group, scores = _fit_group(by_class, rows, STATE_VIEWS)
    if unmarked:
        views = views_of(_unmarked_stretches(mixer, unmarked, frames))
        unlike = confidence.state_odds(group.segments.scores(views).numpy(), group.profiles).max(1) < UNMARKED_ODDS
        rows = rows.with_foreign([view[unlike] for view in views])
        group, scores = _fit_group(by_class, rows, STATE_VIEWS)
    return _with_recall(group, rows, confidence.state_odds(scores, group.profiles), np.ones(len(scores), bool))
