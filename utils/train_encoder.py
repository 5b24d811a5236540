#!/usr/bin/env python3
"""Train an encoder on procedural sound, as stage 2 does with --encoder retrain. Run it again to resume.

Under torchrun, the processes share each batch.
"""

import logging
import os
from pathlib import Path

from fewsound.engine.machine import find_device
from fewsound.errors import FewsoundError
from fewsound.methods.cnn.jobs import TrainEncoder
from fewsound.program import Parser, program
from fewsound.recipe.settings import Settings


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--config", type=Path, help="YAML that replaces settings in conf/cnn.yaml")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    arguments = parser.parse_args()
    logging.basicConfig(
        format="%(message)s", level=logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR
    )
    with program():
        if arguments.out.exists():
            raise FewsoundError(f"{arguments.out} exists; choose a new folder")
        conf = Settings.load(Path(__file__).resolve().parents[1], "", arguments.config).cnn
        job = TrainEncoder(arguments.out.resolve(), conf.shape, conf.pretrain, arguments.seed)
        job.execute_distributed(find_device(arguments.device))


if __name__ == "__main__":
    main()
