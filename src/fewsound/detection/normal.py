"""Learning what is normal from clips of one class, or from a long recording.

The examples are whole clips or, for long ones, windows. `summarise_clip` gives all that `fit_normal` needs of a clip
besides its embedding, so a model that stores both can be fitted again without the audio.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.backend.weights import restored
from fewsound.data.clip import Clip
from fewsound.data.splits import merge_related_groups
from fewsound.detection.differences import BANDS, band_levels, normal_levels, summarise_levels
from fewsound.detection.high_band_limits import HighBandLimits
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.high_band import HighBand
from fewsound.encoders.view import PLAIN, View
from fewsound.errors import FewsoundError, counted
from fewsound.heads.novelty import NoveltyHead
from fewsound.heads.novelty_one_class import FEWEST, FEWEST_TO_SCREEN, fit_one_class

WINDOW_SECONDS, SHORTEST_WINDOW_SECONDS = 2.0, 0.1
HOPS = 4  # windows begin this often in the length of one
CUT_SECONDS = FEWEST * WINDOW_SECONDS  # a clip of this length has windows, which are used if there are few clips
LONG_SECONDS = 12.0  # a longer clip is always represented by its windows
MOST_WINDOWS, MOST_EXAMPLES = 128, 512  # of one clip, and of a fit; both are spread evenly
STRETCHES = 8  # a recording is held out in this many consecutive parts
LARGEST_SHARE, LARGEST_FOUND_SHARE = 0.5, 0.35  # of the examples, in one held-out part; see `_units`
MOST_FOLDS, MOST_HELD_OUT_WORK = 16, 2048  # folds, and folds times examples
CONTINUOUS_SECONDS, CONTINUOUS_SHARE = 0.75, 0.6  # continuous sound lasts this long, and this share of its clip


class ClipSummary(NamedTuple):
    """What is kept of one clip. `bands` has a row for the whole clip, then one for each window."""

    seconds: Tensor
    bands: Tensor  # [1 + windows, 3, BANDS]
    windows: Tensor  # packed embeddings [windows, size + statistics]


class NormalProfile(nn.Module):
    """The usual length of the normal examples, and the mean and spread of their band levels.

    With `high_band` limits, embeddings have the values of a `HighBand` after those that the novelty head reads.
    """

    window_seconds: Tensor
    continuous: Tensor
    level_mean: Tensor
    level_spread: Tensor

    def __init__(self, high_bands: int = 0) -> None:
        super().__init__()
        self.high_band = HighBandLimits(high_bands) if high_bands else None
        shapes = {"window_seconds": [], "continuous": [], "level_mean": [3, BANDS], "level_spread": [3, BANDS]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], origin: Path = Path("the profile of normal sound")) -> Self:
        """The profile whose `state_dict` this is. `origin` names the file in the error for tensors that do not fit."""
        return restored(partial(cls, len(tensors.get("high_band.limits", ()))), tensors, origin)

    def log_odds(self, head: NoveltyHead, embeddings: Embedding, size: int) -> Tensor:
        """How abnormal clips are. `head` reads the first `size` values."""
        log_odds = head.log_odds(replace(embeddings, values=embeddings.values[..., :size]))
        return self.high_band(log_odds, head.threshold, embeddings.values[..., size:]) if self.high_band else log_odds

    def hop_samples(self, rate: float) -> int:
        """The step between the windows in which long sound is scored. A window is HOPS steps long."""
        return round(max(float(self.window_seconds), SHORTEST_WINDOW_SECONDS) * rate / HOPS)

    @property
    def is_continuous(self) -> bool:
        """True if the examples are windows of long recordings, or clips that their sound fills, as a machine's does.

        False for clips of separate hits or calls. An `AnomalyDetector` refuses those, since they do not show what the
        pauses between the hits sound like.
        """
        return bool(self.continuous)


class FalseAlarms(NamedTuple):
    """The share of new normal examples that are expected to raise an alarm, and its 95% interval, in percent."""

    value: float
    low: float
    high: float
    alarms: int  # among the held-out examples
    examples: int


class Example(NamedTuple):
    """A whole clip, with `start` None, or the window of it that begins at `start` seconds."""

    clip: Clip
    start: float | None
    seconds: float
    embedding: Embedding
    bands: Tensor
    stretch: int = 0

    @property
    def name(self) -> str:
        where = "" if self.start is None else f" at {self.start:.0f} to {self.start + self.seconds:.0f} s"
        return self.clip.name + where


@dataclass(frozen=True)
class NormalFit:
    """`head` and `profile` make the model. `odd` are the examples that were left out as unlike the others."""

    head: NoveltyHead
    profile: NormalProfile
    false_alarms: FalseAlarms
    odd: Sequence[Example]
    recordings: int  # different clips, however long

    def warnings(self) -> Iterator[str]:
        """A sentence for each clip that is odd, or has odd windows."""
        for clip, count in Counter(example.clip for example in self.odd).items():
            first = next(example for example in self.odd if example.clip == clip)
            more = f", together with {counted(count - 1, 'later window')}" if count > 1 else ""
            yield (
                f"{first.name} is unlike the other normal sound and was left out{more}. "
                "Listen to it: if it is normal, add more recordings like it"
            )

    def remarks(self) -> Iterator[str]:
        """Sentences on the false alarms to expect, and on whether the level is used."""
        rate, seconds = self.false_alarms, float(self.profile.window_seconds)
        yield (
            f"Expect false alarms on {rate.value:.0f}% of normal clips of about {seconds:.2g} s (95% interval "
            f"{rate.low:.0f} to {rate.high:.0f}%): {rate.alarms} of {rate.examples} held-out examples raised one"
        )
        if self.recordings < FEWEST:
            yield (
                "That holds only for sound recorded as this was: another day or load may raise alarms all the time. "
                f"Train on at least {FEWEST} recordings from different occasions to allow for that"
            )
        if self.head.uses_level:
            yield (
                f"The level is steady, so a change of more than {self.head.level_tolerance_db:.0f} dB raises an alarm: "
                "keep the microphone's gain and position fixed"
            )
        else:
            yield "The level is not used, since held-out examples do not show it to be steady: gain changes nothing"


def summarise_clip(encoder: Encoder, samples: audio.Samples, rate: float, windows: bool = True) -> ClipSummary:
    """The summary of a mono clip at any rate. Without `windows`, even a long clip counts as one example."""
    sound = audio.trimmed(samples)
    seconds, length = len(sound) / rate, round(WINDOW_SECONDS * rate)
    count = min(MOST_WINDOWS, len(sound) // length) if windows and seconds >= CUT_SECONDS else 0
    pieces = [sound[start : start + length] for start in np.linspace(0, len(sound) - length, count).astype(int)]
    bands = torch.stack([summarise_levels(band_levels(piece, rate, encoder.view)) for piece in (sound, *pieces)])
    packed = [encoder.embed(piece, rate).packed() for piece in pieces]
    empty = torch.empty(0, encoder.size + len(Statistics._fields))
    return ClipSummary(torch.tensor(seconds), bands, torch.stack(packed) if packed else empty)


def fit_normal(
    embeddings: Embedding,
    summaries: Sequence[ClipSummary],
    clips: Sequence[Clip],
    blocks: Sequence[Block],
    view: View = PLAIN,
    high_band: HighBand | None = None,
) -> NormalFit:
    """Fit on clips of normal sound, given their own embeddings [clips] and summaries. Their order changes nothing.

    The embeddings have the primary encoder's `blocks`, as heard through `view`, and then the values of `high_band`.
    """
    distinct = {clips[n].digest: n for n in sorted(range(len(clips)), key=lambda n: (clips[n].digest, clips[n].id))}
    few = len(distinct) < FEWEST_TO_SCREEN
    examples = [item for n in distinct.values() for item in _examples(clips[n], embeddings[n], summaries[n], few)]
    if 2 * sum(bool(example.embedding.statistics.peak == 0) for example in examples) >= len(examples):
        raise FewsoundError("half or more of the normal sound is digital silence; check that the microphone recorded")
    if len(examples) < FEWEST:
        raise FewsoundError(
            f"one class needs at least {FEWEST} different clips, or a recording of at least {CUT_SECONDS:.0f} s, "
            f"to learn how much normal sound varies; found {counted(len(distinct), 'different clip')}. "
            "Give 8 to 16 clips, a minute of sound, or a second class"
        )
    examples = [examples[n] for n in np.linspace(0, len(examples) - 1, min(len(examples), MOST_EXAMPLES)).astype(int)]
    units, stacked = _units(examples, clips), Embedding.stack([example.embedding for example in examples])
    size = sum(block.size for block in blocks)
    stacked, higher = replace(stacked, values=stacked.values[:, :size]), stacked.values[:, size:]
    folds = units % min(MOST_FOLDS, MOST_HELD_OUT_WORK // len(units))
    head, held_out, odd = fit_one_class(stacked, folds, blocks)
    if len({examples[n].clip for n in odd.nonzero()[:, 0].tolist()}) > max(1, len(distinct) / 2):
        # What stands out in most of the recordings, such as starting and stopping, is part of normal running.
        head, held_out, odd = fit_one_class(stacked, folds, blocks, screen=False)

    profile, seconds = NormalProfile(), torch.tensor([example.seconds for example in examples])[~odd]
    profile.window_seconds, spans = seconds.median(), stacked.statistics.span_seconds[~odd]
    windowed = torch.tensor([example.start is not None for example in examples])[~odd].float().mean() > 0.5
    filled = (spans.median() >= CONTINUOUS_SECONDS) & ((spans / view.slowdown / seconds).median() >= CONTINUOUS_SHARE)
    profile.continuous = (windowed | filled).float()
    if high_band and profile.is_continuous:
        profile.high_band = HighBandLimits.fit(higher[~odd], high_band.edges_hz)
    bands = torch.stack([example.bands.float() for example in examples])[~odd]
    profile.level_mean, profile.level_spread = normal_levels(bands, head.uses_level)
    false_alarms = _false_alarms(held_out > head.threshold, len(units.unique()))
    return NormalFit(head, profile, false_alarms, [examples[n] for n in odd.nonzero()[:, 0].tolist()], len(distinct))


def _examples(clip: Clip, embedding: Embedding, summary: ClipSummary, few_clips: bool) -> list[Example]:
    seconds, count = float(summary.seconds), len(summary.windows)
    if not count or (seconds <= LONG_SECONDS and not few_clips):
        return [Example(clip, None, seconds, embedding, summary.bands[0])]
    windows = Embedding.from_packed(summary.windows.float())
    return [
        Example(clip, start, WINDOW_SECONDS, windows[n], summary.bands[1 + n], n * STRETCHES // count)
        for n, start in enumerate(np.linspace(0, seconds - WINDOW_SECONDS, count).tolist())
    ]


def _units(examples: Sequence[Example], clips: Sequence[Clip]) -> Tensor:
    """Numbers the parts that are held out together: groups if there are enough, else clips, else their stretches.

    Files that seem to share a recording form a group only if no such group is large. A large one is usually just the
    commonest state of a steady sound, and holding all of it out would raise the threshold above real faults.
    """

    def groups(*marks: str) -> list[object]:
        group_of = {clip.id: clip.group for clip in merge_related_groups(clips, marks)}
        return [group_of[example.clip.id] for example in examples]

    sounds: list[object] = [example.clip.sound for example in examples]
    stretches: list[object] = [(example.clip.digest, example.stretch) for example in examples]
    choices = (groups("source"), LARGEST_FOUND_SHARE), (groups(), LARGEST_SHARE), (sounds, LARGEST_SHARE)
    keys = next((keys for keys, share in choices if _can_hold_out(keys, share)), stretches)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return torch.tensor([numbers[key] for key in keys])


def _can_hold_out(keys: Sequence[object], largest_share: float) -> bool:
    """Whether there are enough parts, and none holds more than this share of the examples."""
    sizes = Counter(keys).values()
    return len(sizes) >= FEWEST and max(sizes) <= largest_share * len(keys)


def _false_alarms(alarms: Tensor, independent: int) -> FalseAlarms:
    """The mean of Jeffreys' posterior, and its interval for as many trials as there are independent parts."""
    from scipy.special import betaincinv  # late: classifying does not need it

    count, total = int(alarms.sum()), len(alarms)
    value, share = (count + 0.5) / (total + 1), count / total
    low, high = betaincinv(share * independent + 0.5, (1 - share) * independent + 0.5, [0.025, 0.975])
    return FalseAlarms(100 * value, 100 * float(low) if count else 0.0, 100 * float(high), count, total)
