"""The scores of a detector on annotated recordings, as text and as one HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import isnan

from fewsound.data.annotations import AnnotatedRecording
from fewsound.evaluation.events import EventScore, EventScorer
from fewsound.report.blocks import Table, terminal_text
from fewsound.report.build import render
from fewsound.report.events_excerpts import EventError, excerpts

COLUMNS = ("hits", "misses", "false alarms", "precision %", "recall %", "F1 %", "false alarms an hour")
MOST_SHOWN = 24  # misses, and false alarms


@dataclass(frozen=True)
class EventReport:
    """`scorer` has a comparison for each of `recordings`. `sweep` lists the thresholds to compare, if any."""

    name: str
    command: str
    facts: Sequence[str]
    recordings: Sequence[AnnotatedRecording]
    scorer: EventScorer
    threshold: float
    sweep: Sequence[float]

    def tables(self) -> list[Table]:
        by_class = [[label, *_cells(score)] for label, score in self.scorer.by_class(self.threshold).items()]
        by_class.append(["(all)", *_cells(self.scorer.score(self.threshold))])
        sweep = self.scorer.by_threshold(self.sweep)
        by_threshold = [[f"{threshold:g}", *_cells(score)] for threshold, score in sweep.items()]
        rule = (
            "A hit has the right label and overlaps one annotated event: their intersection over union (IoU) is "
            f"{self.scorer.min_iou:g} or more."
        )
        advice = "Give the threshold that suits you to `fewsound detect --threshold`."
        title = f"Events by class, at threshold {self.threshold:.4g}"
        classes = Table("classes", title, ["class", *COLUMNS], by_class, rule)
        thresholds = Table("thresholds", "Events by threshold", ["threshold", *COLUMNS], by_threshold, advice)
        return [classes, thresholds] if self.sweep else [classes]

    def text(self) -> str:
        return "\n".join([*map(terminal_text, self.facts), "", *(table.text() for table in self.tables())])

    def html(self) -> str:
        """One file, with its pictures and sounds inside."""
        misses, false_alarms = list[EventError](), list[tuple[float, EventError]]()
        for recording, comparison in zip(self.recordings, self.scorer.comparisons, strict=True):
            misses += [EventError(event, recording, comparison) for event in comparison.misses(self.threshold)]
            wrong = comparison.false_alarms(self.threshold)
            false_alarms += [(event.confidence, EventError(event, recording, comparison)) for event in wrong]
        confident_first = [error for _, error in sorted(false_alarms, key=lambda pair: -pair[0])]
        galleries = [
            {"title": title, "total": len(errors), "excerpts": excerpts(_from_each_class(errors), self.threshold)}
            for title, errors in (("Misses", misses), ("False alarms", confident_first))
        ]
        return render("events.html.j2", report=self, galleries=galleries)


def _cells(score: EventScore) -> list[str | int]:
    values = (100 * score.precision, 100 * score.recall, 100 * score.f1, score.false_alarms_per_hour)
    return [
        score.hits,
        score.misses,
        score.false_alarms,
        *("-" if isnan(value) else f"{value:.1f}" for value in values),
    ]


def _from_each_class(errors: Sequence[EventError]) -> list[EventError]:
    """The first MOST_SHOWN errors, taken from each class in turn."""
    by_class = defaultdict(list)
    for error in errors:
        by_class[error.event.label].append(error)
    chosen = [error for turn in zip_longest(*by_class.values()) for error in turn if error][:MOST_SHOWN]
    return sorted(chosen, key=lambda error: error.event.label)
