"""What every program of the project does as it starts and ends."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NoReturn

from fewsound.errors import FewsoundError, suggest

# An idle OpenMP thread spins for tens of microseconds before it sleeps. Sleeping at once would slow training steps.
SPINS = "3000"


class Parser(argparse.ArgumentParser):
    """An ArgumentParser that answers an unknown option with the nearest known one."""

    words: Sequence[str] = ()  # those being parsed
    has_subcommands = False

    def add_subparsers(self, **keywords: Any) -> Any:
        self.has_subcommands = True
        return super().add_subparsers(**keywords)

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        self.words = sys.argv[1:] if args is None else args
        namespace, unknown = super().parse_known_args(args, namespace)
        if message := self._misspelling(unknown):
            super().error(message)
        return namespace, unknown

    def error(self, message: str) -> NoReturn:
        """A misspelt option is named first, as it often causes the other error."""
        super().error(self._misspelling(self.words) or message)

    def _misspelling(self, words: Sequence[str]) -> str:
        """A message about the first of `words` that looks like an option and is not in the help."""
        names = [word.partition("=")[0] for word in takewhile(lambda word: word != "--", words)]
        names = [name for name in names if name.startswith("--") and " " not in name]
        if self.has_subcommands or not names:
            return ""
        known = set(re.findall(r"--[\w-]+", self.format_help()))
        matches = str.startswith if self.allow_abbrev else str.__eq__
        unknown = [name for name in names if not any(matches(option, name) for option in known)]
        return f"unknown option {unknown[0]}. {suggest(unknown[0], known)}" if unknown else ""


@contextmanager
def program() -> Iterator[None]:
    """End with a message instead of a traceback, and print UTF-8 in any locale."""
    if "OMP_WAIT_POLICY" not in os.environ:  # torch's idle threads would spin for milliseconds, and slow other programs
        os.environ.setdefault("GOMP_SPINCOUNT", SPINS)
    gc.set_threshold(50_000)  # importing torch, and exiting, would spend 0.3 s looking for cycles
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (FewsoundError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
