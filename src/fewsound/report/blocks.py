"""Tables and figures, and their forms in plain text, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.summary import Summary

INCOMPLETE = "* incomplete: the runs finished, of those planned, are in brackets."
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    note: str = ""

    @property
    def lines(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in (self.header, *self.rows)]

    @property
    def footer(self) -> str:
        marked = any("* [" in cell for line in self.lines for cell in line)
        return f"{self.note} {INCOMPLETE if marked else ''}".strip()

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.lines, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in self.lines]
        return "\n".join([self.title, *lines, self.footer, ""])

    def markdown(self) -> str:
        header, *rows = ["| " + " | ".join(map(markdown_text, line)) + " |" for line in self.lines]
        table = "\n".join([header, "|" + "---|" * len(self.header), *rows])
        return "\n\n".join(filter(None, [f"## {self.title}", table, markdown_text(self.footer)]))

    def latex(self) -> str:
        # The braces keep a leading [ or * from being read as part of the \\ before it.
        header, *rows = ["{}" + " & ".join(map(_latex_text, line)) + r" \\" for line in self.lines]
        begin = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        body = [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([f"% {self.title}", *body, f"% {self.footer}", ""])


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    png: bytes
    note: str = ""

    def markdown(self) -> str:
        return f"## {self.title}\n\n![{self.title}](report/{self.name}.png)\n\n{markdown_text(self.note)}".rstrip()


@dataclass(frozen=True)
class Matrix:
    """Counts by true class, then by answer. Only the HTML page shows it."""

    title: str
    labels: Sequence[str]
    counts: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    predicted: str
    png: bytes
    mp3: bytes


@dataclass(frozen=True)
class Gallery:
    """Only the HTML page shows it."""

    title: str
    mistakes: Sequence[Mistake]
    note: str


def markdown_text(text: str) -> str:
    """Escape what could be markup. An underscore inside a word cannot."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", lambda match: "\\" + match[0], text)


def _latex_text(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def marked(summary: Summary | None, accuracy: bool = False) -> str:
    """A cell's CER or accuracy, with a mark if some of its runs are missing."""
    if summary is None:
        return "-"
    value = f"{100 - summary.cer.value if accuracy else summary.cer.value:.2f}" if summary.cer else "-"
    return value if summary.complete else f"{value}* [{len(summary.scores)}/{summary.planned}]"


def beside(measured: str, published: float | None) -> str:
    return measured if published is None else f"{measured} ({published:.2f})"


def interval(estimate: Estimate | None, sign: str = "") -> str:
    return f"{estimate.low:{sign}.1f} to {estimate.high:{sign}.1f}" if estimate else "-"
