#!/usr/bin/env python3
"""Train the word network on generated words. Run it again to resume."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewsound.backend.torch_setup import seeded
from fewsound.encoders.words.encoder import WordEncoder
from fewsound.encoders.words.finishing import finish
from fewsound.encoders.words.network import WordNetwork
from fewsound.encoders.words.settings import WordSettings
from fewsound.encoders.words.training import WordTrainer
from fewsound.engine.job import Job, JobContext
from fewsound.errors import FewsoundError
from fewsound.hashing import derive_seed
from fewsound.methods.base import write_history
from fewsound.program import Parser, program
from fewsound.recipe.settings import read_yaml

DEFAULTS = Path(__file__).resolve().parents[1] / "conf" / "words.yaml"


@dataclass(eq=False)
class TrainWords(Job):
    """Trains a word network on generated words alone, on the CPU."""

    kind = "words/1"

    folder: Path
    settings: WordSettings
    seed: int

    def inputs(self) -> dict[str, Any]:
        return {"shape": self.settings.shape, "training": self.settings.training, "seed": self.seed}

    def run(self, context: JobContext) -> None:
        with seeded(self.seed, "words"):
            trainer = WordTrainer(WordNetwork(self.settings.shape), self.settings.training)
        write_history(context.out, trainer.train(derive_seed(self.seed, "steps"), context.checkpoint))
        with seeded(self.seed, "finish"):
            finish(trainer.network, trainer.utterances, self.settings.training.finishing_batches)
        WordEncoder(trainer.network).save(context.out)


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--config", type=Path, default=DEFAULTS, help="an edited copy of conf/words.yaml")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    with program():
        if arguments.out.exists():
            raise FewsoundError(f"{arguments.out} exists; choose a new folder")
        settings = WordSettings.parse(read_yaml(arguments.config), arguments.config)
        TrainWords(arguments.out.resolve(), settings, arguments.seed).execute()


if __name__ == "__main__":
    main()
