"""The options of `fewsound detect`."""

from pathlib import Path

from fewsound.cli.options import JSON, MODEL, Commands, add_command, add_encoder


def add_detect(commands: Commands) -> None:
    command = add_command(commands, "detect", "find events in long recordings or in a live stream", "model", MODEL)
    add = command.add_argument
    add("inputs", type=Path, nargs="+", metavar="FILE", help="audio files, folders, a named pipe, or - for stdin")
    lowest = "the lowest confidence to report, from 0 to 1; default: 0.5, or an alarm's own threshold"
    add("--threshold", type=float, metavar="T", help=lowest)
    layout = command.add_mutually_exclusive_group()
    layout.add_argument(
        "--format",
        choices=["audacity", "raven", "csv"],
        help="output format; default: start, end and label, which Audacity can import",
    )
    layout.add_argument("--json", action="store_true", help=JSON)
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="write a file for each recording in DIR; a rerun skips finished recordings",
    )
    add(
        "--rate",
        type=int,
        metavar="HZ",
        help="read the stream as raw 16-bit little-endian mono at this sample rate, unless it has a WAV header",
    )
    add("--nj", type=int, metavar="N", help="number of recordings to scan in parallel; default: one for each core")
    add(
        "--cmd",
        default="local",
        help="with --out, the job launcher: local (default), slurm, or one of Kaldi's, such as queue.pl",
    )
    add_encoder(command)
