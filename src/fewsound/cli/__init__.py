"""The `fewsound` command. Each subcommand has a module with a `run`, imported late so that --help is quick."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fewsound import __version__
from fewsound.cli.detect_options import add_detect
from fewsound.cli.options import add_commands
from fewsound.program import Parser, program


def _parser() -> Parser:
    parser = Parser("fewsound", description="Sound classifiers from a few recordings.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    add_commands(commands)
    add_detect(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None and sys.getfilesystemencoding() != "utf-8":  # names are UTF-8, as they are in the recipes
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    arguments = vars(_parser().parse_args(argv))
    with program():
        import_module(f"fewsound.cli.{arguments.pop('command')}").run(**arguments)
