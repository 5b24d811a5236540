"""A close look at one method: its errors by class and by group, what it confuses, and the clips that it got wrong."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from fewsound import audio
from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.errors import counted
from fewsound.evaluation.results import NO_UNLABELLED
from fewsound.evaluation.summary import Summary
from fewsound.report.blocks import Matrix, Table
from fewsound.report.gallery import PLAYED_RATE, Excerpt, Gallery, Mistake

__all__ = ["PLAYED_RATE", "Diagnosis"]

MOST_MISTAKES = 60
MOST_MATRIX_CLASSES = 20


@dataclass(frozen=True)
class Diagnosis:
    """The scores of one method, with the clips that they refer to.

    Attributes:
        summary: the method's runs. The answers of a run are in the order of its fold's clips in `clips`.
        fewer: the same method with fewer training clips, for the learning curve; may be empty.
        clips: all clips, with their folds.
        sounds: gives the samples of clips at PLAYED_RATE.
        baseline_fewer: the baseline with fewer training clips, if the experiment's summaries do not hold it.
        stored_model: the model was trained earlier, on other clips than these.
    """

    summary: Summary
    fewer: Sequence[Summary]
    clips: Sequence[Clip]
    sounds: Callable[[Sequence[Clip]], list[audio.Samples]]
    baseline_fewer: Sequence[Summary] = ()
    stored_model: bool = False

    @property
    def method(self) -> str:
        """The method's name in headings."""
        if self.stored_model:
            return "the stored model"
        condition = self.summary.condition
        shots = "" if condition.shots == "all" else f", {condition.shots} clips a class"
        unlabelled = "" if condition.unlabelled == NO_UNLABELLED else f", unlabelled {condition.unlabelled}"
        return f"{condition.network}, {condition.pretrain}{unlabelled}{shots}"

    @cached_property
    def answers(self) -> dict[Clip, Counter[str]]:
        """How often each tested clip got each answer, over the repeats."""
        folds, answers = grouped(self.clips, "fold"), defaultdict[Clip, Counter[str]](Counter)
        for (fold, _), score in self.summary.scores.items():
            for clip, predicted in zip(folds[fold], score.predicted, strict=True):
                answers[clip][predicted] += 1
        return dict(answers)

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The true class, the wrong answer and their count, commonest first."""
        return [(*pair, count) for pair, count in self.summary.answers.most_common() if pair[0] != pair[1]]

    @property
    def note(self) -> str:
        """What the counts in the tables are counts of."""
        repeated = len({repeat for _, repeat in self.summary.scores}) > 1
        return "Each clip counts once for each repeat." if repeated else ""

    def _metric(self, metric: Callable[..., Any], labels: Sequence[str], **options: float) -> Any:
        """One of scikit-learn's metrics, over the answers of all runs."""
        pairs = self.summary.answers
        true, predicted = zip(*pairs, strict=True)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes, or of only one
            return metric(true, predicted, labels=labels, sample_weight=list(pairs.values()), **options)

    def recall(self) -> Table:
        """Recall and precision of each class."""
        members, labels = grouped(self.clips, "label"), classes_of(self.clips)
        precisions, recalls, _, tested = self._metric(precision_recall_fscore_support, labels, zero_division=np.nan)
        rows: list[list[str | int]] = [
            [label, len(members[label]), f"{self.summary.answers[label, label]} of {count:.0f}", *map(_percent, shares)]
            for label, count, *shares in zip(labels, tested, recalls, precisions, strict=True)
        ]
        header = ["class", "clips", "right", "recall %", "precision %"]
        return Table("recall", f"Recall by class: {self.method}", header, rows, self.note)

    @cached_property
    def group_errors(self) -> list[tuple[str, int, int]]:
        """Each group with its wrong answers and all its answers, most wrong answers first.

        Empty unless there are several groups, and most of the tested clips share theirs with another.
        """
        groups = grouped(self.answers, "group")
        if len(groups) < 2 or 2 * sum(len(members) == 1 for members in groups.values()) > len(self.answers):
            return []
        found = []
        for name, members in groups.items():
            total = sum(self.answers[clip].total() for clip in members)
            found.append((name, total - sum(self.answers[clip][clip.label] for clip in members), total))
        return sorted(found, key=lambda row: (-row[1], row[2], row[0]))

    def by_group(self, most: int | None = None) -> Table | None:
        """The errors of the `most` worst groups, for reading, or of all; None if `group_errors` is empty."""
        if not self.group_errors:
            return None
        groups = grouped(self.answers, "group")
        rows: list[list[str | int]] = []
        for name, wrong, total in self.group_errors[:most]:
            labels = classes_of(groups[name])
            classes = ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} classes"
            rows.append([name, classes, f"{wrong} of {total}", _percent(wrong / total)])
        shown = f"The {len(rows)} of {len(groups):,} groups with most errors. " if len(rows) < len(groups) else ""
        header = ["group", "classes", "wrong", "error %"]
        table = Table("per_group", f"Errors by group: {self.method}", header, rows, shown + self.note)
        return table.without_constant("classes") if most else table

    def matrix(self) -> Matrix:
        """The confusion matrix; of many classes, the part that holds the commonest confusions."""
        tested = classes_of(list(self.answers))
        labels = sorted({*tested, *(predicted for _, predicted in self.summary.answers)})
        shown, note = labels, "Each cell counts answers, and is shaded by its share of the row."
        if len(labels) > MOST_MATRIX_CLASSES:
            by_errors = dict.fromkeys([*(name for confusion in self.confusions for name in confusion[:2]), *tested])
            shown = sorted(list(by_errors)[:MOST_MATRIX_CLASSES])
            note += f" Of {len(labels):,} classes, the {len(shown)} in the commonest confusions are shown."
        classes = [label for label in shown if label in tested]
        answers = classes + [label for label in shown if label not in tested]
        rest = [label for label in labels if label not in shown]
        whole = self._metric(confusion_matrix, answers + rest)[: len(classes)]
        counts = np.column_stack([whole[:, : len(answers)], *([whole[:, len(answers) :].sum(1)] if rest else [])])
        answers += ["(any other)"] if rest else []
        return Matrix(f"Confusion matrix: {self.method}", classes, answers, counts.tolist(), note)

    def mistakes(self) -> Gallery:
        """The clips that are wrong most often, taken from each class in turn."""
        wrong = {
            clip: Counter({answer: count for answer, count in given.items() if answer != clip.label})
            for clip, given in self.answers.items()
            if given.keys() != {clip.label}
        }
        by_class = grouped(sorted(wrong, key=lambda clip: -wrong[clip].total()), "label")
        chosen = [clip for turn in zip_longest(*by_class.values()) for clip in turn if clip][:MOST_MISTAKES]
        chosen.sort(key=lambda clip: (clip.label, clip.id))
        items = [
            Mistake(clip.name, clip.label, wrong[clip].most_common(1)[0][0], Excerpt.of(sound))
            for clip, sound in zip(chosen, self.sounds(chosen), strict=True)
        ]
        shown = f"{counted(len(wrong), 'clip')} got a wrong answer." if wrong else "No clip was wrong."
        shown += f" {len(chosen)} are shown, taken from each class in turn." if len(chosen) < len(wrong) else ""
        return Gallery(f"Wrong clips: {self.method}", items, shown)


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{100 * share:.1f}"
