"""The subcommands of `fewsound` and their options; those of `detect` are in detect_options.py."""

import argparse
from pathlib import Path
from typing import TypeAlias

from fewsound.program import Parser

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"

DATA = (
    "a folder with a subfolder for each class, recordings with Audacity labels or Raven tables, a CSV file with the "
    "columns path and label, or a Kaldi data directory; for an alarm, a folder or a file of normal sound"
)
MODEL = "a model folder"
JSON = "print each result as a JSON object on its own line"
SAME_ENCODER = "needed only if the model was trained with your own function, or a Hugging Face folder that has moved"


def add_command(commands: Commands, name: str, purpose: str, first: str, explanation: str) -> Parser:
    """Add the subcommand that `fewsound.cli.<name>.run` implements, with its first positional argument."""
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    command.add_argument(first, type=str if first == "source" else Path, metavar=first.upper(), help=explanation)
    return command


def add_encoder(command: Parser, text: str = SAME_ENCODER) -> None:
    command.add_argument("--encoder", action="append", default=[], metavar="E", help=text)


def add_commands(commands: Commands) -> None:
    add_command(commands, "check", "look for problems in the data before training", "data", DATA)

    train = add_command(
        commands, "train", "train a classifier, detector or alarm, and estimate its error", "data", DATA
    )
    train.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="MODEL",
        help="where to save the model: a new or empty folder, or a model to replace",
    )
    update = add_command(commands, "update", "add clips or classes to a model, or remove a class", "model", MODEL)
    update.add_argument("data", type=Path, nargs="?", metavar="DATA", help="new clips, in any form that train reads")
    update.add_argument(
        "--remove", action="append", default=[], metavar="LABEL", help="remove this class; you can repeat the option"
    )
    evaluate = add_command(
        commands, "evaluate", "estimate the error by cross-validation, or test a stored model", "data", DATA
    )
    evaluate.add_argument("--model", type=Path, help="test this stored model, instead of cross-validating")
    evaluate.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="write a report, which includes the audio of misclassified clips",
    )
    evaluate.add_argument("--transductive", action="store_true", help="also use the test clips as unlabelled sound")
    for command in (train, evaluate):
        add_encoder(
            command,
            "the encoder: procedural (default), a folder, a Hugging Face name or module:function; "
            "repeat the option to join several",
        )
    add_encoder(update)
    for command in (train, update, evaluate):
        command.add_argument(
            "--unlabelled", type=Path, metavar="DIR", help="also learn from the unlabelled sound in DIR"
        )
        command.add_argument(
            "--seed",
            type=int,
            default=0,
            metavar="N",
            help="random seed that assigns clips to folds; default: %(default)s",
        )
        command.add_argument(
            "--skip-bad", action="store_true", help="list and skip unreadable clips instead of stopping"
        )
        command.add_argument(
            "--allow-leaks", action="store_true", help="score test clips even if their sound was also used in training"
        )

    command = add_command(commands, "classify", "print the class of each audio file", "model", MODEL)
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help="audio files, or folders of them")
    command.add_argument("--json", action="store_true", help=JSON)
    command.add_argument("--unknown", action="store_true", help='answer "unknown" for a sound that fits no class')
    command.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help='answer "unknown" if the novelty, from 0 to 1, is above T; about this share of known sounds is accepted. '
        "Default with --unknown: 0.9; for an alarm: 0.975",
    )
    add_encoder(command)

    command = add_command(commands, "export", "write a model for use without fewsound", "model", MODEL)
    choice = command.add_mutually_exclusive_group(required=True)
    choice.add_argument("--onnx", type=Path, metavar="FILE", help="write the whole model as one file for onnxruntime")
    choice.add_argument("--nnet1", type=Path, metavar="FILE", help="write a recipe's dnn in Kaldi's nnet1 format")

    sources = "procedural, words, color5, pcolor50, expcolor50, expcolor100 or demo"
    command = add_command(
        commands, "synth", "write generated example sounds, in a folder for each class", "source", sources
    )
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    command.add_argument(
        "--clips-per-class", type=int, default=2, metavar="N", help="clips to write; default: %(default)s"
    )
    command.add_argument("--seconds", type=float, default=5, help="length of each clip; default: %(default)s")
    command.add_argument("--rate", type=int, default=44100, metavar="HZ", help="sample rate; default: %(default)s")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="random seed; default: %(default)s")
    command.add_argument(
        "--violet",
        choices=["comb", "difference"],
        default="comb",
        help="violet noise as in Inoue and Goto's equation (comb, the default), or with a smooth spectrum",
    )
