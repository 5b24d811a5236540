#!/usr/bin/env python3
"""How often the true error lies above the cross-validated interval, for training clips that are given no groups.

Each draw takes training clips from a CSV whose groups are source recordings, and hides those groups. The true error is
that of the model of all these clips, on clips of the other groups. Designs:
  takes     whole groups, those with several clips first
  groups    whole groups, in random order
  separate  one clip from each of several groups
  random    random clips; the true error is on the other clips, whatever their groups
  cuts      one recording a class, cut into consecutive files
  gaps      the same, with the last quarter of each file left out
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fewsound import audio
from fewsound.data import splits
from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.data.own import labelled_clips
from fewsound.data.related import Traces, mark_related
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.evaluation.results import Run
from fewsound.evaluation.scoring import evaluate
from fewsound.evaluation.validation import cross_validate, ridge_trainer
from fewsound.hashing import fingerprint
from fewsound.methods.cnn.conditions import cnn_condition

ENCODER = ProceduralEncoder.load()
CONDITION = cnn_condition(ENCODER.network.shape)
Span = tuple[float, float]


def read(path: str, span: Span) -> tuple[audio.Samples, int]:
    ((_, samples, rate),) = audio.read_spans(path, [span])
    return samples, rate


@cache
def traces(path: str, span: Span) -> Traces:
    return Traces.of(*read(path, span))


@cache
def embedding(path: str, span: Span) -> Embedding:
    return ENCODER.embed_variants(*read(path, span))


@cache
def has_sound_until(path: str, seconds: float) -> bool:
    """Clips that were padded with silence cannot stand for a longer recording."""
    samples, rate = read(path, (0, seconds))
    return len(samples) >= int(seconds * rate) and bool(np.abs(samples[-rate:]).mean() > 1e-4)


def draw_class(
    clips: Sequence[Clip], design: str, shots: int, seconds: float, rng: np.random.Generator
) -> tuple[list[Clip], list[Clip]]:
    """The training clips of a class, and those that give the true error."""

    def piece(clip: Clip, number: int) -> Clip:
        start, length = number * seconds, seconds if design == "cuts" else 0.75 * seconds
        return replace(clip, id=f"{clip.id}_{number}", segment=(start, start + length))

    shuffled = [clips[number] for number in rng.permutation(len(clips))]
    if design == "random":
        return shuffled[:shots], shuffled[shots:]
    if design in ("cuts", "gaps"):
        whole = [clip for clip in shuffled if has_sound_until(clip.audio, shots * seconds)]
        others = [piece(clip, shots // 2) for clip in whole if clip.group != whole[0].group]
        return [piece(clip, number) for clip in whole[:1] for number in range(shots)], others
    groups = list(grouped(clips, "group").values())
    groups = [groups[number] for number in rng.permutation(len(groups))]
    if design == "takes":
        groups.sort(key=lambda members: len(members) == 1)
    train = [clip for members in groups for clip in (members[:1] if design == "separate" else members)][:shots]
    return train, [clip for clip in clips if clip.group not in {each.group for each in train}]


def as_files(train: Sequence[Clip], names: str) -> list[Clip]:
    """The clips as a user's files, without groups, after the search for related ones."""
    files = []
    for label, members in grouped(train, "label").items():
        for number, clip in enumerate(members, 1):
            own = f"{clip.id}.wav" if clip.segment else clip.audio
            name = {"own": own, "numbered": f"{label}{number}.wav", "random": f"{fingerprint(clip.id)}x.wav"}[names]
            files.append(Clip(clip.id, name, clip.id, label, digest=fingerprint(clip.id)))
    return mark_related(files, {clip.id: traces(clip.audio, clip.span) for clip in train})


def errors(files: Sequence[Clip], train: Sequence[Clip], test: Sequence[Clip]) -> tuple[float, ...]:
    """The true error, and the estimate with its interval (NaN if there is none)."""
    data = {clip.id: embedding(clip.audio, clip.span) for clip in [*train, *test]}
    trainer = ridge_trainer(lambda clips: Embedding.stack([data[clip.id] for clip in clips]), ENCODER)
    everything = splits.Draw(files, [], test)
    truth = evaluate(trainer(everything, Run(CONDITION, "1", 1)), everything).cer
    cer = cross_validate(files, CONDITION, trainer, 0).cer
    return (truth, cer.value, cer.low, cer.high) if cer else (truth, np.nan, np.nan, np.nan)


def mean(values: np.ndarray) -> str:
    return "-" if np.isnan(values).all() else f"{np.nanmean(values):.1f}"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("data", type=Path, help="a CSV with the columns path, label and group, or class folders")
    options.add_argument("design", choices=("takes", "groups", "separate", "random", "cuts", "gaps"))
    for name, default in {"classes": 10, "shots": 8, "draws": 50, "pool": 40}.items():
        options.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options.add_argument("--seconds", type=float, default=1, help="from the start of one cut to the next; default: 1")
    options.add_argument("--names", choices=("own", "numbered", "random"), default="own", help="numbered: dog1.wav")
    options.add_argument("--search-only", action="store_true", help="count groups and estimates, and fit no model")
    arguments, rng, results = options.parse_args(), np.random.default_rng(0), defaultdict(list)
    clips = labelled_clips(arguments.data)
    pools = {label: splits.shuffled(same, 0)[: arguments.pool] for label, same in grouped(clips, "label").items()}
    for _ in range(arguments.draws):
        drawn = (
            draw_class(pools[label], arguments.design, arguments.shots, arguments.seconds, rng)
            for label in rng.permutation(classes_of(clips))
        )
        sides = [(train, test) for train, test in drawn if test or (train and arguments.search_only)]
        train, test = ([clip for side in sides[: arguments.classes] for clip in side[part]] for part in (0, 1))
        found = as_files(train, arguments.names)
        for search, marked in {"off": [replace(clip, source="", series="") for clip in found], "on": found}.items():
            files = splits.with_folds(marked, None, 0)
            counts = [len({(c.label, c.group) for c in each}) for each in (train, splits.merge_related_groups(files))]
            scores = (np.nan,) * 4 if arguments.search_only else errors(files, train, test)
            results[search].append((bool(splits.tested_folds(files)), *counts, *scores))
    print("| Search | Estimates | Truth above | Truth below | True groups | Found | True error | Estimate | Width |")
    print("|---" * 9 + "|")
    for search, rows in results.items():
        given, groups, found_groups, truth, value, low, high = np.array(rows).T
        missed = ["-" if arguments.search_only else str(side.sum()) for side in (truth > high, truth < low)]
        means = map(mean, (groups, found_groups, truth, value, high - low))
        print(f"| {' | '.join([search, f'{given.sum():.0f}', *missed, *means])} |")


if __name__ == "__main__":
    main()
