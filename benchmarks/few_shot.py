#!/usr/bin/env python3
"""Accuracy by clips a class on the development sets, for encoders, parts of the head, and the forest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import sets
import torch

from fewsound.data.splits import Draw
from fewsound.evaluation.results import Run
from fewsound.evaluation.validation import Classify, closed_form, cnn_condition, cross_validate, forest, forest_input
from fewsound.heads.ridge import Choice, Ridge
from fewsound.model.collection import Collection
from fewsound.model.embedded import hear, load_embedder

SHOTS = (1, 2, 4, 8)


def fixed_detail(collection: Collection, detail: float, draw: Draw, run: Run) -> torch.Tensor:
    head = Ridge(collection.embeddings(draw.train), draw.train, collection.shape).fit(Choice(detail))
    return head(collection.embeddings(draw.test)[:, 0])


def main() -> None:
    options = sets.parser(__doc__, sets.NAMES[:3])
    options.add_argument("--more", type=Path, nargs="*", default=[], help="other encoders, for a row each")
    options.add_argument("--repeats", type=int, default=5, help="draws in each of five folds")
    arguments = options.parse_args()
    for name in arguments.sets:
        print(f"{name}: accuracy % with at most {SHOTS} clips a class")
        compare(sets.load(arguments.corpora, name), [arguments.encoder, *arguments.more], arguments.repeats)


def compare(data: sets.Set, encoders: Sequence[Path | None], repeats: int) -> None:
    for number, encoder in enumerate(encoders):
        embedder = load_embedder(encoder)
        heard = [hear(embedder, *sound, forest_input(*sound)) for sound in data.of(data.clips)]
        collection = Collection(embedder, data.clips, heard)
        methods: dict[str, Classify] = {str(encoder or "shipped"): closed_form(collection.embeddings, collection.shape)}
        if not number:
            methods |= {f"  detail fixed at {detail}": partial(fixed_detail, collection, detail) for detail in (0, 3)}
            methods["forest"] = forest(collection, 0)
        for title, method in methods.items():
            cells = [replace(cnn_condition(collection.shape), shots=shots) for shots in SHOTS]
            errors = [cross_validate(data.clips, cell, method, 0, repeats).cer for cell in cells]
            right = [100 - cer.value for cer in errors if cer]
            print(f"  {title:28}", *(f"{value:5.1f}" for value in right), f" mean {np.mean(right):.1f}", flush=True)


if __name__ == "__main__":
    main()
