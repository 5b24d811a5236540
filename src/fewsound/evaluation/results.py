"""What an experiment is made of: conditions, their runs, and the scores of those."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fewsound.hashing import derive_seed


@dataclass(frozen=True)
class Condition:
    """One method at one number of training clips. `size` names the network's size; `layers` are hidden ones."""

    model: str
    size: str
    layers: int
    units: int
    pretrain: str
    freeze: int | Literal["all"]
    shots: int | Literal["all"]

    @property
    def frozen(self) -> int:
        return self.layers if self.freeze == "all" else self.freeze

    @property
    def baseline(self) -> "Condition":
        """The random forest with as many clips."""
        return replace(BASELINE, shots=self.shots)

    @property
    def network(self) -> str:
        return f"{self.model} {self.size}"


BASELINE = Condition("forest", "mfcc", 0, 0, "none", 0, "all")


@dataclass(frozen=True)
class Run:
    condition: Condition
    fold: str
    repeat: int

    def seed(self, seed: int) -> int:
        """The same for all methods."""
        return derive_seed(seed, self.fold, self.repeat)


@dataclass(frozen=True)
class Score:
    """The answers of one run for its test clips, and how it did on its validation clips."""

    labels: list[str]
    predicted: list[str]
    groups: list[str]
    valid_clips: int = 0
    valid_errors: int = 0
    valid_loss: float = 0.0

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return np.array(self.labels) != np.array(self.predicted)

    @property
    def errors(self) -> int:
        return int(self.wrong.sum())

    @property
    def cer(self) -> float:
        return 100 * self.errors / len(self.labels)

    @property
    def answers(self) -> Counter[tuple[str, str]]:
        """The confusion matrix: counts by true and predicted class."""
        return Counter(zip(self.labels, self.predicted, strict=True))
