"""The `fewsound` command. Each subcommand imports what it needs, so that --help is quick."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fewsound import __version__
from fewsound.errors import FewsoundError, exit_on_error, suggest


def synth(arguments: argparse.Namespace) -> None:
    from fewsound.synthesis.generator import SynthesisSettings
    from fewsound.synthesis.sources import ALL

    if arguments.source not in ALL:
        raise FewsoundError(f"unknown source '{arguments.source}'. {suggest(arguments.source, ALL)}")
    if not 8000 <= arguments.rate <= 384000:
        raise FewsoundError(f"--rate is in Hz, from 8000 to 384000, not {arguments.rate}")
    values = {name: getattr(arguments, name) for name in SynthesisSettings.model_fields}
    settings, generator = SynthesisSettings.parse(values, "synth"), ALL[arguments.source]

    from fewsound.report.examples import SHEET, write_examples

    write_examples(generator, arguments.out, arguments.rate, settings, arguments.seed)
    print(f"wrote {len(generator.classes) * settings.clips_per_class} clips, and {SHEET}, to {arguments.out}")


def export(arguments: argparse.Namespace) -> None:
    from fewsound.models.nnet1 import export_nnet1
    from fewsound.models.store import Model

    print("wrote", *export_nnet1(Model.load(arguments.model), arguments.nnet1), sep="\n  ")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fewsound", description="Sound classifiers from a few recordings.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("synth", help="write generated sounds to listen to, a folder per class")
    command.set_defaults(run=synth)
    command.add_argument("source", metavar="SOURCE", help="color5, pcolor50, expcolor50, expcolor100 or demo")
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    command.add_argument("--clips-per-class", type=int, default=2, metavar="N", help="default: %(default)s")
    command.add_argument("--seconds", type=float, default=5, help="length of a clip; default: %(default)s")
    command.add_argument("--rate", type=int, default=44100, metavar="HZ", help="default: %(default)s")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    command.add_argument("--violet", choices=["comb", "difference"], default="comb", help="default: the paper's comb")

    command = commands.add_parser("export", help="write a trained DNN in Kaldi's nnet1 format")
    command.set_defaults(run=export)
    command.add_argument("model", type=Path, metavar="MODEL", help="a model folder from stage 3")
    command.add_argument("--nnet1", type=Path, required=True, metavar="FILE")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    with exit_on_error():
        arguments.run(arguments)
