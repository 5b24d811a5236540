"""The tables that every experiment has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fewsound.evaluation.results import CLEAN, Condition
from fewsound.evaluation.summary import Summary, change_from
from fewsound.report.blocks import Table, interval, marked

Summaries = Mapping[Condition, Summary]

NOISE_COLUMN = "test clips"


def has_noise(conditions: Iterable[Condition]) -> bool:
    """Whether a table of these conditions needs a column for the noise level."""
    return any(condition.snr != CLEAN for condition in conditions)


def short_names(conditions: Sequence[Condition]) -> dict[Condition, str]:
    """Names that leave out what the conditions have in common. The baseline's pre-training and freezing never show."""
    methods = [condition for condition in conditions if condition != condition.baseline]

    def varies(name: str, among: Sequence[Condition]) -> bool:
        return len({getattr(condition, name) for condition in among}) > 1

    def short_name(condition: Condition) -> str:
        parts = {
            condition.network: varies("network", conditions),
            condition.pretrain: condition in methods and varies("pretrain", methods),
            f"freeze {condition.freeze}": condition in methods and varies("freeze", methods),
            f"shots {condition.shots}": varies("shots", conditions),
            condition.noise_level: varies("snr", conditions),
        }
        return ", ".join(part for part, shown in parts.items() if shown) or condition.network

    return {condition: short_name(condition) for condition in conditions}


def error_rates(summaries: Summaries) -> Table:
    """A row for each condition, with its paired changes from no pre-training and from the baseline."""
    rows: list[list[str | int]] = []
    noisy = has_noise(summaries)
    for condition, summary in summaries.items():
        changes = (
            change_from(other, summary, summaries)
            for other in (replace(condition, pretrain="none"), condition.baseline)
        )
        paired = [f"{change.value:+.2f} ({interval(change, '+')})" if change else "-" for change in changes]
        method: list[str | int] = [
            condition.network,
            condition.pretrain,
            condition.freeze,
            condition.shots,
            *[condition.noise_level] * noisy,
            len(summary.scores),
        ]
        rows.append([*method, marked(summary), interval(summary.cer), *paired])
    header = ["model", "pretrain", "freeze", "shots", *[NOISE_COLUMN] * noisy, "runs", "CER %", "95% interval"]
    note = (
        "The baseline is a random forest on MFCC statistics. "
        "Changes are in points, paired on the same draws and test clips; below 0 is better."
    )
    return Table("cer", "Classification error rate", [*header, "change from none", "change from forest"], rows, note)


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
