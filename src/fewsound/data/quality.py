"""The technical quality of recordings: clipping, bandwidth, and signs that classes come from different recorders."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fewsound import audio
from fewsound.audio.spectrum import bandwidth
from fewsound.data.clip import Clip, grouped
from fewsound.data.findings import Finding, warning

CLIPPED_RUN, CLIPPED_SHARE = 3, 1e-3
BANDWIDTHS_APART = 1.15


@dataclass(frozen=True)
class Quality:
    rate: int
    bandwidth: float
    clipped: float  # the share of the samples


def measure_quality(samples: audio.Samples, rate: float) -> Quality:
    size = np.abs(samples)
    peak = float(size.max(initial=0))
    flat = np.convolve(size >= 0.999 * peak, np.ones(CLIPPED_RUN), "same") >= CLIPPED_RUN if len(size) else size
    flat = flat & (np.diff(size, prepend=0) == 0) if peak < 0.99 else flat
    clipped = max(flat.mean(), (size > 1).mean()) if peak else 0
    return Quality(round(rate), bandwidth(samples, rate), float(clipped))


def quality_warnings(clips: Sequence[Clip], qualities: Mapping[str, Quality], silent: Set[str]) -> Iterator[Finding]:
    """Warn of silent, clipped and duplicate clips, and of classes from different recorders. Keys are clip ids."""
    for clip in clips:
        if clip.id in silent:
            yield warning(f"silent: {clip.place}")
        elif (share := qualities[clip.id].clipped) >= CLIPPED_SHARE:
            yield warning(f"clipped: {clip.place} ({100 * share:.1f}% of its samples)")
    for copies in grouped(clips, "sound").values():
        if len(copies) > 1:
            yield warning("duplicates: " + " and ".join(clip.place for clip in copies))
    by_class = {label: [qualities[clip.id] for clip in members] for label, members in grouped(clips, "label").items()}
    yield from map(warning, _recorders(by_class))


def _recorders(by_class: Mapping[str, Sequence[Quality]]) -> Iterator[str]:
    """Messages about classes that have no sample rate in common, or whose bandwidths do not overlap."""
    rates = {label: {quality.rate for quality in members} for label, members in sorted(by_class.items())}
    spans = {label: np.quantile([quality.bandwidth for quality in by_class[label]], [0, 1]) for label in rates}
    advice = "so a model may learn the recorder instead of the sound; record every class with each recorder"
    by_rate = [pair for pair in combinations(rates, 2) if not rates[pair[0]] & rates[pair[1]]]
    if by_rate:
        yield f"the sample rate alone tells classes apart ({_sides(by_rate, rates)}), {advice}"
    by_band = [
        (low, high)
        for low in rates
        for high in rates
        if BANDWIDTHS_APART * spans[low][1] < spans[high][0] and rates[low] & rates[high]
        if min(len(by_class[low]), len(by_class[high])) > 1
    ]
    if by_band:
        bands = {label: {int(round(edge, -2)) for edge in span} for label, span in spans.items()}
        yield f"the bandwidth alone tells classes apart ({_sides(by_band, bands)}), {advice}"


def _sides(pairs: Sequence[tuple[str, str]], hertz: Mapping[str, set[int]]) -> str:
    alike: dict[str, list[str]] = {}
    for label in sorted({label for pair in pairs for label in pair}):
        alike.setdefault(" and ".join(map(str, sorted(hertz[label]))), []).append(label)
    return "; ".join(f"{', '.join(labels)}: {values} Hz" for values, labels in alike.items())
