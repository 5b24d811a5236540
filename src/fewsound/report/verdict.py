"""The report's opening: how good the method is, on what it was tested, its worst confusion, and what to record next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fewsound.data.clip import classes_of, grouped
from fewsound.errors import counted
from fewsound.evaluation.intervals import Estimate, wilson
from fewsound.evaluation.results import TEST_CLIPS
from fewsound.evaluation.summary import Summary
from fewsound.report.diagnosis import Diagnosis
from fewsound.report.learning_curve import LearningCurve

FEW_GROUPS = 10  # with fewer, the number of groups limits the interval more than the number of clips does
ENOUGH_CLIPS = 16  # with fewer a class, even a large gain from more clips is too uncertain to show
MOST_NAMES = 3


@dataclass(frozen=True)
class Verdict:
    """Plain sentences about one method, beside the `baseline` with as many clips if that was run."""

    diagnosis: Diagnosis
    baseline: Summary | None
    curve: LearningCurve | None

    def points(self, advice: bool) -> list[tuple[str, str]]:
        """Headings with their text. `advice` on what to record makes no sense for a public corpus."""
        sentences = {"How good": self._quality(), "Tested on": self._test(), "Worst confusion": self._confusion()}
        sentences |= {"What to record next": self._advice()} if advice else {}
        return [(heading, " ".join(text)) for heading, text in sentences.items()]

    @property
    def _error(self) -> Estimate:
        error = self.diagnosis.summary.cer
        assert error is not None, "a diagnosis needs a finished run"
        return error

    @property
    def _tested(self) -> Counter[str]:
        """The number of answers for the clips of each class."""
        return Counter(label for score in self.diagnosis.summary.scores.values() for label in score.labels)

    def _quality(self) -> Iterator[str]:
        error, summary, tested = self._error, self.diagnosis.summary, self._tested
        bounds = f"95% interval {100 - error.high:.1f} to {100 - error.low:.1f}"
        subject = "The stored model" if self.diagnosis.stored_model else f"The model ({self.diagnosis.method})"
        yield f"{subject} was right on {100 - error.value:.1f}% of the test clips ({bounds})."
        if not summary.complete:
            yield f"Only {len(summary.scores)} of its {summary.planned} runs have finished."
        commonest, count = tested.most_common(1)[0]
        if len(tested) > 1 and 100 - error.high <= (share := 100 * count / tested.total()):
            yield f"That is not clearly better than always answering '{commonest}', which is right on {share:.1f}%."
        if self.baseline and self.baseline.cer and (change := summary.minus(self.baseline)):
            comparison = "worse" if change.high < 0 else "better" if change.low > 0 else "not clearly different"
            accuracy = 100 - self.baseline.cer.value
            yield f"The baseline, a random forest on MFCC statistics, was {comparison}, at {accuracy:.1f}%."

    def _test(self) -> Iterator[str]:
        diagnosis = self.diagnosis
        clips, groups = len(diagnosis.answers), len(grouped(diagnosis.answers, "group"))
        classes = f"{len(self._tested):,} {'class' if len(self._tested) == 1 else 'classes'}"
        what = f"{counted(clips, 'clip')} of {classes}" + (f" in {counted(groups, 'group')}" if groups < clips else "")
        folds = len({fold for fold, _ in diagnosis.summary.scores})
        if diagnosis.stored_model:
            yield f"{what}, given to the model as it was stored."
        elif diagnosis.summary.condition.unlabelled == TEST_CLIPS:
            yield f"{what}. Their labels were held out, but the model learnt from their sound, as was asked."
        elif folds > 1:
            yield f"{what}, in {folds} folds; each fold was answered by a model trained without it."
        else:
            yield f"{what}, held out from training."
        if not diagnosis.stored_model and self._groups_cross_folds():
            yield "Some groups have clips of one class in several folds, so the error may be too low."
        elif groups == clips:
            yield "No groups were given, and clips of one recording session are not always recognised by their sound."
            yield "If there are such clips, the result may be too optimistic."

    def _groups_cross_folds(self) -> bool:
        clips = self.diagnosis.clips
        return len({(c.group, c.label, c.fold) for c in clips}) > len({(c.group, c.label) for c in clips})

    def _confusion(self) -> Iterator[str]:
        if not (confusions := self.diagnosis.confusions):
            yield "None: no test clip was wrong."
            return
        (label, answer, count), errors = confusions[0], sum(count for *_, count in confusions)
        share = f"{100 * count / errors:.0f}% of all errors"
        yield f"'{label}' was taken for '{answer}' {counted(count, 'time')} out of {self._tested[label]}, {share}."
        if tied := sum(other == count for *_, other in confusions[1:]):
            yield f"{counted(tied, 'other confusion')} occurred as often."

    def _advice(self) -> Iterator[str]:
        diagnosis, groups = self.diagnosis, self.diagnosis.group_errors
        if untested := [label for label in classes_of(diagnosis.clips) if label not in self._tested]:
            yield f"A separate recording of {_names(untested)}, which could not be tested."
        if not diagnosis.confusions:
            yield "Clips from other sessions, places or microphones, to see whether this result holds there."
            return
        weakest = _names(self._weakest_classes())
        if self.curve and self.curve.still_falling:
            yield f"More clips, first of {weakest}: the error was still falling with the last clips added."
        elif self.curve and max(self.curve.points) >= ENOUGH_CLIPS:
            yield f"Clips of {weakest} in which the difference is easier to hear. More of the same may not help,"
            yield "as the last clips added brought no clear gain. Check the labels of the wrong clips first."
        else:
            yield f"More clips of {weakest}, like the ones that were wrong."
        if group := self._outlying_group():
            name, wrong, total = group
            yield f"Group '{name}' stands out, with {wrong} of {total} wrong: record more under its conditions."
        if 0 < len(groups) < FEW_GROUPS:
            yield f"With only {len(groups)} groups, new groups will tell you more than further clips from these."

    def _weakest_classes(self) -> list[str]:
        """The two classes with the lowest recall, if they have errors."""
        answers = self.diagnosis.summary.answers
        recall = {label: answers[label, label] / count for label, count in sorted(self._tested.items())}
        return [label for label in sorted(recall, key=recall.__getitem__)[:2] if recall[label] < 1]

    def _outlying_group(self) -> tuple[str, int, int] | None:
        """The group with most errors, if even the low end of its interval is twice the error of all the others."""
        if not self.diagnosis.group_errors:
            return None
        (name, wrong, total), *others = self.diagnosis.group_errors
        elsewhere = 100 * sum(row[1] for row in others) / sum(row[2] for row in others)
        clips = sum(clip.group == name for clip in self.diagnosis.answers)  # repeats add no evidence
        return (name, wrong, total) if wrong > 2 and wilson(wrong / total, clips).low > 2 * elsewhere else None


def _names(labels: Sequence[str]) -> str:
    names = [f"'{label}'" for label in labels[:MOST_NAMES]]
    names += [f"{len(labels) - MOST_NAMES} more"] if len(labels) > MOST_NAMES else []
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
