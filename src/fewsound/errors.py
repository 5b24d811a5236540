"""Errors that the user can mend, and how programs report them."""

import difflib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class FewsoundError(ValueError):
    """Bad input or a missing prerequisite. The message is written for the user."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid word nearest to `word`, or all of them when none is near."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Valid: {', '.join(names)}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def refuse_all(what: str, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, if there is any."""
    if problems:
        raise FewsoundError("\n  ".join([f"{what} ({len(problems)}):", *problems]))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End a program with a message instead of a traceback."""
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (FewsoundError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
