"""The tables that every experiment has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fewsound.report.blocks import Table, interval, marked
from fewsound.scoring.results import Cell
from fewsound.scoring.summary import Summary, change_from

Summaries = Mapping[Cell, Summary]


def short_names(cells: Sequence[Cell]) -> dict[Cell, str]:
    """Names that leave out what all the cells have in common."""
    parts = {cell: (cell.network, cell.pretrain, f"freeze {cell.freeze}", f"shots {cell.shots}") for cell in cells}
    varies = [len(set(column)) > 1 for column in zip(*parts.values(), strict=True)]
    return {
        cell: ", ".join(part for part, shown in zip(words, varies, strict=True) if shown) or cell.pretrain
        for cell, words in parts.items()
    }


def error_rates(summaries: Summaries) -> Table:
    rows: list[list[str | int]] = []
    for cell, summary in summaries.items():
        changes = (change_from(other, summary, summaries) for other in (replace(cell, pretrain="none"), cell.baseline))
        paired = [f"{change.value:+.2f} ({interval(change, '+')})" if change else "-" for change in changes]
        method: list[str | int] = [cell.network, cell.pretrain, cell.freeze, cell.shots, len(summary.scores)]
        rows.append([*method, marked(summary), interval(summary.cer), *paired])
    header = ["model", "pretrain", "freeze", "shots", "runs", "CER %", "95% interval"]
    note = (
        "The baseline is a random forest on MFCC statistics. "
        "Changes are in points, paired on the same draws and test clips; below 0 is better."
    )
    return Table("cer", "Classification error rate", [*header, "change from none", "change from forest"], rows, note)


def per_class(summaries: Summaries) -> Table:
    clips: Counter[tuple[Cell, str]] = Counter()
    for cell, summary in summaries.items():
        for (label, _), count in summary.answers.items():
            clips[cell, label] += count

    def errors(cell: Cell, label: str) -> str:
        total = clips[cell, label]
        return f"{total - summaries[cell].answers[label, label]} of {total}" if total else "-"

    rows = [[label, *(errors(cell, label) for cell in summaries)] for label in sorted({label for _, label in clips})]
    header = ["class", *short_names(list(summaries)).values()]
    return Table("per_class", "Errors by class", header, rows, "Summed over folds and repeats.")


def confusions(summaries: Summaries, most: int | None = None) -> Table:
    """The wrong answers of each cell, commonest first."""
    rows: list[list[str | int]] = []
    for cell, name in short_names(list(summaries)).items():
        wrong = [(pair, count) for pair, count in summaries[cell].answers.most_common() if pair[0] != pair[1]]
        rows += [[name, *pair, count] for pair, count in wrong[:most]]
    return Table("confusions", "Commonest confusions", ["method", "class", "taken for", "times"], rows)
