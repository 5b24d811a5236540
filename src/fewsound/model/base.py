"""What every stored model can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from fewsound import audio, limits
from fewsound.model.folder import Files, StoredModel, write_folder

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Answer:
    """What a model says of a clip. `known` is False for a clip that is unlike every class."""

    probabilities: Tensor
    known: bool = True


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
