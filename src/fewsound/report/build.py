"""Puts the report together: as plain text, as Markdown and as one HTML file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from fewsound.data.splits import usual_training_clips
from fewsound.evaluation.results import BASELINE, CLEAN, Run
from fewsound.files import write_bytes, write_csv, write_text
from fewsound.report import figures, papers, tables
from fewsound.report.blocks import Picture, Table, markdown_text, terminal_text
from fewsound.report.diagnosis import Diagnosis
from fewsound.report.learning_curve import LearningCurve
from fewsound.report.verdict import Verdict

SHOWN_CONFUSIONS = 3
SHOWN_GROUPS = 12


@dataclass(frozen=True)
class Experiment:
    """All that a report is made from.

    Attributes:
        name: the page's title.
        command: the command that reproduces it.
        facts: lines about the data and the run, warnings among them.
        summaries: the scores of each condition; the baseline's are optional.
        curves: each run's training accuracy by epoch; may be empty.
        published: the papers' values on this corpus; empty for a user's own recordings.
        diagnosis: the one method that the verdict and the close look are about.
    """

    name: str
    command: str
    facts: Sequence[str]
    summaries: tables.Summaries
    curves: Mapping[Run, Sequence[float]]
    published: papers.Published
    diagnosis: Diagnosis


class Report:
    """The tables and figures of an experiment, opened by a verdict in plain words."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, summaries, published = experiment, tables.apart(experiment.summaries), experiment.published
        diagnosis = experiment.diagnosis
        curve = _learning_curve(experiment)
        self.learning_curve = curve.picture(diagnosis.method) if curve else None
        curve = curve if curve and len(curve.points) > 1 else None  # a single point is written as a file, but not shown
        condition = diagnosis.summary.condition
        baseline = summaries.get(condition.baseline) if condition.baseline != condition else None
        self.verdict = Verdict(diagnosis, baseline, curve).points(advice=not published)
        self.error_rates, self.recall = tables.error_rates(summaries), diagnosis.recall().without_constant("clips")
        self.headline = _without_constant_columns(self.error_rates, diagnosis.stored_model)
        self.paired = tables.paired_changes(summaries)
        of_papers = [
            papers.few_shot(summaries, published),
            papers.depth_by_width(summaries, published),
            papers.transfer(summaries, published),
            figures.frozen_layers(summaries, published),
            figures.training_curves(experiment.curves, published),
        ]
        self.of_papers: list[Table | Picture] = list(filter(None, of_papers))
        self.comparisons = [self.paired, *self.of_papers, self.learning_curve if curve else None]
        self.by_group = diagnosis.by_group(SHOWN_GROUPS)
        self.by_class = tables.per_class(summaries)
        confusions = tables.confusions(summaries, SHOWN_CONFUSIONS)
        self.by_method = [self.by_class, *([confusions] if confusions.rows else [])]

    def text(self) -> str:
        """The facts and the error rates, as a recipe prints them."""
        return "\n".join(
            [*self.experiment.facts, "", *(table.text() for table in (self.headline, self.paired) if table)]
        )

    def console(self) -> str:
        """What `fewsound evaluate` prints. The verdict comes last, where a terminal leaves it in view."""
        parts = [self.text(), *(table.text() for table in (self.recall, self.by_group) if table)]
        parts += [self.learning_curve.note + "\n"] if self.learning_curve else []
        return "\n".join([*parts, *(f"{heading}: {terminal_text(text)}" for heading, text in self.verdict)])

    def markdown(self) -> str:
        """The page without the confusion matrix and the clips. Its figures are files in report/."""
        verdict = [f"**{heading}.** {markdown_text(text)}" for heading, text in self.verdict]
        facts = "\n".join(f"- {markdown_text(fact)}" for fact in self.experiment.facts)
        command = "\n".join(f"    {line}" for line in self.experiment.command.splitlines())
        blocks = [self.headline, *self.comparisons, self.recall, self.by_group, *self.by_method]
        sections = [block.markdown() for block in blocks if block]
        return "\n\n".join([f"# Results: {self.experiment.name}", *verdict, command, facts, *sections]) + "\n"

    def html(self) -> str:
        """One file, with its pictures and sounds inside."""
        diagnosis = self.experiment.diagnosis
        close_look = [diagnosis.matrix(), self.recall, self.by_group, diagnosis.mistakes()]
        by_method = self.by_method if len(self.experiment.summaries) > 1 else []  # else they repeat the close look
        blocks = [block for block in (self.headline, *self.comparisons, *close_look, *by_method) if block]
        return render("report.html.j2", experiment=self.experiment, verdict=self.verdict, blocks=blocks)

    def write(self, folder: Path) -> None:
        """Write RESULTS.md, report.html, summary.txt, each table as .md, .csv and .tex, and each figure as .png.

        The tables' own files have all their rows and columns, for programs to read.
        """
        diagnosis = self.experiment.diagnosis
        whole = [diagnosis.recall(), diagnosis.by_group(), self.by_class, tables.confusions(self.experiment.summaries)]
        for block in filter(None, [self.error_rates, self.paired, *self.of_papers, self.learning_curve, *whole]):
            if isinstance(block, Picture):
                write_bytes(folder / f"{block.name}.png", block.png)
            else:
                write_text(folder / f"{block.name}.md", block.markdown() + "\n")
                write_text(folder / f"{block.name}.tex", block.latex())
                write_csv(folder / f"{block.name}.csv", [block.header, *block.rows])
        for name, text in {
            "RESULTS.md": self.markdown(),
            "report.html": self.html(),
            "summary.txt": self.text(),
        }.items():
            write_text(folder / name, text)


def render(template: str, **values: object) -> str:
    """Fill in one of this package's HTML templates. Values are escaped, and the filter `base64` encodes bytes."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("fewsound", "report"), autoescape=True, trim_blocks=True)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template(template).render(**values)


def _learning_curve(experiment: Experiment) -> LearningCurve | None:
    diagnosis = experiment.diagnosis
    if diagnosis.stored_model:
        return None
    baseline = [summary for c, summary in experiment.summaries.items() if c == c.baseline and c.snr == CLEAN]
    method = [*diagnosis.fewer, diagnosis.summary]
    return LearningCurve.of(method, [*diagnosis.baseline_fewer, *baseline], usual_training_clips(diagnosis.clips))


def _without_constant_columns(error_rates: Table, stored_model: bool) -> Table:
    """Leave out empty columns, and move the settings that all methods but the baseline share into the note."""
    header, rows, first_result = error_rates.header, error_rates.rows, error_rates.header.index("CER %")
    methods = [row for row in rows if row[0] != BASELINE.network] or rows
    shared = [column for column in range(1, first_result) if len({row[column] for row in methods}) == 1]
    if marks := {tables.OUTSIDE_COLUMN, "unlabelled"} & set(header):  # what a row learnt from stays in the row
        shared = [column for column in shared if header[column] not in (*marks, "pretrain")]
    empty = [column for column in range(first_result + 1, len(header)) if {row[column] for row in rows} == {"-"}]
    settings = ", ".join(f"{header[column]} {methods[0][column]}" for column in shared)
    notes = [f"Settings: {settings}."] if shared and not stored_model else []
    notes += [error_rates.note] if len(rows) > 1 else []
    return replace(error_rates.without(shared + empty), note=" ".join(notes))
