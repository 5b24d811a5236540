"""Test clips with background noise added at a given signal-to-noise ratio."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fewsound import audio
from fewsound.data.clip import Clip, audio_digest
from fewsound.data.sounds import analysed
from fewsound.errors import FewsoundError
from fewsound.hashing import derive_seed
from fewsound.threads import Pool

Result = TypeVar("Result")
Excerpt = tuple[audio.Samples, float]  # samples and their rate
MAX_STARTS = 100_000  # places in a recording at which an excerpt may start
MARGIN_SECONDS = 0.05  # of extra noise, as a compressed clip may decode to a little more than its stated length


def mix(clip: audio.Samples, noise: audio.Samples, snr: float) -> audio.Samples:
    """`clip + gain * noise`, with the gain at which 10 log10(var(clip) / var(gain * noise)) = `snr`.

    Both variances are taken over the clip without the digital silence at its ends. The noise starts where that part
    does, and is repeated to cover the whole clip. The sum is neither rescaled nor clipped.
    """
    start, end = audio.sound_span(clip)
    noise = np.roll(np.resize(noise, len(clip)), start)
    clip_power, noise_power = (np.var(samples[start:end], dtype=np.float64) for samples in (clip, noise))
    if not (clip_power > 0 and noise_power > 0):  # no ratio can be set for a silent clip, or a single sample
        return clip
    gain = np.sqrt(clip_power / noise_power / 10 ** (snr / 10))
    return (clip + gain * (noise - noise[start:end].mean())).astype(np.float32)


@dataclass(frozen=True, eq=False)
class AddedNoise:
    """Noise from `recordings` at `snr` dB.

    A clip's excerpt of noise depends only on its content, the recordings and the seed. So it is the same at every
    SNR, and for every method, fold and repeat. It is added at the clip's own sample rate.
    """

    recordings: Sequence[Clip]
    snr: float
    seed: int

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """All that the mixtures depend on, apart from the clips."""
        return {"recordings": audio_digest(self.recordings), "snr": self.snr, "seed": self.seed}

    def analysed(
        self, clips: Sequence[Clip], analyse: Callable[[Clip, audio.Samples, float], Result], pool: Pool
    ) -> Iterator[tuple[Clip, Result]]:
        """`analyse(clip, mixture, rate)` for each clip."""
        excerpts = self._excerpts(clips, pool)

        def analyse_mixture(clip: Clip, samples: audio.Samples, rate: float) -> Result:
            return analyse(clip, mix(samples, audio.resample(*excerpts[clip.id], rate), self.snr), rate)

        return analysed(clips, analyse_mixture, pool)

    def _excerpts(self, clips: Sequence[Clip], pool: Pool) -> dict[str, Excerpt]:
        """By clip id. Recordings are drawn in proportion to their length, and a silent one gives way to the next."""
        ends = np.cumsum([recording.seconds for recording in self.recordings])
        choices = {c.id: int(ends.searchsorted(self._uniform(c, "recording") * ends[-1])) for c in clips}
        excerpts: dict[str, Excerpt] = {}
        for skipped in range(len(self.recordings)):
            users = defaultdict(list)
            for clip in clips:
                if clip.id not in excerpts:
                    users[self.recordings[(choices[clip.id] + skipped) % len(self.recordings)]].append(clip)

            def cut(recording: Clip, samples: audio.Samples, rate: float) -> dict[str, Excerpt]:
                return self._cut(samples, rate, users[recording])  # noqa: B023 - called within this iteration

            for _, found in analysed(users, cut, pool):
                excerpts |= found
            if len(excerpts) == len(clips):
                return excerpts
        raise FewsoundError("--noise: all the recordings are silent")

    def _cut(self, noise: audio.Samples, rate: float, clips: Sequence[Clip]) -> dict[str, Excerpt]:
        """An excerpt for each clip, from a random place. It wraps around, and never starts in digital silence."""
        noise = noise[slice(*audio.sound_span(noise))]
        starts = np.arange(0, len(noise) - 1, len(noise) // MAX_STARTS + 1)
        starts, excerpts = starts[noise[starts] != noise[starts + 1]], {}
        for clip in clips if len(starts) else ():
            start = starts[int(self._uniform(clip, "start") * len(starts))]
            positions = np.arange(start, start + round((clip.seconds + MARGIN_SECONDS) * rate))
            excerpts[clip.id] = noise[positions % len(noise)], rate
        return excerpts

    def _uniform(self, clip: Clip, purpose: str) -> float:
        """A number in [0, 1) that is the same with every version of NumPy."""
        return derive_seed(self.seed, "noise", purpose, clip.digest) % 2**53 / 2**53
