"""Features on disk: a Kaldi ark, and an index of where each clip's rows lie in it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewsound.errors import FewsoundError
from fewsound.files import read_json, write_json

if TYPE_CHECKING:
    from fewsound.features.extract import Features

ARK = "feats.ark"
INDEX = "index.json"
HEADER_BYTES = 15  # "\0BFM ", then the row and column counts, each a size byte and an int32
VALUE_BYTES = 4


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows `first` to `last` of a float matrix of `height` rows, whose header is at `offset` in an ark."""

    ark: Path
    columns: int
    offset: int
    height: int
    first: int
    last: int

    def __len__(self) -> int:
        return self.last - self.first

    def read(self) -> NDArray[np.float32]:
        """Read the bytes directly: no record of an ark is interpreted, so none can be unpickled."""
        start = self.offset + HEADER_BYTES + self.first * self.columns * VALUE_BYTES
        values = np.fromfile(self.ark, "<f4", len(self) * self.columns, offset=start)
        if len(values) != len(self) * self.columns or not np.isfinite(values).all():
            raise FewsoundError(f"{self.ark} is damaged; delete it and run from --stage 1")
        return values.reshape(-1, self.columns)

    def whole(self) -> Rows:
        return replace(self, first=0, last=self.height)

    def pieces(self, longest: int) -> list[Rows]:
        starts = range(self.first, self.last, longest)
        return [replace(self, first=start, last=min(start + longest, self.last)) for start in starts]


def write_archive(folder: Path, columns: int, features: Iterable[tuple[str, Features]]) -> None:
    import kaldiio

    index = {}
    with (folder / ARK).open("wb") as ark:
        for key, item in features:
            index[key] = [ark.tell() + len(key.encode()) + 1, len(item.matrix), item.first, item.last]
            kaldiio.save_ark(ark, {key: item.matrix})
    write_json(folder / INDEX, {"columns": columns, "clips": index})


def read_index(folder: Path) -> dict[str, Rows]:
    """The sounding rows of each clip."""
    index, ark = read_json(folder / INDEX), folder / ARK
    return {key: Rows(ark, index["columns"], *place) for key, place in index["clips"].items()}
