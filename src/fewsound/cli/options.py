"""The subcommands of `fewsound` and their options; those of `detect` are in detect_options.py."""

import argparse
from pathlib import Path
from typing import TypeAlias

from fewsound.program import Parser

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"

DATA = (
    "a folder with a folder for each class, recordings with Audacity labels or Raven tables, a CSV with path and "
    "label, or a Kaldi data directory; for an alarm, a folder or a file of normal sound"
)
MODEL = "a model folder"
JSON = "print a JSON object on each line"


def add_command(commands: Commands, name: str, purpose: str, first: str, explanation: str) -> Parser:
    """Add the subcommand that `fewsound.cli.<name>.run` implements, with its first positional argument."""
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    command.add_argument(first, type=str if first == "source" else Path, metavar=first.upper(), help=explanation)
    return command


def add_encoder(command: Parser, text: str = "the model's own function, or its Hugging Face folder if moved") -> None:
    command.add_argument("--encoder", action="append", default=[], metavar="E", help=text)


def add_commands(commands: Commands) -> None:
    add_command(commands, "check", "look for faults in labelled recordings", "data", DATA)

    train = add_command(
        commands, "train", "train a classifier, detector or alarm, and estimate its error", "data", DATA
    )
    train.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder, or a model to replace")
    update = add_command(commands, "update", "add clips or classes to a model, or remove a class", "model", MODEL)
    update.add_argument("data", type=Path, nargs="?", metavar="DATA", help="the new clips, in a form that train reads")
    update.add_argument("--remove", action="append", default=[], metavar="LABEL", help="a class; may be repeated")
    evaluate = add_command(
        commands, "evaluate", "cross-validate or test a model, and report the mistakes", "data", DATA
    )
    evaluate.add_argument("--model", type=Path, help="test this stored model, instead of cross-validating")
    evaluate.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with the wrong clips in it")
    evaluate.add_argument(
        "--transductive", action="store_true", help="let the test clips, without labels, be among the unlabelled clips"
    )
    for command in (train, evaluate):
        add_encoder(
            command, "procedural (default), a folder, a Hugging Face name or module:function; several are joined"
        )
    add_encoder(update)
    for command in (train, update, evaluate):
        command.add_argument(
            "--unlabelled", type=Path, metavar="DIR", help="more sound, without labels, which improves a classifier"
        )
        command.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds; default: %(default)s")
        command.add_argument("--skip-bad", action="store_true", help="leave out, and list, clips that cannot be read")
        command.add_argument(
            "--allow-leaks", action="store_true", help="score clips that leak from training into testing"
        )

    command = add_command(commands, "classify", "name the class of each file", "model", MODEL)
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help="audio files, or folders of them")
    command.add_argument("--json", action="store_true", help=JSON)
    command.add_argument("--unknown", action="store_true", help='answer "unknown" for a sound unlike every class')
    command.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help='answer "unknown" above this novelty, from 0 to 1; it keeps about this share of the known sounds',
    )
    add_encoder(command)

    command = add_command(commands, "export", "write a model for use without fewsound", "model", MODEL)
    choice = command.add_mutually_exclusive_group(required=True)
    choice.add_argument("--onnx", type=Path, metavar="FILE", help="a cnn, with its front end, for onnxruntime")
    choice.add_argument("--nnet1", type=Path, metavar="FILE", help="a dnn, for Kaldi")

    sources = "procedural, words, color5, pcolor50, expcolor50, expcolor100 or demo"
    command = add_command(
        commands, "synth", "write generated sounds to listen to, a folder per class", "source", sources
    )
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    command.add_argument("--clips-per-class", type=int, default=2, metavar="N", help="default: %(default)s")
    command.add_argument("--seconds", type=float, default=5, help="length of a clip; default: %(default)s")
    command.add_argument("--rate", type=int, default=44100, metavar="HZ", help="default: %(default)s")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    command.add_argument("--violet", choices=["comb", "difference"], default="comb", help="default: the paper's comb")
