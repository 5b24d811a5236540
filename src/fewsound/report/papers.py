"""The tables of the two papers, with the published values in parentheses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fewsound.report.blocks import Table, beside, marked
from fewsound.report.tables import Summaries
from fewsound.scoring.results import Cell
from fewsound.scoring.summary import Summary, chosen_on_validation

Published = Mapping[Any, Any]
PUBLISHED = "In parentheses: the published value."


def look_up(published: Published, *keys: object) -> float | None:
    value: Any = published
    for key in keys:
        value = value.get(key) if value else None
    return value


def freeze_sweeps(summaries: Summaries) -> dict[Cell, list[Summary]]:
    """The DNN cells with all clips, gathered by all but their frozen depth, shallowest first."""
    sweeps = defaultdict(list)
    for cell in sorted(summaries, key=lambda cell: cell.frozen):
        if cell.model == "dnn" and cell.shots == "all":
            sweeps[replace(cell, freeze=0)].append(summaries[cell])
    return sweeps


def depth_by_width(summaries: Summaries, published: Published) -> Table | None:
    """Table 2 of Lim et al."""
    baselines = [cell for cell in freeze_sweeps(summaries) if cell.pretrain == "self" and cell in summaries]
    found = {(cell.layers, cell.units): summaries[cell] for cell in baselines}
    if len(found) < (1 if "table2" in published else 2):
        return None
    depths, widths = (sorted(set(axis)) for axis in zip(*found, strict=True))
    rows = [
        [depth, *(beside(marked(found.get((depth, w))), look_up(published, "table2", depth, w)) for w in widths)]
        for depth in depths
    ]
    title = "CER % of the self-pre-trained DNN, by depth and width (Table 2 of Lim et al.)"
    return Table("table2", title, ["layers", *(f"{width} units" for width in widths)], rows, _note(published, "table2"))


def transfer(summaries: Summaries, published: Published) -> Table | None:
    """Table 3 of Lim et al., with a row for each size and source."""
    rows = []
    for cell, sweep in sorted(freeze_sweeps(summaries).items(), key=lambda item: (item[0].layers, item[0].units)):
        baseline = summaries.get(replace(cell, pretrain="self"))
        if baseline is None or cell.pretrain in ("none", "self"):
            continue
        theirs, their_baseline = (
            look_up(published, "table3", cell.layers, s, cell.units) for s in (cell.pretrain, "self")
        )
        their_reduction = 100 * (1 - theirs / their_baseline) if theirs and their_baseline else None
        chosen = chosen_on_validation(sweep)
        oracle = min(sweep, key=lambda summary: summary.cer.value if summary.cer else 101)
        row = [cell.size, cell.pretrain, beside(marked(baseline), their_baseline)]
        row += [marked(chosen), _reduction(chosen, baseline)]
        row += [beside(marked(oracle), theirs), beside(_reduction(oracle, baseline), their_reduction)]
        rows.append([*row, str(oracle.cell.freeze)])
    header = ["size", "source", "baseline CER", "CER", "ERR %", "oracle CER", "oracle ERR %", "oracle freeze"]
    note = (
        "The baseline is self with nothing frozen, and ERR is the relative reduction from it. CER takes each run's "
        "frozen depth from its validation clips. The oracle takes it from the test clips, so it is optimistic. "
    )
    title = "Transfer against the baseline (Table 3 of Lim et al.)"
    return Table("table3", title, header, rows, note + _note(published, "table3")) if rows else None


def _reduction(summary: Summary | None, baseline: Summary) -> str:
    if not (summary and summary.cer and baseline.cer and baseline.cer.value):
        return "-"
    return f"{100 * (1 - summary.cer.value / baseline.cer.value):.2f}"


def few_shot(summaries: Summaries, published: Published) -> Table | None:
    """Table I of Inoue and Goto."""
    columns = sorted({cell.shots for cell in summaries}, key=lambda shots: float("inf") if shots == "all" else shots)
    if columns == ["all"]:
        return None
    rows = []
    for method in dict.fromkeys(replace(cell, shots="all") for cell in summaries):
        theirs = {} if method.frozen else published.get("table1", {}).get(method.model, {}).get(method.pretrain, {})
        cells = [beside(marked(summaries[replace(method, shots=k)], accuracy=True), theirs.get(k)) for k in columns]
        rows.append([method.network, method.pretrain + (f", freeze {method.freeze}" if method.frozen else ""), *cells])
    note = "In parentheses: the published value, which is for the full-size network." if "table1" in published else ""
    title = "Accuracy % by training clips per class (Table I of Inoue and Goto)"
    return Table("table1", title, ["model", "pretrain", *map(str, columns)], rows, note)


def _note(published: Published, table: str) -> str:
    return f"{PUBLISHED} The paper does not list its classes or its split." if table in published else ""
