"""Clocks for the speed benchmarks, and the recordings that they share."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from fewsound import audio
from fewsound.data.folders import audio_files
from fewsound.errors import FewsoundError
from fewsound.program import Parser

ROOT = Path(__file__).resolve().parents[1]
RUN = ROOT / "run.sh"
FEWSOUND = Path(sys.executable).with_name("fewsound")


def parser(purpose: str | None) -> Parser:
    options = Parser(description=purpose)
    corpora = "a folder with esc10 (class folders) and mini-librispeech in it"
    options.add_argument("corpora", type=lambda text: Path(text).resolve(), help=corpora)
    return options


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(*command: object, cwd: Path | None = None, watch: Callable[[int], object] | None = None) -> None:
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=log, stderr=log) as process:
            while watch and process.poll() is None:
                watch(process.pid)
                time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise FewsoundError(f"{command[0]} failed:\n{log.read()[-2000:].decode(errors='replace')}")


def time_and_memory(*command: object) -> tuple[float, float]:
    """Seconds, and the peak in MB of the resident memory of all the command's processes together."""
    sizes = [0]

    def watch(pid: int) -> None:
        with suppress(psutil.Error):
            top = psutil.Process(pid)
            sizes.append(sum(process.memory_info().rss for process in [top, *top.children(recursive=True)]))

    return seconds(lambda: run(*command, watch=watch)), max(sizes) / 1e6


def recordings(folder: Path) -> list[Path]:
    if not (folder.is_dir() and (paths := audio_files(folder))):
        raise FewsoundError(f"no audio in {folder}")
    return paths


def repeated(paths: list[Path], hours: float, folder: Path) -> list[Path]:
    """Links to `paths`, over and over, up to this much sound."""
    lengths = []
    for path in paths:
        with audio.open_bytes(str(path)) as stream:
            lengths.append(audio.duration(stream, str(path))[0])
    folder.mkdir(parents=True)
    links: list[Path] = []
    total = 0.0
    while total < 3600 * hours:
        number = len(links) % len(paths)
        links.append(folder / f"{len(links):06d}{paths[number].suffix}")
        links[-1].symlink_to(paths[number])
        total += lengths[number]
    return links
