"""Where the clips of `ingest` come from: files, or the list of paths and arrays that a Python program gives."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewsound import audio, limits
from fewsound.data.clip import Clip
from fewsound.data.inventory import Cache, measure
from fewsound.data.sounds import Analyse, Result, Unreadable, analyse_each
from fewsound.errors import FewsoundError
from fewsound.hashing import digest
from fewsound.threads import Pool

Location = str | os.PathLike[str]
Sound = Location | tuple[ArrayLike, float]


class Source:
    """Clips in files. See `inventory.measure` for `cache` and `cut_long`."""

    skip_option = "--skip-bad"

    def __init__(self, listed: Sequence[Clip], cache: Cache | None = None, cut_long: bool = False) -> None:
        self.listed, self.cache, self.cut_long = listed, {} if cache is None else cache, cut_long

    def measure(self) -> tuple[list[Clip], list[Unreadable]]:
        """The clips with their length and digest, without those that cannot even be opened."""
        return measure(self.listed, self.cache, self.cut_long)

    def analyse(
        self, clips: Sequence[Clip], analyse: Analyse[Result], pool: Pool
    ) -> Iterator[tuple[Clip, Result] | Unreadable]:
        return analyse_each(clips, analyse, pool)

    def rate_of(self, clip: Clip) -> float:
        """The sample rate of a clip that `measure` returned."""
        return self.cache[clip.audio][3]

    def explain(self, problem: Unreadable) -> str:
        return problem.message


class SoundList(Source):
    """Paths, and pairs of samples and their rate. A clip's id is its index in the list."""

    skip_option = "skip_bad=True"

    def __init__(self, sounds: Iterable[Sound]) -> None:
        if isinstance(sounds, str | os.PathLike):
            raise FewsoundError(f"expected a list of sounds; for one file, write [{str(sounds)!r}]")
        if isinstance(sounds, tuple) and len(sounds) == 2 and isinstance(sounds[1], int | float | np.number):
            raise FewsoundError("expected a list of sounds; for one array, write [(samples, rate)]")
        self.arrays: dict[str, tuple[ArrayLike, float]] = {}
        clips = []
        for index, sound in enumerate(sounds):
            if isinstance(sound, str | os.PathLike):
                location = audio.file_location(sound)
            else:
                location, self.arrays[str(index)] = f"sound {index}", as_pair(sound, f"sound {index}")
            clips.append(Clip(str(index), location, group=str(index)))
        super().__init__(clips)

    def measure(self) -> tuple[list[Clip], list[Unreadable]]:
        def measured(clip: Clip, samples: audio.Samples, rate: float) -> Clip:
            return replace(clip, seconds=len(samples) / rate, digest=digest(io.BytesIO(samples.tobytes())))

        clips, problems = measure([clip for clip in self.listed if clip.id not in self.arrays], self.cache)
        for outcome in (self._analyse_array(clip, measured) for clip in self.listed if clip.id in self.arrays):
            if isinstance(outcome, Unreadable):
                problems.append(outcome)
            else:
                clips.append(outcome[1])
        return sorted(clips, key=lambda clip: int(clip.id)), problems

    def analyse(
        self, clips: Sequence[Clip], analyse: Analyse[Result], pool: Pool
    ) -> Iterator[tuple[Clip, Result] | Unreadable]:
        yield from analyse_each((clip for clip in clips if clip.id not in self.arrays), analyse, pool)
        yield from pool.results(partial(self._analyse_array, clip, analyse) for clip in clips if clip.id in self.arrays)

    def rate_of(self, clip: Clip) -> float:
        return float(self.arrays[clip.id][1]) if clip.id in self.arrays else super().rate_of(clip)

    def explain(self, problem: Unreadable) -> str:
        return f"sound {problem.clip_id}: {problem.message}"

    def _analyse_array(self, clip: Clip, analyse: Analyse[Result]) -> tuple[Clip, Result] | Unreadable:
        try:
            samples, rate = checked_pair(*self.arrays[clip.id])
            limits.require_length(len(samples), rate)
        except FewsoundError as error:
            return Unreadable(clip.id, str(error))
        return clip, analyse(clip, samples, rate)


def as_pair(sound: Any, name: str) -> tuple[ArrayLike, float]:
    if not (hasattr(sound, "__len__") and len(sound) == 2 and hasattr(sound[0], "__len__") and not np.ndim(sound[1])):
        raise FewsoundError(f"{name} is a {type(sound).__name__}: expected a path, or (samples, rate)")
    return sound[0], sound[1]


def checked_pair(samples: ArrayLike, rate: object) -> tuple[audio.Samples, float]:
    """Mono floats and their rate."""
    mono = audio.as_mono(samples)
    if not (len(mono) and isinstance(rate, int | float | np.number)):
        raise FewsoundError(f"needs some samples and a rate in Hz, and has {len(mono)} at {rate!r}")
    limits.require_format(float(rate))
    return mono, float(rate)
