#!/usr/bin/env python3
"""Calibration, and the answer "unknown". Ten classes are known; the other classes of esc40-dev are not."""

import numpy as np
import sets
import torch
from sklearn.metrics import roc_auc_score

from fewsound.data.clip import class_numbers, classes_of
from fewsound.data.splits import draw, tested_folds
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.variants import embed_variants
from fewsound.heads.ridge import Ridge

KNOWN, REPEATS, BINS = 10, 10, 10


def calibration_error(confidence: torch.Tensor, right: torch.Tensor) -> float:
    bins = (confidence * BINS).long().clamp_max(BINS - 1)
    return float(torch.bincount(bins, confidence - right.float()).abs().sum() / len(right))


def main() -> None:
    arguments = sets.parser(__doc__, sets.NAMES[:1]).parse_args()
    encoder, rng = ProceduralEncoder.load(arguments.encoder), np.random.default_rng(0)
    loaded = {name: sets.load(arguments.corpora, name) for name in {*arguments.sets, "esc40-dev"}}
    vectors = {clip: embed_variants(encoder, *data.sounds[clip.id]) for data in loaded.values() for clip in data.clips}
    print("set, clips a class: accuracy, mean confidence, calibration error | known kept, unknown refused, AUROC; in %")
    for name in arguments.sets:
        for shots in (1, 2, 4, 8, None):
            confidence, right, inside, outside = [], [], [], []
            for repeat in range(1, REPEATS + 1):
                known = rng.permutation(classes_of(loaded[name].clips))[:KNOWN]
                clips = [clip for clip in loaded[name].clips if clip.label in known]
                others = Embedding.stack(
                    [vectors[clip][0] for clip in loaded["esc40-dev"].clips if clip.label not in known]
                )
                for fold in tested_folds(clips):
                    split = draw(clips, fold, shots, repeat, 0, 0, at_most=True)
                    train, test = (
                        Embedding.stack([vectors[clip] for clip in side]) for side in (split.train, split.test)
                    )
                    head = Ridge(train, split.train, encoder.blocks).fit()
                    best = head(test[:, 0]).softmax(1).max(1)
                    confidence.append(best.values)
                    right.append(best.indices == torch.tensor(class_numbers(split.test, split.classes)))
                    inside.append(head.threshold - head.in_distribution_score(test[:, 0]))
                    outside.append(head.threshold - head.in_distribution_score(others))
            sure, hits, own, foreign = map(torch.cat, (confidence, right, inside, outside))
            area = roc_auc_score([0] * len(own) + [1] * len(foreign), torch.cat([own, foreign]).nan_to_num())
            calibration = [float(hits.float().mean()), float(sure.mean()), calibration_error(sure, hits)]
            refusal = [(own <= 0).float().mean(), (foreign > 0).float().mean(), area]
            row = " | ".join(" ".join(f"{100 * value:5.1f}" for value in part) for part in (calibration, refusal))
            print(f"{name}, {shots or 'all':>3}: {row}", flush=True)


if __name__ == "__main__":
    main()
