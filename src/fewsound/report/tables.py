"""The tables that every experiment has."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.results import CLEAN, NO_UNLABELLED, TEST_CLIPS, Condition
from fewsound.evaluation.summary import Summary, change_from
from fewsound.report.blocks import Table, interval, marked

Summaries = Mapping[Condition, Summary]

NOISE_COLUMN, OUTSIDE_COLUMN = "test clips", "outside recordings"


def has_noise(conditions: Iterable[Condition]) -> bool:
    """Whether a table of these conditions needs a column for the noise level."""
    return any(condition.snr != CLEAN for condition in conditions)


def apart(summaries: Summaries) -> Summaries:
    """The conditions without outside recordings, then those with, then any that heard the test clips."""
    return dict(sorted(summaries.items(), key=lambda item: (item[0].unlabelled == TEST_CLIPS, item[0].outside)))


def further_columns(conditions: Collection[Condition]) -> dict[str, Callable[[Condition], str]]:
    """The headings, and the cells, of the settings that a table shows only if some of its conditions need them."""
    columns: dict[str, Callable[[Condition], str]] = {}
    if any(condition.unlabelled != NO_UNLABELLED for condition in conditions):
        columns["unlabelled"] = lambda condition: condition.unlabelled
    if len({condition.outside for condition in conditions}) > 1:
        columns[OUTSIDE_COLUMN] = lambda condition: "yes" if condition.outside else "no"
    if has_noise(conditions):
        columns[NOISE_COLUMN] = lambda condition: condition.noise_level
    return columns


def short_names(conditions: Sequence[Condition]) -> dict[Condition, str]:
    """Names that leave out what the conditions have in common. The baseline's pre-training and freezing never show."""
    methods = [condition for condition in conditions if condition != condition.baseline]

    def varies(name: str, among: Sequence[Condition]) -> bool:
        return len({getattr(condition, name) for condition in among}) > 1

    def short_name(condition: Condition) -> str:
        parts = {
            condition.network: varies("network", conditions),
            condition.pretrain: condition in methods and (varies("pretrain", methods) or condition.outside),
            f"unlabelled {condition.unlabelled}": condition.unlabelled != NO_UNLABELLED,
            f"freeze {condition.freeze}": condition in methods and varies("freeze", methods),
            f"shots {condition.shots}": varies("shots", conditions),
            condition.noise_level: varies("snr", conditions),
        }
        return ", ".join(part for part, shown in parts.items() if shown) or condition.network

    return {condition: short_name(condition) for condition in conditions}


def error_rates(summaries: Summaries) -> Table:
    """A row for each condition, with its paired changes from no pre-training and from the baseline."""
    rows: list[list[str | int]] = []
    further = further_columns(summaries)
    for condition, summary in summaries.items():
        changes = (
            change_from(other, summary, summaries)
            for other in (replace(condition, pretrain="none"), condition.baseline)
        )
        paired = [*map(_change, changes)]
        method: list[str | int] = [
            condition.network,
            condition.pretrain,
            condition.freeze,
            condition.shots,
            *(cell(condition) for cell in further.values()),
            len(summary.scores),
        ]
        rows.append([*method, marked(summary), interval(summary.cer), *paired])
    header = ["model", "pretrain", "freeze", "shots", *further, "runs", "CER %", "95% interval"]
    note = (
        "The baseline is a random forest on MFCC statistics. "
        "Changes are in points, paired on the same draws and test clips; below 0 is better."
    )
    return Table("cer", "Classification error rate", [*header, "change from none", "change from forest"], rows, note)


def paired_changes(summaries: Summaries) -> Table | None:
    """A row for each two conditions of the cnn that differ only in their encoders, or only in unlabelled clips."""
    conditions = [condition for condition in summaries if condition.model == "cnn" and condition.pretrain != "none"]
    several_networks = len({condition.size for condition in conditions if condition.layers}) > 1

    def name(condition: Condition) -> str:
        network = f"{condition.size} " if several_networks and condition.layers else ""
        unlabelled = "" if condition.unlabelled == NO_UNLABELLED else f" with {condition.unlabelled}"
        return f"{network}{condition.pretrain}{unlabelled}"

    by_protocol = defaultdict(list)
    for condition in conditions:
        by_protocol[condition.freeze, condition.shots, condition.noise_level].append(condition)
    rows = [
        [*protocol, name(second), name(first), _change(summaries[second].minus(summaries[first]))]
        for protocol, rivals in by_protocol.items()
        for first, second in combinations(rivals, 2)
        if ((first.size, first.pretrain) == (second.size, second.pretrain)) != (first.unlabelled == second.unlabelled)
    ]
    header = ["freeze", "shots", NOISE_COLUMN, "method", "against", "change"]
    note = "In points, with 95% intervals, paired on the same draws and test clips; below 0 is better."
    table = Table("paired", "Paired changes in CER", header, rows, note)
    return table.without_constant("freeze").without_constant(NOISE_COLUMN) if rows else None


def _change(change: Estimate | None) -> str:
    return f"{change.value:+.2f} ({interval(change, '+')})" if change else "-"


def per_class(summaries: Summaries) -> Table:
    """A row for each class, and a column for each condition."""
    clips: Counter[tuple[Condition, str]] = Counter()
    for condition, summary in summaries.items():
        for (label, _), count in summary.answers.items():
            clips[condition, label] += count

    def errors(condition: Condition, label: str) -> str:
        total = clips[condition, label]
        return f"{total - summaries[condition].answers[label, label]} of {total}" if total else "-"

    rows = [
        [label, *(errors(condition, label) for condition in summaries)]
        for label in sorted({label for _, label in clips})
    ]
    header = ["class", *short_names(list(summaries)).values()]
    return Table("per_class", "Errors by class", header, rows, "Summed over folds and repeats.")


def confusions(summaries: Summaries, most: int | None = None) -> Table:
    """The wrong answers of each condition, commonest first."""
    rows: list[list[str | int]] = []
    for condition, name in short_names(list(summaries)).items():
        wrong = [(pair, count) for pair, count in summaries[condition].answers.most_common() if pair[0] != pair[1]]
        rows += [[name, *pair, count] for pair, count in wrong[:most]]
    return Table("confusions", "Commonest confusions", ["method", "class", "taken for", "times"], rows)
