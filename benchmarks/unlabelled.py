#!/usr/bin/env python3
"""What a pool of unlabelled clips gains, when it matches the classes and when it does not.

A pool is drawn from outside the test fold, so it shares no clip or group with the test clips.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sets
import torch
from confidence import calibration_error
from sklearn.metrics import roc_auc_score
from torch import Tensor
from trainer import Trainer

from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.data.splits import draw, shuffled, tested_folds
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.registry import load_encoder
from fewsound.heads.classifier import NOVELTY_THRESHOLD, ClassifierHead
from fewsound.heads.unlabelled import with_unlabelled

SAME = "same classes"
FOREIGN_CLIPS = 100


class Outcome(NamedTuple):
    """One head's answers. `novelty` is the head's own; a model from `train` has one that the pool does not change."""

    confidence: Tensor
    right: Tensor
    novelty: Tensor
    novelty_of_others: Tensor  # test clips of the classes that the head lacks


Outcomes = dict[str, list[tuple[Outcome, Outcome]]]  # by pool: without it and with it, for each draw


def pools(train: Sequence[Clip], rest: Sequence[Clip], rng: np.random.Generator) -> Iterator[tuple[str, list[Clip]]]:
    """Pools from `rest`, which has other classes than `train` in every second task."""
    classes = rng.permutation(classes_of(train)).tolist()
    if others := [clip for clip in rest if clip.label not in classes]:
        yield "half other classes", list(rest)
        yield "other classes only", others
        return
    yield SAME, list(rest)
    yield "5 clips a class", list(rest[: 5 * len(classes)])
    yield "5 clips in all", list(rest[:5])
    yield "unbalanced 10:1", [clip for clip in rest if clip.label in classes[::2] or rng.random() < 0.1]
    yield "one class only", [clip for clip in rest if clip.label == classes[0]]
    yield "the training clips", list(train)


def measure(trainer: Trainer, other: sets.Set, shots: int, draws: int, seed: int) -> Outcomes:
    outcomes: Outcomes = defaultdict(list)
    data, clips, foreign = trainer.data, trainer.data.clips, shuffled(other.clips, 0)[:FOREIGN_CLIPS]
    rng, folds, every = np.random.default_rng(seed), tested_folds(clips), classes_of(clips)
    for number in range(draws):
        fold = folds[number % len(folds)]
        for classes in (every, rng.permutation(every)[: max(2, len(every) // 2)].tolist()):
            split = draw([clip for clip in clips if clip.label in classes], fold, shots, number, 0, seed, at_most=True)
            encoder, head = trainer.fit(split.train)
            variants, trained = data.variants(encoder, split.train), set(split.train)
            rest = shuffled((clip for clip in clips if clip.fold != fold and clip not in trained), seed, number)
            drawn = {name: data.embeddings(encoder, pool) for name, pool in pools(split.train, rest, rng) if pool}
            drawn |= {"another set": other.embeddings(encoder, foreign)} if classes is every else {}
            tested = [clip for clip in clips if clip.fold == fold]
            test = tested, data.embeddings(encoder, tested), split.classes
            without = answer(head, *test)
            for name, pool in drawn.items():
                improved = with_unlabelled(head, variants, split.train, pool.values)
                outcomes[name].append((without, answer(improved, *test)))
    return outcomes


def answer(head: ClassifierHead, clips: Sequence[Clip], embeddings: Embedding, classes: Sequence[str]) -> Outcome:
    known = torch.tensor([clip.label in classes for clip in clips])
    best, novelty = head(embeddings[known]).softmax(1).max(1), head.novelty(embeddings)
    labels = torch.tensor(class_numbers([clip for clip in clips if clip.label in classes], classes))
    return Outcome(best.values, best.indices == labels, novelty[known], novelty[~known])


def figures(outcomes: Sequence[Outcome]) -> list[float]:
    """In %: accuracy, calibration error, known clips that are kept, and the AUROC of the novelty."""
    confidence, right, known, others = map(torch.cat, zip(*outcomes, strict=True))
    auroc = roc_auc_score([0] * len(known) + [1] * len(others), torch.cat([known, others])) if len(others) else np.nan
    kept = (known <= NOVELTY_THRESHOLD).float().mean()
    return [100 * float(value) for value in (right.float().mean(), calibration_error(confidence, right), kept, auroc)]


def show(by_set: Mapping[str, Outcomes]) -> None:
    print("  pool: gain in points, mean [each set]; then without/with: accuracy, calibration error, known kept, AUROC")
    for pool in dict.fromkeys(name for outcomes in by_set.values() for name in outcomes):
        pairs = [outcomes[pool] for outcomes in by_set.values() if pool in outcomes]
        table = np.array([[figures(side) for side in zip(*draws, strict=True)] for draws in pairs])
        gains = table[:, 1, 0] - table[:, 0, 0]
        means = "  ".join(f"{without:.1f}/{pooled:.1f}" for without, pooled in table.mean(0).T if not np.isnan(without))
        print(f"  {pool:19} {gains.mean():+5.1f} [{' '.join(f'{gain:+.1f}' for gain in gains)}]  {means}", flush=True)


def main() -> None:
    options = sets.parser(__doc__, sets.DEVELOPMENT)
    options.add_argument("--shots", type=int, nargs="+", default=[1, 8])
    options.add_argument("--draws", type=int, default=20, help="shared among the folds")
    options.add_argument("--seed", type=int, default=1)
    arguments = options.parse_args()
    encoder = load_encoder(arguments.encoder)
    foreign_sets = {name: "percussion" if name.startswith("esc") else "esc40-dev" for name in arguments.sets}
    loaded = {name: sets.load(arguments.corpora, name) for name in {*arguments.sets, *foreign_sets.values()}}
    for shots in arguments.shots:
        print(f"At most {shots} labelled clips a class, on {' '.join(arguments.sets)}")
        by_set = {
            name: measure(Trainer(encoder, loaded[name]), loaded[other], shots, arguments.draws, arguments.seed)
            for name, other in foreign_sets.items()
        }
        show(by_set)


if __name__ == "__main__":
    main()
