"""The options of `fewsound detect`."""

from pathlib import Path

from fewsound.cli.options import JSON, MODEL, Commands, add_command


def add_detect(commands: Commands) -> None:
    command = add_command(commands, "detect", "list the timed events in long recordings", "model", MODEL)
    command.add_argument("file", type=Path, metavar="LONG_FILE")
    command.add_argument("--json", action="store_true", help=JSON)
