"""What every program of the project does as it starts and ends."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fewsound.errors import FewsoundError, suggest


class Parser(argparse.ArgumentParser):
    """Names the option that is nearest to an unknown one."""

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        known = self._option_string_actions
        for word in sys.argv[1:] if args is None else args:
            name = word.partition("=")[0]
            if word == "--" or self._subparsers:
                break
            if name.startswith("--") and " " not in name and not any(option.startswith(name) for option in known):
                self.error(f"unknown option {name}. {suggest(name, known)}")
        return super().parse_known_args(args, namespace)


@contextmanager
def program() -> Iterator[None]:
    """End with a message instead of a traceback, and print UTF-8 in any locale."""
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
