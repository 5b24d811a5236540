"""fewsound detect"""

import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import torch

from fewsound.cli.archive import ArchiveScan, output_names
from fewsound.cli.event_formats import SUFFIXES, EventFormatter
from fewsound.cli.listening import listen
from fewsound.cli.scanning import Progress, Scan, load_detecting_model, scan_all
from fewsound.data.folders import audio_files, other_files
from fewsound.engine.options import LaunchOptions
from fewsound.engine.run_lock import interrupt_on_termination
from fewsound.errors import FewsoundError, refuse_all
from fewsound.model.encoder_model import EncoderModel

UNFINISHED = "recordings that were not scanned to their end"


def run(
    model: Path,
    inputs: Sequence[Path],
    threshold: float | None,
    format: str | None,
    json: bool,
    out: Path | None,
    rate: int | None,
    nj: int | None,
    cmd: str,
    encoder: Sequence[str],
) -> None:
    """Good recordings are scanned; the others are named at the end."""
    live, several = any(map(_is_stream, inputs)), len(inputs) > 1 or inputs[0].is_dir()
    mistakes = {
        "--threshold must be from 0 to 1": threshold is not None and not 0 <= threshold <= 1,
        "--nj must be 1 or more": nj is not None and nj < 1,
        "a stream must be the only input, and its events are printed, so it takes no --out": live and (several or out),
        "--rate is for raw samples on standard input (-) or in a named pipe": rate is not None and not live,
        "--cmd needs --out": cmd != "local" and not out,
        f"--out must be a folder, and {out} is a file": out and out.is_file(),
        "an Audacity label track holds one recording; add --out DIR": format == "audacity" and several and not out,
    }
    if mistake := next((message for message, made in mistakes.items() if made), None):
        raise FewsoundError(mistake)
    format = "json" if json else format or ("audacity" if out else "text")
    interrupt_on_termination()
    if nj and cmd == "local":
        torch.set_num_threads(nj)
    if out:
        recordings, problems = _recordings(inputs)
        archive = ArchiveScan(
            model, output_names(inputs, recordings, SUFFIXES[format]), out, format, threshold, encoder
        )
        refuse_all(UNFINISHED, problems + archive.run(LaunchOptions(_words(cmd), nj)))
        return
    loaded = load_detecting_model(model, encoder=encoder)
    formatter = EventFormatter(format, loaded.stream_alarm is not None, several)
    if live:
        listen(loaded, inputs[0], rate, threshold, formatter)
    elif several:
        recordings, problems = _recordings(inputs)
        refuse_all(UNFINISHED, problems + _print_several(loaded, recordings, threshold, formatter))
    else:
        _print_one(loaded, inputs[0], threshold, formatter)


def _is_stream(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin") or path.is_fifo()


def _words(cmd: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(cmd)) or ("local",)
    except ValueError as error:
        raise FewsoundError(f"--cmd: {error}") from None


def _recordings(inputs: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The audio files that `inputs` name or hold, each once, and the problems with folders."""
    found, problems = dict[Path, Path](), []
    for path in inputs:
        try:
            inside = audio_files(path) if path.is_dir() else [path]
        except OSError as error:
            problems.append(f"{path}: {error}")
            continue
        found |= {file.absolute(): file for file in inside}
        if not inside:
            problems.append(f"{path}: holds no audio files")
        if path.is_dir() and (remark := other_files(path)):
            print(remark, file=sys.stderr)
    return list(found.values()), problems


def _print_one(model: EncoderModel, path: Path, threshold: float | None, formatter: EventFormatter) -> None:
    scan = Scan(path)
    with closing(Progress(1)) as progress:
        progress.print(formatter.header())
        for event in scan.find(model, threshold, progress.advance):
            progress.print(formatter.line(event, str(path), scan.rate))
    if scan.fault:
        raise FewsoundError(scan.fault)


def _print_several(
    model: EncoderModel, paths: Sequence[Path], threshold: float | None, formatter: EventFormatter
) -> list[str]:
    problems = list[str]()
    with scan_all(model, paths, threshold) as (scans, progress):
        progress.print(formatter.header())
        for scan in scans:
            progress.print("".join(formatter.line(event, str(scan.path), scan.rate) for event in scan.events))
            formatter.elapsed += scan.seconds if scan.events else 0  # Raven opens only the files that a table names
            problems += filter(None, [scan.fault])
    return problems
