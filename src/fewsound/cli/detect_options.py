"""The options of `fewsound detect`."""

from pathlib import Path

from fewsound.cli.options import JSON, MODEL, Commands, add_command, add_encoder


def add_detect(commands: Commands) -> None:
    command = add_command(commands, "detect", "list the timed events in long recordings, or live", "model", MODEL)
    add = command.add_argument
    add("inputs", type=Path, nargs="+", metavar="FILE", help="audio files or folders; or a named pipe, or - for stdin")
    lowest = "the lowest confidence to report, from 0 to 1; default: 0.5, or an alarm's own threshold"
    add("--threshold", type=float, metavar="T", help=lowest)
    layout = command.add_mutually_exclusive_group()
    layout.add_argument(
        "--format", choices=["audacity", "raven", "csv"], help="default: start, end and label, as for Audacity"
    )
    layout.add_argument("--json", action="store_true", help=JSON)
    add("--out", type=Path, metavar="DIR", help="write a file for each recording; a rerun skips those that are done")
    add(
        "--rate",
        type=int,
        metavar="HZ",
        help="the stream is raw 16-bit little-endian mono at this rate, unless it has a WAV header",
    )
    add("--nj", type=int, metavar="N", help="recordings to scan at a time; default: one for each core")
    add("--cmd", default="local", help="with --out, where to scan: local (default), slurm, or Kaldi's queue.pl etc.")
    add_encoder(command)
