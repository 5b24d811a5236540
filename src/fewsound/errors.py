"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable, Sequence


class FewsoundError(ValueError):
    """Bad input or a missing prerequisite. The message is written for the user."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid word nearest to `word`, or all of them when none is near."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Valid: {', '.join(names)}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def refuse_all(what: str, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, if there is any."""
    if problems:
        raise FewsoundError("\n  ".join([f"{what} ({len(problems)}):", *problems]))
