"""Error rates and paired differences of conditions, pooled over their folds and repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewsound.evaluation import intervals
from fewsound.evaluation.results import Condition, Run, Score


@dataclass(frozen=True)
class Summary:
    """The finished runs of a condition, by fold and repeat, out of `planned`."""

    condition: Condition
    planned: int
    scores: Mapping[tuple[str, int], Score]

    @property
    def complete(self) -> bool:
        return len(self.scores) == self.planned

    @cached_property
    def cer(self) -> intervals.Estimate | None:
        """The classification error rate with its interval; None if no run has finished."""
        return intervals.error_rate(self._folds(self.scores)) if self.scores else None

    def minus(self, baseline: "Summary", any_draw: bool = False) -> intervals.Estimate | None:
        """The change in CER from `baseline`, over the runs that both have finished.

        With `any_draw`, a repeat that only the baseline has is paired with this condition's first repeat.
        """
        mine = dict(self.scores)
        if any_draw:
            mine = {(fold, repeat): mine[fold, 1] for fold, repeat in baseline.scores if (fold, 1) in mine} | mine
        shared = [run for run in mine if run in baseline.scores]
        pairs = zip(replace(self, scores=mine)._folds(shared), baseline._folds(shared), strict=True)
        differences = [(ours - theirs, groups) for (ours, groups), (theirs, _) in pairs]
        return intervals.difference(differences) if shared else None

    @cached_property
    def answers(self) -> Counter[tuple[str, str]]:
        """The confusion matrix, summed over the runs."""
        return sum((score.answers for score in self.scores.values()), Counter())

    def _folds(self, runs: Iterable[tuple[str, int]]) -> list[intervals.Fold]:
        by_fold = defaultdict(list)
        for run in runs:
            by_fold[run[0]].append(self.scores[run])
        return [(np.array([s.wrong for s in scores], float), scores[0].groups) for scores in by_fold.values()]


def summarise(runs: Sequence[Run], scores: Mapping[Run, Score]) -> dict[Condition, Summary]:
    """A summary for each condition among the planned `runs`, from the `scores` of those that have finished."""
    finished: dict[Condition, dict[tuple[str, int], Score]] = defaultdict(dict)
    for run, score in scores.items():
        finished[run.condition][run.fold, run.repeat] = score
    return {
        condition: Summary(condition, count, finished[condition])
        for condition, count in Counter(run.condition for run in runs).items()
    }


def change_from(
    other: Condition, summary: Summary, summaries: Mapping[Condition, Summary]
) -> intervals.Estimate | None:
    """The paired change in CER from the condition `other`; None if that was not run, or is the summary's own."""
    return summary.minus(summaries[other]) if other in summaries and other != summary.condition else None


def chosen_on_validation(candidates: Sequence[Summary]) -> Summary | None:
    """In each run, the candidate with fewest validation errors, then lowest loss. Test clips play no part."""
    scores = {}
    for run in candidates[0].scores:
        rivals = [candidate.scores[run] for candidate in candidates if run in candidate.scores]
        if len(rivals) > 1 and not rivals[0].valid_clips:
            return None
        if len(rivals) == len(candidates):
            scores[run] = min(rivals, key=lambda score: (score.valid_errors, score.valid_loss))
    return replace(candidates[0], scores=scores)
