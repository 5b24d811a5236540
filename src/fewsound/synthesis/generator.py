"""What every generator of sound has in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from fewsound import audio
from fewsound.config import Config
from fewsound.hashing import derive_seed
from fewsound.threads import Pool, cores

Signal = NDArray[np.float64]


class SynthesisSettings(Config, frozen=True):
    clips_per_class: PositiveInt
    seconds: float = Field(ge=0.1, le=600)
    violet: Literal["comb", "difference"] = "comb"


@dataclass(frozen=True)
class Generator:
    """A labelled method of sounds. `render(label, rate, settings, rng)` makes one, at any level."""

    name: str
    classes: Sequence[str]
    render: Callable[[str, int, SynthesisSettings, np.random.Generator], Signal]

    def clip(self, label: str, index: int, rate: int, settings: SynthesisSettings, seed: int) -> audio.Samples:
        """One clip, scaled to the full 16-bit range. It does not depend on which others are made."""
        signal = self.render(label, rate, settings, np.random.default_rng(derive_seed(seed, self.name, label, index)))
        peak = np.abs(signal).max() or 1.0
        return (signal * ((1 - 1 / audio.FULL_SCALE) / peak)).astype(np.float32)

    def files(self, folder: Path, settings: SynthesisSettings) -> Iterator[tuple[str, int, Path]]:
        for label in self.classes:
            for index in range(settings.clips_per_class):
                yield label, index, folder / label / f"{index:03d}.wav"

    def write(self, folder: Path, rate: int, settings: SynthesisSettings, seed: int) -> None:
        """Write the whole set as WAV files, a folder per class."""

        def write_one(label: str, index: int, path: Path) -> None:
            audio.write(path, self.clip(label, index, rate, settings, seed), rate)

        with Pool(cores()) as pool:
            list(pool.results(partial(write_one, *file) for file in self.files(folder, settings)))
