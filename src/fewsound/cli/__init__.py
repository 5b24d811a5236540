"""The options of `fewsound`. Each subcommand has a module with a `run`, imported late so that --help is quick."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from fewsound import __version__
from fewsound.program import Parser, program

DATA = "a folder with a folder for each class, a CSV with path and label, or a Kaldi data directory"
MODEL = "a model folder"
JSON = "print a JSON object on each line"


def _parser() -> Parser:
    parser = Parser("fewsound", description="Sound classifiers from a few recordings.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def add(name: str, purpose: str, first: str, explanation: str) -> Parser:
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.add_argument(first, type=str if first == "source" else Path, metavar=first.upper(), help=explanation)
        return command

    add("check", "look for faults in labelled recordings", "data", DATA)

    train = add("train", "train a classifier, and estimate its error", "data", DATA)
    train.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder, or a model to replace")
    evaluate = add("evaluate", "cross-validate beside a baseline, and report the mistakes", "data", DATA)
    evaluate.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with the wrong clips in it")
    for command in (train, evaluate):
        command.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds; default: %(default)s")
        command.add_argument("--encoder", type=Path, metavar="DIR", help="instead of the shipped one")
        command.add_argument("--skip-bad", action="store_true", help="leave out, and list, clips that cannot be read")
        command.add_argument("--allow-leaks", action="store_true", help="score folds that share a recording or group")

    command = add("classify", "name the class of each file", "model", MODEL)
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help="audio files, or folders of them")
    command.add_argument("--json", action="store_true", help=JSON)
    command.add_argument("--unknown", action="store_true", help='answer "unknown" for a sound unlike every class')

    command = add("detect", "list the timed events in a long recording, as an Audacity label track", "model", MODEL)
    command.add_argument("file", type=Path, metavar="LONG_FILE")
    command.add_argument("--json", action="store_true", help=JSON)

    formats = add("export", "write a model for use without fewsound", "model", MODEL)
    choice = formats.add_mutually_exclusive_group(required=True)
    choice.add_argument("--onnx", type=Path, metavar="FILE", help="a cnn, with its front end, for onnxruntime")
    choice.add_argument("--nnet1", type=Path, metavar="FILE", help="a dnn, for Kaldi")

    sources = "procedural, color5, pcolor50, expcolor50, expcolor100 or demo"
    command = add("synth", "write generated sounds to listen to, a folder per class", "source", sources)
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    command.add_argument("--clips-per-class", type=int, default=2, metavar="N", help="default: %(default)s")
    command.add_argument("--seconds", type=float, default=5, help="length of a clip; default: %(default)s")
    command.add_argument("--rate", type=int, default=44100, metavar="HZ", help="default: %(default)s")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    command.add_argument("--violet", choices=["comb", "difference"], default="comb", help="default: the paper's comb")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None and sys.getfilesystemencoding() != "utf-8":  # names are UTF-8, as they are in the recipes
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    arguments = vars(_parser().parse_args(argv))
    with program():
        import_module(f"fewsound.cli.{arguments.pop('command')}").run(**arguments)
