"""Fitting a detector head: sorting the examples by time scale, and reporting the trial on held-out ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fewsound.detection.event_training import fit_events
from fewsound.detection.events import is_background
from fewsound.detection.examples import Excerpt, excerpts_of, usable_examples
from fewsound.detection.group_training import ByClass
from fewsound.detection.head import DetectorHead
from fewsound.detection.scenes import NO_FOLD, Mixer, Source
from fewsound.detection.state_training import fit_states
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.frames import SILENCE

FOLDS = 4
LEAST_RECALL = 0.4  # of held-out examples, below which the user is told
BED_FRAMES = 50  # a background clip must be longer than this to lie under a scene


@torch.no_grad()
def fit_detector(
    encoder: ProceduralEncoder,
    examples: Sequence[Tensor],
    labels: Sequence[int | None],
    groups: Sequence[str],
    classes: Sequence[Any],
    merged: bool = False,
) -> DetectorHead:
    """Fit a detector on examples from `make_example`. Their order and the names of their groups have no effect.

    `labels` are indices into `classes`, or None for an unmarked stretch of an annotated recording. Examples of one
    group are held out together. Each class is a short event or a lasting state, as most of its examples are.
    If `merged`, every class but the background is learnt as the first of them.
    """
    if merged:
        sounds = [number for number, label in enumerate(classes) if not is_background(label)]
        labels = [sounds[0] if label in sounds else label for label in labels]
    members: dict[int | None, list[tuple[list[Excerpt], str]]] = {}
    for index in usable_examples(examples, labels):
        excerpts = [excerpt for excerpt in excerpts_of(examples[index]) if excerpt.level > 2 * SILENCE]
        if excerpts:
            members.setdefault(labels[index], []).append((excerpts, groups[index]))
    floors = [clip[0].floor for clips in members.values() for clip, _ in clips if clip[0].floor.any()]
    unmarked = [excerpt for clip, _ in members.pop(None, []) for excerpt in clip]
    backgrounds: list[Excerpt] = []
    short: ByClass = {}
    lasting: ByClass = {}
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
        frames, events = fit_events(encoder, Mixer(encoder.mel.options, backgrounds + beds, floors), short, unmarked)
    if lasting:
        others = [source for sources in short.values() for source in sources]
        states = fit_states(encoder, Mixer(encoder.mel.options, backgrounds, floors), lasting, others, unmarked)
    return DetectorHead(frames, events, states, merged)


def undetectable_classes(head: DetectorHead, classes: Sequence[Any]) -> dict[Any, str]:
    """The classes that failed the fit's trial on held-out examples, each with a sentence for the user."""
    recalls = {
        number: recall
        for group in filter(None, (head.events, head.states))
        for number, recall in zip(group.profiles.numbers.tolist(), group.profiles.recall.tolist(), strict=True)
    }
    failed = {}
    for number, label in enumerate(classes):
        if number not in recalls and not (is_background(label) or head.merged):
            failed[label] = f"'{label}' cannot be detected: its examples hold no sound"
        elif 0 <= recalls.get(number, 1) < LEAST_RECALL:
            failed[label] = (
                f"'{label}' cannot be detected reliably: {recalls[number]:.0%} of its held-out examples were found over"
                " a background. Add examples, or merge it with a class that sounds like it"
            )
    return failed


def _as_background(clip: list[Excerpt]) -> list[Excerpt]:
    """The excerpts of a background clip. One that is steady to its edges can also lie under a scene."""
    return clip + [
        replace(it, lasting=True) for it in clip if not it.lasting and not it.floor.any() and it.frames > BED_FRAMES
    ]


def _sources(clips: Sequence[tuple[list[Excerpt], str]], label: int) -> list[Source]:
    """Groups are dealt to the folds in turn, or clips if there is one group. A single clip is never held out."""
    names = list(dict.fromkeys(group for _, group in clips))
    places = [names.index(group) for _, group in clips] if len(names) > 1 else list(range(len(clips)))
    folds = [place % FOLDS if len(clips) > 1 else NO_FOLD for place in places]
    ranked = [
        (rank, excerpt, fold) for (clip, _), fold in zip(clips, folds, strict=True) for rank, excerpt in enumerate(clip)
    ]
    return [Source(excerpt, label, fold) for _, excerpt, fold in sorted(ranked, key=lambda entry: entry[0])]
