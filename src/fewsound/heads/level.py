"""Telling classes apart by their level, where the embeddings cannot.

Embeddings ignore gain. If held-out clips of two classes are confused, and yet their levels differ reliably, the two
join a set. The level then shares out the probability of each set among its classes, with a normal density for each
class. The probability of a set, and of any class outside the sets, still does not depend on gain.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fewsound.data.clip import connected_components

# The evidence that a pair of classes needs. Levels differ between the classes of most data, through accidents of
# recording, so all three tests are strict.
CONFUSED, FEWEST_ERRORS = 0.2, 2  # the embeddings' held-out errors between the two: as a share, and as a count
REMAINING = 0.25  # the level's held-out errors, as a share of those
CHANCE = 1e-3  # of such a difference in level, by Student's test, in any of the pairs
SPREAD_FLOOR_DB = 1.0  # added in quadrature to the spread of levels within a class


class LevelRule(nn.Module):
    """Adjusts logits [clips, classes] by the clips' levels. As constructed, it changes nothing."""

    mean_db: Tensor
    precision: Tensor  # one over the spread in the class's set; zero for a class outside the sets
    sets: Tensor  # for each class, the number of the first class in its set, or its own

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean_db", torch.zeros(classes))
        self.register_buffer("precision", torch.zeros(classes))
        self.register_buffer("sets", torch.arange(classes))

    @property
    def class_sets(self) -> list[list[int]]:
        """The numbers of the classes in each set."""
        return [(self.sets == first).nonzero()[:, 0].tolist() for first in self.sets[self.precision > 0].unique()]

    def remarks(self, classes: Sequence[Any]) -> Iterator[str]:
        """A sentence for each set, given the names of all classes."""
        for members in self.class_sets:
            (lowest, quietest), *others = sorted((float(self.mean_db[n]), str(classes[n])) for n in members)
            louder = " and ".join(f"{name} is {level - lowest:.0f} dB louder" for level, name in others)
            yield (
                f"The level is used, since held-out clips were confused without it: {louder} than {quietest}. "
                "Keep the microphone's gain and position fixed"
            )

    def forward(self, logits: Tensor, level_db: Tensor) -> Tensor:
        if not torch.compiler.is_exporting() and not self.precision.any():
            return logits
        offsets = (level_db[:, None] - self.mean_db) * self.precision
        adjusted, together = logits - 0.5 * offsets.square(), self.sets[:, None] == self.sets
        before, after = (part[:, None].where(together, -1e30).logsumexp(2) for part in (logits, adjusted))
        return adjusted - after + before


def fit_level_rule(scores: Tensor, labels: Tensor, levels: Tensor, folds: Tensor, groups: Tensor) -> LevelRule:
    """The rule for held-out clips with these scores [clips, classes] and class numbers."""
    classes, answers = scores.shape[1], scores.argmax(1)
    confusions = (labels * classes + answers).bincount(minlength=classes**2).view(classes, classes)
    pairs = []
    for one, other in ((confusions + confusions.T).triu(1) > 0).nonzero().tolist():
        both = (labels == one) | (labels == other)
        second = labels[both] == other
        errors = int(((scores[both, other] > scores[both, one]) != second).sum())
        if (
            errors >= max(FEWEST_ERRORS, CONFUSED * len(second))
            and _level_errors(levels[both], second, folds[both]) <= REMAINING * errors
            and _chance(levels[both], second, groups[both]) * math.comb(classes, 2) < CHANCE
        ):
            pairs.append((str(one), str(other)))
    rule, roots = LevelRule(classes), connected_components(pairs)
    for root in set(roots.values()):
        members = sorted(int(name) for name in roots if roots[name] == root)
        rule.mean_db[members] = torch.stack([levels[labels == member].mean() for member in members])
        offsets = (levels - rule.mean_db[labels])[torch.isin(labels, torch.tensor(members))]
        variance = float(offsets.square().sum()) / (len(offsets) - len(members))
        rule.precision[members], rule.sets[members] = (variance + SPREAD_FLOOR_DB**2) ** -0.5, members[0]
    return rule


def _level_errors(levels: Tensor, second: Tensor, folds: Tensor) -> int:
    """How many clips are not nearer to their own class's mean level, taken from the other folds."""
    errors = 0
    for fold in folds.unique():
        held = folds == fold
        first_gap, second_gap = ((levels[held] - levels[~held & side].mean()).abs() for side in (~second, second))
        errors += int((~torch.where(second[held], second_gap < first_gap, first_gap < second_gap)).sum())
    return errors


def _chance(levels: Tensor, second: Tensor, groups: Tensor) -> float:
    """The two-sided p-value of the difference in level, with a group's clips of one class counted as one."""
    from scipy.special import stdtr  # late: classifying does not need it

    sides = [
        torch.stack([levels[side & (groups == group)].mean() for group in groups[side].unique()])
        for side in (~second, second)
    ]
    freedom = sum(map(len, sides)) - 2
    variance = sum(float((side - side.mean()).square().sum()) for side in sides) / max(1, freedom)
    error = math.sqrt((variance + SPREAD_FLOOR_DB**2) * sum(1 / len(side) for side in sides))
    return float(2 * stdtr(freedom, -abs(float(sides[0].mean() - sides[1].mean())) / error))
