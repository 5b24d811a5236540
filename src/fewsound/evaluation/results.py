"""The records of an experiment: conditions, runs and scores."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from fewsound.hashing import derive_seed
from fewsound.synthesis.sources import PRETRAINING

CLEAN: Final = "clean"
NO_UNLABELLED, TRAINING_CLIPS, TEST_CLIPS = "none", "training_clips", "test_clips"  # or the name of a folder
Snr = float | Literal["clean"]


@dataclass(frozen=True)
class Condition:
    """One method, trained on `shots` clips a class and tested at one noise level.

    `size` names the network's size, and `layers` counts its hidden layers. `snr` is the test clips' signal-to-noise
    ratio in dB; training never has added noise. `pretrain` names the source of pre-training and, for the cnn, any
    outside encoders. `unlabelled` names the unlabelled clips that the classifier learnt from.
    """

    model: str
    size: str
    layers: int
    units: int
    pretrain: str
    freeze: int | Literal["all"]
    shots: int | Literal["all"]
    snr: Snr = CLEAN
    unlabelled: str = NO_UNLABELLED

    @property
    def outside(self) -> bool:
        """Whether the model may have learnt from recordings beyond the corpus. A user's function may have."""
        from_folder = self.unlabelled not in (NO_UNLABELLED, TRAINING_CLIPS, TEST_CLIPS)
        return from_folder or self.pretrain not in ("none", "self", *PRETRAINING)

    @property
    def frozen(self) -> int:
        return self.layers if self.freeze == "all" else self.freeze

    @property
    def baseline(self) -> "Condition":
        """The random forest with as many clips, at the same noise level."""
        return replace(BASELINE, shots=self.shots, snr=self.snr)

    @property
    def noise_level(self) -> str:
        return CLEAN if self.snr == CLEAN else f"SNR {self.snr:g} dB"

    @property
    def network(self) -> str:
        return f"{self.model} {self.size}"


def folder_name(name: str) -> str:
    """A name from a table as part of a path."""
    return re.sub(r"[^\w.+-]", "_", name)


BASELINE = Condition("forest", "mfcc", 0, 0, "none", 0, "all")


@dataclass(frozen=True)
class Run:
    """A condition on one fold, with one draw of training clips."""

    condition: Condition
    fold: str
    repeat: int

    def seed(self, seed: int) -> int:
        """The run's own seed, from the experiment's. It is the same for all methods."""
        return derive_seed(seed, self.fold, self.repeat)

    def at(self, snr: Snr) -> "Run":
        """The same trained model, tested at another noise level."""
        return replace(self, condition=replace(self.condition, snr=snr))


@dataclass(frozen=True)
class Score:
    """The predictions of one run for its test clips, and its validation scores. `groups` is `Draw.test_groups`."""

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
