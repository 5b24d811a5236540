"""A job's log, in Kaldi's style, and what of it is shown."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewsound.errors import FewsoundError

PROGRESS_SECONDS = 15
SHOWN_LINES = 12

log = logging.getLogger("fewsound")


class Progress(logging.Handler):
    """Shows a job's warnings, and now and then a line of its log."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.job, self.shown = name, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        due = time.monotonic() - self.shown > PROGRESS_SECONDS
        if record.levelno == logging.WARNING or (record.levelno == logging.INFO and due):
            self.shown = time.monotonic()
            say(f"  {self.job}: {record.getMessage()}")


def say(line: str) -> None:
    print(line + "\n", end="", flush=True)  # one write, so that workers' lines do not interleave


def log_path(exp: Path, name: str) -> Path:
    return exp / "log" / f"{name.removeprefix('exp/')}.log"


def logged(work: Callable[[], None], name: str, path: Path) -> str:
    """Do a job's work with a timed log; return what went wrong, if anything did."""
    logging.raiseExceptions = False  # a full disk is reported once, by the job
    log.setLevel(logging.DEBUG)
    handlers: list[logging.Handler] = [Progress(name)]
    started, problem = time.monotonic(), ""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(path, encoding="utf-8"))
        log.handlers += handlers
        log.debug("# %s\n# Started at %s\n#", name, time.ctime())
        work()
    except Exception as error:
        foreseen = isinstance(error, FewsoundError | OSError)
        problem = str(error) if foreseen else repr(error)
        log.error("%s", problem, exc_info=not foreseen)
    except KeyboardInterrupt:
        problem = "interrupted"
        raise
    finally:
        seconds = time.monotonic() - started
        log.debug("# Ended (code %d) at %s, elapsed time %.0f seconds", bool(problem), time.ctime(), seconds)
        for handler in handlers:
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()
    return problem


def tail(path: Path, said: str) -> list[str]:
    """The last lines of a log's latest attempt, without those that are in `said`."""
    if not path.is_file():
        return []
    latest = path.read_text("utf-8", "replace").rpartition("\n#\n")[2]
    lines = [f"| {line}" for line in latest.splitlines() if line.strip() not in said]
    return [f"log: {path}", *lines[-SHOWN_LINES:]]
