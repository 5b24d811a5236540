"""The tables of the two papers, with the published values in parentheses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from fewsound.evaluation.results import CLEAN, NO_UNLABELLED, Condition
from fewsound.evaluation.summary import Summary, chosen_on_validation
from fewsound.report.blocks import Table, beside, marked
from fewsound.report.tables import NOISE_COLUMN, Summaries, further_columns, has_noise

Published = Mapping[Any, Any]
PUBLISHED = "In parentheses: the published value."


def look_up(published: Published, *keys: object) -> float | None:
    """The value under these nested keys of conf/published.yaml, if there is one."""
    value: Any = published
    for key in keys:
        value = value.get(key) if value else None
    return value


def cited(published: Published, table: str, reference: str) -> str:
    """The end of a title. It names a paper only if that paper has this table for the corpus."""
    return f" ({reference})" if table in published else ""


def _comparable(published: Published, condition: Condition) -> Published:
    """The papers tested on clean clips only."""
    return published if condition.snr == CLEAN else {}


def freeze_sweeps(summaries: Summaries) -> dict[Condition, list[Summary]]:
    """The DNN conditions with all clips, grouped by everything but their frozen depth, shallowest first."""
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
    if len({condition.size for condition in baselines}) < (1 if "table2" in published else 2):
        return None
    found = {(c.noise_level, c.layers, c.units): summaries[c] for c in baselines}
    depths, widths = sorted({c.layers for c in baselines}), sorted({c.units for c in baselines})
    rows: list[list[str | int]] = []
    noisy = has_noise(baselines)
    for level, depth in product(dict.fromkeys(c.noise_level for c in baselines), depths):
        theirs = published if level == CLEAN else {}
        cells = [beside(marked(found.get((level, depth, w))), look_up(theirs, "table2", depth, w)) for w in widths]
        rows.append([depth, *[level] * noisy, *cells])
    header = ["layers", *[NOISE_COLUMN] * noisy, *(f"{width} units" for width in widths)]
    title = "CER % of the self-pre-trained DNN, by depth and width" + cited(
        published, "table2", "Table 2 of Lim et al."
    )
    return Table("table2", title, header, rows, _note(published, "table2"))


def transfer(summaries: Summaries, published: Published) -> Table | None:
    """Table 3 of Lim et al., with a row for each size and source."""
    rows, noisy = [], has_noise(summaries)
    for condition, sweep in sorted(freeze_sweeps(summaries).items(), key=lambda item: (item[0].layers, item[0].units)):
        baseline = summaries.get(replace(condition, pretrain="self"))
        if baseline is None or condition.pretrain in ("none", "self"):
            continue
        theirs, their_baseline = (
            look_up(_comparable(published, condition), "table3", condition.layers, source, condition.units)
            for source in (condition.pretrain, "self")
        )
        their_reduction = 100 * (1 - theirs / their_baseline) if theirs and their_baseline else None
        chosen = chosen_on_validation(sweep)
        oracle = min(sweep, key=lambda summary: summary.cer.value if summary.cer else 101)
        row = [condition.size, condition.pretrain, *[condition.noise_level] * noisy]
        row += [beside(marked(baseline), their_baseline)]
        row += [marked(chosen), _reduction(chosen, baseline)]
        row += [beside(marked(oracle), theirs), beside(_reduction(oracle, baseline), their_reduction)]
        rows.append([*row, str(oracle.condition.freeze)])
    header = ["size", "source", *[NOISE_COLUMN] * noisy]
    header += ["baseline CER", "CER", "ERR %", "oracle CER", "oracle ERR %", "oracle freeze"]
    note = (
        "The baseline is self with nothing frozen, and ERR is the relative reduction from it. CER takes each run's "
        "frozen depth from its validation clips. The oracle takes it from the test clips, so it is optimistic. "
    )
    title = "Transfer against the baseline" + cited(published, "table3", "Table 3 of Lim et al.")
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
    rows, further = [], further_columns(summaries)
    for method in dict.fromkeys(replace(condition, shots="all") for condition in summaries):
        theirs = {} if method.frozen or method.unlabelled != NO_UNLABELLED else _comparable(published, method)
        cells = [
            beside(
                marked(summaries[replace(method, shots=shots)], accuracy=True),
                look_up(theirs, "table1", method.model, method.pretrain, shots),
            )
            for shots in columns
        ]
        source = method.pretrain + (f", freeze {method.freeze}" if method.frozen else "")
        rows.append([method.network, source, *(cell(method) for cell in further.values()), *cells])
    note = "In parentheses: the published value, which is for the full-size network." if "table1" in published else ""
    title = "Accuracy % by training clips per class" + cited(published, "table1", "Table I of Inoue and Goto")
    return Table("table1", title, ["model", "pretrain", *further, *map(str, columns)], rows, note)


def _note(published: Published, table: str) -> str:
    return f"{PUBLISHED} The paper does not list its classes or its split." if table in published else ""
