#!/usr/bin/env python3
"""Calibration of the classifier's confidence, on ten classes of each set."""

import numpy as np
import sets
import torch
from trainer import Trainer

from fewsound.data.clip import class_numbers, classes_of
from fewsound.data.splits import draw, tested_folds
from fewsound.encoders.registry import load_encoder

KNOWN, REPEATS, BINS = 10, 10, 10


def calibration_error(confidence: torch.Tensor, right: torch.Tensor) -> float:
    bins = (confidence * BINS).long().clamp_max(BINS - 1)
    return float(torch.bincount(bins, confidence - right.float()).abs().sum() / len(right))


def main() -> None:
    arguments = sets.parser(__doc__, sets.NAMES[:1]).parse_args()
    encoder, rng = load_encoder(arguments.encoder), np.random.default_rng(0)
    loaded = {name: sets.load(arguments.corpora, name) for name in arguments.sets}
    print("set, clips a class: accuracy, mean confidence, calibration error; in %")
    for name in arguments.sets:
        for shots in (1, 2, 4, 8, None):
            confidence, right = [], []
            for repeat in range(1, REPEATS + 1):
                known = rng.permutation(classes_of(loaded[name].clips))[:KNOWN]
                clips = [clip for clip in loaded[name].clips if clip.label in known]
                for fold in tested_folds(clips):
                    split = draw(clips, fold, shots, repeat, 0, 0, at_most=True)
                    adapted, head = Trainer(encoder, loaded[name]).fit(split.train)
                    best = head(loaded[name].embeddings(adapted, split.test)).softmax(1).max(1)
                    confidence.append(best.values)
                    right.append(best.indices == torch.tensor(class_numbers(split.test, split.classes)))
            sure, hits = torch.cat(confidence), torch.cat(right)
            calibration = [float(hits.float().mean()), float(sure.mean()), calibration_error(sure, hits)]
            row = " ".join(f"{100 * value:5.1f}" for value in calibration)
            print(f"{name}, {shots or 'all':>3}: {row}", flush=True)


if __name__ == "__main__":
    main()
