#!/usr/bin/env python3
"""Train an encoder on procedural sound, as stage 2 does with --encoder retrain. Run it again to resume."""

import argparse
import logging
from pathlib import Path

from fewsound.errors import FewsoundError, exit_on_error
from fewsound.recipe.encoder_jobs import TrainEncoder
from fewsound.recipe.machine import find_device
from fewsound.recipe.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--config", type=Path, help="YAML that replaces settings in conf/cnn.yaml")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    with exit_on_error():
        if arguments.out.exists():
            raise FewsoundError(f"{arguments.out} exists; choose a new folder")
        conf = Settings.load(Path(__file__).resolve().parents[1], "", arguments.config).cnn
        job = TrainEncoder(arguments.out.resolve(), conf.shape, conf.pretrain, arguments.seed)
        job.execute(find_device(arguments.device))


if __name__ == "__main__":
    main()
