"""Answers as lines of text."""

import re


def tab_separated(*cells: object) -> str:
    """A control character in a name is written as in Python, so that it cannot break the line or drive a terminal."""
    return "\t".join(re.sub(r"[\0-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(cell)) for cell in cells)
