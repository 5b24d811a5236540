"""Puts the report together, as Markdown and as one HTML file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from fewsound.evaluation.results import Run
from fewsound.files import write_bytes, write_csv, write_text
from fewsound.report import figures, papers, tables
from fewsound.report.blocks import Picture, Table, markdown_text
from fewsound.report.diagnosis import Diagnosis

SHOWN_CONFUSIONS = 3


@dataclass(frozen=True)
class Experiment:
    name: str
    command: str
    facts: Sequence[str]
    summaries: tables.Summaries
    curves: Mapping[Run, Sequence[float]]
    published: papers.Published
    diagnosis: Diagnosis


class Report:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, summaries, published = experiment, experiment.summaries, experiment.published
        self.headline = tables.error_rates(summaries)
        self.recall, self.learning_curve = experiment.diagnosis.recall(), experiment.diagnosis.learning_curve()
        of_papers = [
            papers.few_shot(summaries, published),
            papers.depth_by_width(summaries, published),
            papers.transfer(summaries, published),
            figures.frozen_layers(summaries, published),
            figures.training_curves(experiment.curves),
        ]
        self.leading: list[Table | Picture] = [
            self.headline,
            *filter(None, of_papers),
            self.learning_curve,
            self.recall,
        ]
        self.by_class, self.confusions = tables.per_class(summaries), tables.confusions(summaries, SHOWN_CONFUSIONS)

    def text(self) -> str:
        return "\n".join([*self.experiment.facts, "", self.headline.text()])

    def markdown(self) -> str:
        facts = "\n".join(f"- {markdown_text(fact)}" for fact in self.experiment.facts)
        command = "\n".join(f"    {line}" for line in self.experiment.command.splitlines())
        blocks = [block.markdown() for block in (*self.leading, self.by_class, self.confusions)]
        return "\n\n".join([f"# Results: {self.experiment.name}", command, facts, *blocks]) + "\n"

    def html(self) -> str:
        """One file, with its pictures and sounds inside."""
        diagnosis = self.experiment.diagnosis
        blocks = [*self.leading, diagnosis.matrix(), diagnosis.mistakes(), self.by_class, self.confusions]
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("fewsound", "report"), autoescape=True, trim_blocks=True
        )
        templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
        return templates.get_template("report.html.j2").render(experiment=self.experiment, blocks=blocks)

    def write(self, folder: Path) -> None:
        """Write RESULTS.md, report.html, summary.txt, each table as .md, .csv and .tex, and each figure as .png."""
        for block in (*self.leading, self.by_class, tables.confusions(self.experiment.summaries)):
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
