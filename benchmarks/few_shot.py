#!/usr/bin/env python3
"""Accuracy by clips a class on the development sets, for encoders, parts of the head, and the forest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import sets

from fewsound.cli.experiment import forest_input, forest_trainer
from fewsound.data.clip import Clip
from fewsound.data.splits import Draw
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.evaluation.results import Run
from fewsound.evaluation.scoring import Probabilities
from fewsound.evaluation.validation import cross_validate, ridge_trainer
from fewsound.heads.ridge import Choice, Ridge
from fewsound.methods.cnn.conditions import cnn_condition

SHOTS = (1, 2, 4, 8)


def stacked(embeddings: Mapping[str, Embedding], clips: Sequence[Clip]) -> Embedding:
    return Embedding.stack([embeddings[clip.id] for clip in clips])


def fixed_detail(
    embeddings: Mapping[str, Embedding], blocks: Sequence[Block], detail: float, draw: Draw, run: Run
) -> Probabilities:
    head = Ridge(stacked(embeddings, draw.train), draw.train, blocks).fit(Choice(detail))
    return lambda clips: head(stacked(embeddings, clips)[:, 0]).softmax(1).numpy()


def main() -> None:
    options = sets.parser(__doc__, sets.NAMES[:3])
    options.add_argument("--more", type=Path, nargs="*", default=[], help="other encoders, for a row each")
    options.add_argument("--repeats", type=int, default=5, help="draws in each of five folds")
    arguments = options.parse_args()
    for name in arguments.sets:
        print(f"{name}: accuracy % with at most {SHOTS} clips a class")
        compare(sets.load(arguments.corpora, name), [arguments.encoder, *arguments.more], arguments.repeats)


def compare(data: sets.Set, encoders: Sequence[Path | None], repeats: int) -> None:
    for number, folder in enumerate(encoders):
        encoder = ProceduralEncoder.load(folder)
        embeddings = {key: encoder.embed_variants(*sound) for key, sound in data.sounds.items()}
        trainers = {str(folder or "shipped"): ridge_trainer(partial(stacked, embeddings), encoder)}
        if not number:
            for detail in (0, 3):
                trainers[f"  detail fixed at {detail}"] = partial(fixed_detail, embeddings, encoder.blocks, detail)
            trainers["forest"] = forest_trainer({key: forest_input(*sound) for key, sound in data.sounds.items()}, 0)
        for title, trainer in trainers.items():
            conditions = [replace(cnn_condition(encoder.network.shape), shots=shots) for shots in SHOTS]
            errors = [cross_validate(data.clips, condition, trainer, 0, repeats).cer for condition in conditions]
            right = [100 - cer.value for cer in errors if cer]
            print(f"  {title:28}", *(f"{value:5.1f}" for value in right), f" mean {np.mean(right):.1f}", flush=True)


if __name__ == "__main__":
    main()
