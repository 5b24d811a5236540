"""A job's log, in Kaldi's style, and the parts of it that are printed."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from pathlib import Path

from fewsound.errors import FewsoundError

PROGRESS_SECONDS = 15
SHOWN_LINES = 12

log = logging.getLogger("fewsound")


class Progress(logging.Handler):
    """Prints a job's warnings, and one line of its log every PROGRESS_SECONDS."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.job, self.shown = name, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        due = time.monotonic() - self.shown > PROGRESS_SECONDS
        if record.levelno == logging.WARNING or (record.levelno == logging.INFO and due):
            self.shown = time.monotonic()
            print_line(f"  {self.job}: {record.getMessage()}")


def print_line(line: str) -> None:
    print(line + "\n", end="", flush=True)  # one write, so that workers' lines do not interleave


def progress_stream(to_stderr: bool) -> AbstractContextManager[object]:
    """A block in which printed lines go to standard error, if that is asked for."""
    return redirect_stdout(sys.stderr) if to_stderr else nullcontext()


def run_logged(work: Callable[[], None], name: str, path: Path) -> str:
    """Do a job's work with a timed log; return what went wrong, if anything did."""
    logging.raiseExceptions = False  # a full disk is reported once, by the job
    level = log.level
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
        expected = isinstance(error, FewsoundError | OSError)
        problem = str(error) if expected else repr(error)
        log.error("%s", problem, exc_info=not expected)
    except KeyboardInterrupt:
        problem = "interrupted"
        raise
    finally:
        seconds = time.monotonic() - started
        log.debug("# Ended (code %d) at %s, elapsed time %.0f seconds", bool(problem), time.ctime(), seconds)
        log.setLevel(level)
        for handler in handlers:
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()
    return problem


def tail(path: Path, already_shown: str) -> list[str]:
    """The last lines of a log's latest attempt, without those that are in `already_shown`."""
    if not path.is_file():
        return []
    latest = path.read_text("utf-8", "replace").rpartition("\n#\n")[2]
    lines = [f"| {line}" for line in latest.splitlines() if line.strip() not in already_shown]
    return [f"log: {path}", *lines[-SHOWN_LINES:]]
