"""Running a model's detector over recordings: one at a time, or one on each core."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from fewsound import audio
from fewsound.data.findings import warning
from fewsound.detection.events import Event
from fewsound.errors import FewsoundError
from fewsound.model.encoder_model import EncoderModel
from fewsound.threads import clip_threads


def warn_of(subject: object, problem: str) -> None:
    tqdm.write(str(warning(f"{subject} {problem}")), sys.stderr)


@dataclass
class Scan:
    """One pass over a recording.

    Attributes:
        rate: The recording's sample rate, once it is open.
        seconds: How much of it was read.
        fault: Why it could not be read to its end, if so. The events up to that point are still found.
        events: What `scan_all` or `run` found.
    """

    path: Path
    rate: int = 0
    seconds: float = 0.0
    fault: str = ""
    events: list[Event] = field(default_factory=list)

    def find(
        self, model: EncoderModel, threshold: float | None, on_block: Callable[["Scan"], object]
    ) -> Iterator[Event]:
        """Yield the events as they are found, and call `on_block` as the reading advances."""
        try:
            with audio.open_stream(audio.file_location(self.path)) as stream:
                self.rate = stream.rate
                blocks = self._until_fault(stream.blocks, on_block)
                yield from model.detect(stream.rate, blocks, threshold, partial(warn_of, self.path))
        except FewsoundError as error:
            self.fault = str(error)

    def run(self, model: EncoderModel, threshold: float | None, on_block: Callable[["Scan"], object]) -> "Scan":
        self.events = list(self.find(model, threshold, on_block))
        return self

    def _until_fault(
        self, blocks: Iterator[audio.Samples], on_block: Callable[["Scan"], object]
    ) -> Iterator[audio.Samples]:
        try:
            for block in blocks:
                self.seconds += len(block) / self.rate
                on_block(self)
                yield block
        except FewsoundError as error:
            self.fault = str(error)


def load_detecting_model(folder: Path, with_training_set: bool = False, encoder: Sequence[str] = ()) -> EncoderModel:
    """Load a model, and refuse one that cannot detect before any recording is opened."""
    model = EncoderModel.load(folder, with_training_set, encoder)
    model.stream(16000, warn=lambda _: None)
    if not (model.detector or model.stream_alarm):
        weaker = "is from a recipe or from fewsound 0.3; one from `fewsound train` detects far better and faster"
        warn_of(folder, weaker)
    return model


class _Cancelled(Exception):
    """Ends a scan whose result nobody waits for."""


class Progress:
    """A bar on a terminal's standard error, with the recordings finished and the minutes of sound read."""

    def __init__(self, recordings: int) -> None:
        self._bar = tqdm(desc="scanning", total=recordings, unit="file", leave=False, delay=2, disable=None, miniters=0)
        self._read: dict[int, float] = {}  # seconds, by scan in progress
        self._finished_seconds = 0.0
        self._lock, self._closed = threading.Lock(), False

    def advance(self, scan: Scan, finished: bool = False) -> None:
        with self._lock:
            if self._closed:
                raise _Cancelled
            self._read[id(scan)] = scan.seconds
            if finished:
                self._finished_seconds += self._read.pop(id(scan))
            minutes = (self._finished_seconds + sum(self._read.values())) / 60
            self._bar.set_postfix_str(f"{minutes:,.0f} min of sound", refresh=False)
            self._bar.update(finished)

    def print(self, text: str) -> None:
        """Write to standard output without mixing the text with the bar."""
        with self._lock:
            self._bar.clear()
            print(text, end="", flush=True)

    def close(self) -> None:
        """Remove the bar, and stop the scans that still report to it."""
        with self._lock, suppress(OSError):
            self._closed = True
            self._bar.close()


@contextmanager
def scan_all(
    model: EncoderModel,
    paths: Sequence[Path],
    threshold: float | None,
    on_finish: Callable[[Scan], object] = lambda scan: None,
) -> Iterator[tuple[Iterator[Scan], Progress]]:
    """Scan a recording on each of torch's threads, and give the results in order.

    `on_finish` runs on a scan's thread as soon as it ends, even if an earlier, longer recording is still being read.
    """
    progress = Progress(len(paths))

    def scan_one(path: Path) -> Scan:
        scan = Scan(path).run(model, threshold, progress.advance)
        on_finish(scan)
        progress.advance(scan, finished=True)
        return scan

    with clip_threads() as pool:
        try:
            yield pool.results(partial(scan_one, path) for path in paths), progress
        finally:
            progress.close()
