"""Puts the report together, as Markdown and as one HTML file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from fewsound.files import write_bytes, write_csv, write_text
from fewsound.report import figures, papers, tables
from fewsound.report.blocks import Picture, Table, markdown_text
from fewsound.scoring.results import Run

SHOWN_CONFUSIONS = 3


@dataclass(frozen=True)
class Experiment:
    name: str
    command: str
    facts: Sequence[str]
    summaries: tables.Summaries
    curves: Mapping[Run, Sequence[float]]
    published: papers.Published


def write_report(experiment: Experiment, folder: Path) -> None:
    """Write RESULTS.md, report.html, summary.txt, each table as .md, .csv and .tex, and each figure as .png."""
    summaries, published = experiment.summaries, experiment.published
    headline = tables.error_rates(summaries)
    candidates = [
        headline,
        papers.few_shot(summaries, published),
        papers.depth_by_width(summaries, published),
        papers.transfer(summaries, published),
        figures.frozen_layers(summaries, published),
        figures.training_curves(experiment.curves),
        tables.per_class(summaries),
    ]
    blocks: list[Table | Picture] = [block for block in candidates if block]
    for block in [*blocks, tables.confusions(summaries)]:
        if isinstance(block, Picture):
            write_bytes(folder / f"{block.name}.png", block.png)
        else:
            write_text(folder / f"{block.name}.md", block.markdown() + "\n")
            write_text(folder / f"{block.name}.tex", block.latex())
            write_csv(folder / f"{block.name}.csv", [block.header, *block.rows])
    blocks.append(tables.confusions(summaries, SHOWN_CONFUSIONS))

    facts = "\n".join(f"- {markdown_text(fact)}" for fact in experiment.facts)
    command = "\n".join(f"    {line}" for line in experiment.command.splitlines())
    parts = [f"# Results: {experiment.name}", command, facts, *(block.markdown() for block in blocks)]
    write_text(folder / "RESULTS.md", "\n\n".join(parts) + "\n")
    templates = jinja2.Environment(loader=jinja2.PackageLoader("fewsound", "report"), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html.j2")
    write_text(folder / "report.html", page.render(experiment=experiment, blocks=blocks, base64=base64.b64encode))
    write_text(folder / "summary.txt", "\n".join([*experiment.facts, "", headline.text()]))
