#!/usr/bin/env python3
"""How often the true error lies above the cross-validated interval, for training clips that are given no groups.

Each draw takes training clips from a CSV whose groups are source recordings. The true error is that of the model of
all these clips, on clips of the other groups. Designs:
  takes   whole groups, those with several clips first
  groups  whole groups, in random order
  random  random clips; the true error is on the other clips, whatever their groups
  cuts    one recording a class, cut into consecutive files of a second
  gaps    the same, with the last quarter of each second left out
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
from fewsound.encoders.variants import embed_variants
from fewsound.evaluation.results import Run
from fewsound.evaluation.scoring import evaluate
from fewsound.evaluation.validation import cross_validate, ridge_trainer
from fewsound.hashing import fingerprint
from fewsound.methods.cnn.conditions import cnn_condition

ENCODER = ProceduralEncoder.load()
CONDITION = cnn_condition(ENCODER.network.shape)
PIECES = 5


@cache
def analysed(path: str, span: tuple[float, float]) -> tuple[Embedding, Traces]:
    ((_, samples, rate),) = audio.read_spans(path, [span])
    return embed_variants(ENCODER, samples, rate), Traces.of(samples, rate)


@cache
def fills_its_length(path: str) -> bool:
    """Clips that were padded with silence cannot stand for a longer recording."""
    samples, rate = audio.read(path)
    return len(samples) >= PIECES * rate and bool(np.abs(samples[-rate:]).mean() > 1e-4)


def pieces(clip: Clip, seconds: float) -> list[Clip]:
    return [replace(clip, id=f"{clip.id}_{n}", segment=(n, n + seconds)) for n in range(PIECES)]


def draw_class(
    clips: Sequence[Clip], design: str, shots: int, rng: np.random.Generator
) -> tuple[list[Clip], list[Clip]]:
    """The training clips of a class, and those that give the true error."""
    shuffled = [clips[number] for number in rng.permutation(len(clips))]
    if design == "random":
        return shuffled[:shots], shuffled[shots:]
    if design in ("cuts", "gaps"):
        whole, seconds = [clip for clip in shuffled if fills_its_length(clip.audio)], 1 if design == "cuts" else 0.75
        others = [pieces(clip, seconds)[0] for clip in whole if clip.group != whole[0].group]
        return pieces(whole[0], seconds) if whole else [], others
    groups = list(grouped(clips, "group").values())
    groups = [groups[number] for number in rng.permutation(len(groups))]
    if design == "takes":
        groups.sort(key=lambda members: len(members) == 1)
    train = [clip for members in groups for clip in members][:shots]
    return train, [clip for clip in clips if clip.group not in {each.group for each in train}]


def trial(train: Sequence[Clip], test: Sequence[Clip]) -> dict[str, tuple[float, ...]]:
    """For each way of grouping: the true error, and the estimate with its interval (NaN if there is none)."""
    data = {clip.id: analysed(clip.audio, clip.span) for clip in [*train, *test]}
    trainer = ridge_trainer(lambda clips: Embedding.stack([data[clip.id][0] for clip in clips]), ENCODER.blocks)
    files = [
        Clip(c.id, c.id + ".wav" if c.segment else c.audio, c.id, c.label, digest=fingerprint(c.id)) for c in train
    ]
    marked = mark_related(files, {key: traces for key, (_, traces) in data.items()})
    ways = {
        "copies only": [replace(clip, source="", series="") for clip in marked],
        "by sound": [replace(clip, series="") for clip in marked],
        "by sound and name": marked,
    }
    results = {}
    for way, clips in ways.items():
        everything = splits.Draw(clips, [], test)
        truth = evaluate(trainer(everything, Run(CONDITION, "1", 1)), everything).cer
        cer = cross_validate(splits.with_folds(clips, None, 0), CONDITION, trainer, 0).cer
        results[way] = (truth, cer.value, cer.low, cer.high) if cer else (truth, np.nan, np.nan, np.nan)
    return results


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("data", type=Path, help="a CSV with the columns path, label and group, or class folders")
    options.add_argument("design", choices=("takes", "groups", "random", "cuts", "gaps"))
    for name, default in {"classes": 10, "shots": 8, "draws": 50, "pool": 40}.items():
        options.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    arguments, rng, results = options.parse_args(), np.random.default_rng(0), defaultdict(list)
    clips = labelled_clips(arguments.data)
    pools = {label: splits.shuffled(same, 0)[: arguments.pool] for label, same in grouped(clips, "label").items()}
    for _ in range(arguments.draws):
        drawn = (
            draw_class(pools[c], arguments.design, arguments.shots, rng) for c in rng.permutation(classes_of(clips))
        )
        sides = [(train, test) for train, test in drawn if test][: arguments.classes]
        for way, result in trial(
            [c for side in sides for c in side[0]], [c for side in sides for c in side[1]]
        ).items():
            results[way].append(result)
    print(f"{'grouping':18} estimates  truth above  truth below  true error  mean estimate  mean width")
    for way, rows in results.items():
        truth, value, low, high = np.array(rows).T
        given = ~np.isnan(value)
        means = [f"{column[given].mean():.1f}" if given.any() else "-" for column in (value, high - low)]
        counts = f"{given.sum():9} {(truth > high).sum():12} {(truth < low).sum():12}"
        print(f"{way:18} {counts} {truth.mean():11.1f} {means[0]:>14} {means[1]:>11}")


if __name__ == "__main__":
    main()
