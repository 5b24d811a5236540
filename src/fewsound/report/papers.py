"""The tables of the two papers, with the published values in parentheses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fewsound.evaluation.results import Condition
from fewsound.evaluation.summary import Summary, chosen_on_validation
from fewsound.report.blocks import Table, beside, marked
from fewsound.report.tables import Summaries

Published = Mapping[Any, Any]
PUBLISHED = "In parentheses: the published value."


def look_up(published: Published, *keys: object) -> float | None:
    value: Any = published
    for key in keys:
        value = value.get(key) if value else None
    return value


def freeze_sweeps(summaries: Summaries) -> dict[Condition, list[Summary]]:
    """The DNN conditions with all clips, gathered by all but their frozen depth, shallowest first."""
    sweeps = defaultdict(list)
    for condition in sorted(summaries, key=lambda condition: condition.frozen):
        if condition.model == "dnn" and condition.shots == "all":
            sweeps[replace(condition, freeze=0)].append(summaries[condition])
    return sweeps


def depth_by_width(summaries: Summaries, published: Published) -> Table | None:
    """Table 2 of Lim et al."""
    baselines = [
        condition for condition in freeze_sweeps(summaries) if condition.pretrain == "self" and condition in summaries
    ]
    found = {(condition.layers, condition.units): summaries[condition] for condition in baselines}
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
    for condition, sweep in sorted(freeze_sweeps(summaries).items(), key=lambda item: (item[0].layers, item[0].units)):
        baseline = summaries.get(replace(condition, pretrain="self"))
        if baseline is None or condition.pretrain in ("none", "self"):
            continue
        theirs, their_baseline = (
            look_up(published, "table3", condition.layers, s, condition.units) for s in (condition.pretrain, "self")
        )
        their_reduction = 100 * (1 - theirs / their_baseline) if theirs and their_baseline else None
        chosen = chosen_on_validation(sweep)
        oracle = min(sweep, key=lambda summary: summary.cer.value if summary.cer else 101)
        row = [condition.size, condition.pretrain, beside(marked(baseline), their_baseline)]
        row += [marked(chosen), _reduction(chosen, baseline)]
        row += [beside(marked(oracle), theirs), beside(_reduction(oracle, baseline), their_reduction)]
        rows.append([*row, str(oracle.condition.freeze)])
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
    columns = sorted(
        {condition.shots for condition in summaries}, key=lambda shots: float("inf") if shots == "all" else shots
    )
    if columns == ["all"]:
        return None
    rows = []
    for method in dict.fromkeys(replace(condition, shots="all") for condition in summaries):
        theirs = {} if method.frozen else published.get("table1", {}).get(method.model, {}).get(method.pretrain, {})
        conditions = [
            beside(marked(summaries[replace(method, shots=k)], accuracy=True), theirs.get(k)) for k in columns
        ]
        rows.append(
            [method.network, method.pretrain + (f", freeze {method.freeze}" if method.frozen else ""), *conditions]
        )
    note = "In parentheses: the published value, which is for the full-size network." if "table1" in published else ""
    title = "Accuracy % by training clips per class (Table I of Inoue and Goto)"
    return Table("table1", title, ["model", "pretrain", *map(str, columns)], rows, note)


def _note(published: Published, table: str) -> str:
    return f"{PUBLISHED} The paper does not list its classes or its split." if table in published else ""
