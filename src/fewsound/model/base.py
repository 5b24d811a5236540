"""What every stored model can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound import audio, limits
from fewsound.detection.differences import Difference
from fewsound.model.folder import Files, StoredModel, write_folder


@dataclass(frozen=True)
class Answer:
    """What a model says of a clip.

    Attributes:
        probabilities: One for each class.
        known: False if the novelty is above the threshold.
        novelty: From 0 to 1, how unlike every class the clip is; None if the model cannot tell.
        differences: For an alarm, the bands and times in which an unknown clip differs from normal.
        shortfall: What to tell the user if the clip lacks some of the band that the model hears.
        abnormal: The most probable class is an alarm's normal one, but the alarm refuses the clip.
    """

    probabilities: Tensor
    known: bool = True
    novelty: float | None = None
    differences: Sequence[Difference] = ()
    shortfall: str = ""
    abnormal: bool = False


class Model:
    """A classifier of clips into `classes`."""

    classes: Sequence[Any]

    def answer(self, samples: audio.Samples, rate: float) -> Answer:
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        """The content of model.json."""
        raise NotImplementedError

    def files(self) -> Files:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write into a folder that nothing else writes to, such as a job's."""
        write_folder(folder, self.description(), self.files())


def stored_classes(stored: StoredModel) -> list[Any]:
    classes = stored.description["classes"]
    if not isinstance(classes, list) or len(set(classes)) < len(classes) or not 0 < len(classes) <= limits.CLASSES:
        raise TypeError("the classes must be a list of different names")
    return classes
