#!/usr/bin/env python3
"""Accuracy by clips a class on the development sets, for the forest and for each choice of encoders."""

import numpy as np
import sets
from tabulate import tabulate
from trainer import Trainer, accuracy

from fewsound.cli.experiment import forest_input, forest_trainer
from fewsound.encoders.registry import load_encoder
from fewsound.evaluation import validation

ENCODERS = ["procedural", "openai/whisper-base", "procedural openai/whisper-base"]


def main() -> None:
    options = sets.parser(__doc__, sets.DEVELOPMENT, encoder=False)
    options.add_argument("--encoders", nargs="+", default=ENCODERS, help="a column for each; blanks join encoders")
    options.add_argument("--shots", type=int, nargs="+", default=[1, 8], help="at most this many clips a class")
    options.add_argument("--draws", type=int, default=8, help="in each fold, divided by the root of the shots")
    arguments = options.parse_args()
    encoders, figures = [load_encoder(names.split()) for names in arguments.encoders], {}
    draws = {shots: max(1, int(arguments.draws / shots**0.5)) for shots in arguments.shots}
    for name in arguments.sets:
        data = sets.load(arguments.corpora, name)
        forest = forest_trainer({key: forest_input(*sound) for key, sound in data.sounds.items()}, 0)
        trainers: list[validation.Trainer] = [forest, *(Trainer(encoder, data) for encoder in encoders)]
        figures[name] = [
            [accuracy(trainer, encoders[0], data, *pair) for pair in draws.items()] for trainer in trainers
        ]
    figures["mean"] = np.mean(list(figures.values()), 0).tolist()
    rows = [[name, *(" / ".join(f"{value:.1f}" for value in cell) for cell in row)] for name, row in figures.items()]
    print(f"Accuracy % with at most {' / '.join(map(str, draws))} clips a class")
    print(tabulate(rows, ["set", "forest", *arguments.encoders], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
