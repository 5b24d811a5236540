#!/usr/bin/env python3
"""The answer "unknown" of a model with several classes: the novelty head, beside the rule of format-1 models.

Some classes are known, and the others are foreign. Tested clips share no group with the training clips.
`--digits` is a folder with a clips.csv of path, label and group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import sets
import torch
from sklearn.metrics import roc_auc_score

from fewsound import audio
from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.data.label_table import labelled_csv
from fewsound.data.splits import draw, tested_folds
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.foreign import foreign_embeddings
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.heads.classifier import NOVELTY_THRESHOLD
from fewsound.heads.novelty_fit import fit_novelty
from fewsound.heads.ridge import Ridge

SHOTS, TAKES = 8, 6  # training clips a class; recordings of each digit by each speaker
ENCODER = ProceduralEncoder.load()
Task = tuple[Sequence[Clip], Sequence[Clip], Sequence[Clip]]  # clips for training, and known and foreign ones to test


@cache
def variants(location: str) -> Embedding:
    return ENCODER.embed_variants(*audio.read(location))


@cache
def embedding(location: str) -> Embedding:
    return ENCODER.embed(*audio.read(location))


def tasks(clips: Sequence[Clip], known: int, repeats: int, others: Sequence[Clip] = ()) -> Iterator[Task]:
    """The foreign clips are `others`, or else the classes that are not known."""
    rng = np.random.default_rng(0)
    for repeat in range(1, repeats + 1):
        labels = rng.permutation(classes_of(clips))[:known]
        own, foreign = ([clip for clip in clips if (clip.label in labels) == side] for side in (True, False))
        for fold in tested_folds(own):
            split = draw(own, fold, SHOTS, repeat, 0, 0, at_most=True)
            yield split.train, split.test, others or [clip for clip in foreign if clip.fold == fold]


def rates(known: Sequence[torch.Tensor], foreign: Sequence[torch.Tensor]) -> list[float]:
    own, other = torch.cat(list(known)), torch.cat(list(foreign))
    area = roc_auc_score([0] * len(own) + [1] * len(other), torch.cat([own, other]))
    shares = [own <= NOVELTY_THRESHOLD, other <= NOVELTY_THRESHOLD, other <= own.quantile(0.9)]
    return [*(float(share.float().mean()) for share in shares), area]


def compare(name: str, draws: Iterator[Task]) -> None:
    generated, novelties, levelled = foreign_embeddings(ENCODER), [], []
    for train, *tests in draws:
        trained = Embedding.stack([variants(clip.audio) for clip in train])
        classifier = Ridge(trained, train, ENCODER.blocks).fit()
        rules = fit_novelty(trained, train, ENCODER.blocks, generated), classifier.novelty
        levelled.append(bool(classifier.level.class_sets))
        sides = [Embedding.stack([embedding(clip.audio) for clip in clips]) for clips in tests]
        novelties.append([[rule(side) for side in sides] for rule in rules])
    rows = [rates(*zip(*rule, strict=True)) for rule in zip(*novelties, strict=True)]
    rows.append([float(np.mean(levelled))])
    print(f"{name:32}", " | ".join(" ".join(f"{100 * value:5.1f}" for value in row) for row in rows), flush=True)


def spoken_digits(folder: Path) -> list[Clip]:
    """Each speaker is a fold."""
    speakers = grouped(labelled_csv(folder / "clips.csv"), "group").values()
    takes = [clip for clips in speakers for same in grouped(clips, "label").values() for clip in same[:TAKES]]
    return [replace(clip, digest=clip.id, fold=clip.group) for clip in takes]


def main() -> None:
    options = sets.parser(__doc__, sets.NAMES[:1])
    options.add_argument("--digits", type=Path)
    arguments = options.parse_args()
    development = sets.load(arguments.corpora, "esc40-dev").clips
    print("in %: known kept, foreign accepted, the same with 90% kept, AUROC | the same for format 1 | level used")
    if "esc40-dev" in arguments.sets:
        compare("esc40-dev, 10 classes of 40", tasks(development, 10, 4))
        compare("esc40-dev, 3 classes of 40", tasks(development, 3, 8))
    if arguments.digits:
        digits = spoken_digits(arguments.digits)
        compare("digits, 5 of 10, new speakers", tasks(digits, 5, 3))
        takes = [replace(clip, group=clip.id, fold=str(number % 3)) for number, clip in enumerate(digits)]
        compare("digits, 5 of 10, same speakers", tasks(takes, 5, 4))
    if "esc10" in arguments.sets:
        compare("esc10 against esc40-dev", tasks(sets.load(arguments.corpora, "esc10").clips, 10, 2, development))


if __name__ == "__main__":
    main()
