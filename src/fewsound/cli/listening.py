"""Detection on a live stream."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from fewsound import audio
from fewsound.cli.event_formats import EventFormatter
from fewsound.cli.scanning import warn_of
from fewsound.detection.events import Event
from fewsound.errors import FewsoundError
from fewsound.model.encoder_model import EncoderModel


def listen(
    model: EncoderModel, path: Path, raw_rate: int | None, threshold: float | None, formatter: EventFormatter
) -> None:
    """Print each event at once. However the stream ends, the event in progress is printed too."""
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(audio.open_stream(audio.file_location(path), raw_rate))
        except FewsoundError as error:
            raise FewsoundError(f"{error}. Raw samples need --rate") if raw_rate is None else error from None
        detector = model.stream(stream.rate, threshold, partial(warn_of, "the stream"))

        def show(events: Iterable[Event]) -> None:
            for event in events:
                print(formatter.line(event, str(path), stream.rate), end="", flush=True)

        print(formatter.header(), end="", flush=True)
        try:
            for block in stream.blocks:
                with _interrupts_deferred():
                    show(detector.push(block))
        finally:
            with _interrupts_deferred():
                show(detector.finish())


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold back the first Ctrl-C until the block ends, so that it cannot leave the detector half updated."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    interrupting = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    interrupted = False

    def defer(number: int, frame: object) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True

    for number in interrupting:
        signal.signal(number, defer)
    try:
        yield
    finally:
        for number in interrupting:
            signal.signal(number, signal.default_int_handler)
    if interrupted:
        raise KeyboardInterrupt
