"""The parts that a report is made of, and their forms in plain text, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabulate import tabulate

from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.summary import Summary

INCOMPLETE = "* incomplete: the runs finished, of those planned, are in brackets."
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


@dataclass(frozen=True)
class Table:
    """A table whose cells are already formatted. `name` is the stem of its files."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    note: str = ""

    @property
    def lines(self) -> list[list[str]]:
        """The header and the rows, as strings."""
        return [[str(cell) for cell in row] for row in (self.header, *self.rows)]

    @property
    def footer(self) -> str:
        """The note, and the legend of the mark for incomplete cells if any has it."""
        marked = any("* [" in cell for line in self.lines for cell in line)
        return f"{self.note} {INCOMPLETE if marked else ''}".strip()

    def without(self, columns: Sequence[int]) -> "Table":
        """The same table, less the columns at these positions."""
        kept = [number for number in range(len(self.header)) if number not in columns]
        return replace(self, header=[self.header[n] for n in kept], rows=[[row[n] for n in kept] for row in self.rows])

    def without_constant(self, name: str) -> "Table":
        """The same table, less the column of this name if all rows agree in it."""
        column = self.header.index(name)
        return self.without([column]) if len({row[column] for row in self.rows}) == 1 else self

    def text(self) -> str:
        """For a terminal. Cells are never parsed as numbers, so a class called 007 stays 007."""
        cells = [[terminal_text(cell) for cell in line] for line in self.lines]
        return "\n".join([self.title, tabulate(cells, tablefmt="plain", disable_numparse=True), self.footer, ""])

    def markdown(self) -> str:
        """A section with a heading and a pipe table."""
        header, *rows = ["| " + " | ".join(map(markdown_text, line)) + " |" for line in self.lines]
        table = "\n".join([header, "|" + "---|" * len(self.header), *rows])
        return "\n\n".join(filter(None, [f"## {self.title}", table, markdown_text(self.footer)]))

    def latex(self) -> str:
        """A tabular environment, with the title and the footer as comments."""
        # The braces keep a leading [ or * from being read as part of the \\ before it.
        header, *rows = ["{}" + " & ".join(map(_latex_text, line)) + r" \\" for line in self.lines]
        begin = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        body = [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([f"% {self.title}", *body, f"% {self.footer}", ""])


@dataclass(frozen=True)
class Picture:
    """A figure. `name` is the stem of its file."""

    name: str
    title: str
    png: bytes
    note: str = ""

    def markdown(self) -> str:
        """A section that shows the file in report/."""
        return f"## {self.title}\n\n![{self.title}](report/{self.name}.png)\n\n{markdown_text(self.note)}".rstrip()


@dataclass(frozen=True)
class Matrix:
    """Counts with a row for each true class, and a column for each answer. Only the HTML page shows it.

    The first answers are the classes themselves, in the same order.
    """

    title: str
    classes: Sequence[str]
    answers: Sequence[str]
    counts: Sequence[Sequence[int]]
    note: str


def terminal_text(text: str) -> str:
    """Spell out control characters, which would break a line or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def markdown_text(text: str) -> str:
    """Escape what could be markup. An underscore inside a word cannot."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", lambda match: "\\" + match[0], text)


def _latex_text(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def marked(summary: Summary | None, accuracy: bool = False) -> str:
    """A condition's CER or accuracy, with a mark if some of its runs are missing."""
    if summary is None:
        return "-"
    value = f"{100 - summary.cer.value if accuracy else summary.cer.value:.2f}" if summary.cer else "-"
    return value if summary.complete else f"{value}* [{len(summary.scores)}/{summary.planned}]"


def beside(measured: str, published: float | None) -> str:
    """A measured value, with the published one in parentheses if there is one."""
    return measured if published is None else f"{measured} ({published:.2f})"


def interval(estimate: Estimate | None, sign: str = "") -> str:
    """The ends of an estimate's interval; `sign` is "+" for a difference."""
    return f"{estimate.low:{sign}.1f} to {estimate.high:{sign}.1f}" if estimate else "-"
