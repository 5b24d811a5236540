"""What is wrong with a set of recordings, or would make its scores misleading."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.signal import welch

from fewsound import audio
from fewsound.data import splits
from fewsound.data.caveats import caveats, label_doubts
from fewsound.data.clip import Clip, grouped, require_classes
from fewsound.data.leaks import leaks
from fewsound.errors import FewsoundError
from fewsound.model.collection import Collection
from fewsound.report.blocks import Table

CLIPPED_RUN, CLIPPED_SHARE = 3, 1e-3
CLIFF_DB, CLIFF_BINS = 25, 12  # a filter's edge: this fall within about a twentieth of the band
BANDWIDTHS_APART = 1.15


@dataclass(frozen=True)
class Facts:
    rate: int
    bandwidth: float
    clipped: float  # the share of the samples


def facts_of(samples: audio.Samples, rate: int) -> Facts:
    size = np.abs(samples)
    peak = float(size.max(initial=0))
    flat = np.convolve(size >= 0.999 * peak, np.ones(CLIPPED_RUN), "same") >= CLIPPED_RUN if len(size) else size
    flat = flat & (np.diff(size, prepend=0) == 0) if peak < 0.99 else flat
    clipped = max(flat.mean(), (size > 1).mean()) if peak else 0
    return Facts(rate, _bandwidth(samples, rate), float(clipped))


def _bandwidth(samples: audio.Samples, rate: int) -> float:
    """Where the spectrum falls off a cliff for good, as a codec or an earlier resampling leaves it."""
    if len(samples) < 1024:
        return rate / 2
    hertz, power = welch(samples[: 30 * rate], rate, "blackmanharris", 512, 0)
    levels = 10 * np.log10(power + 1e-30)
    above = np.maximum.accumulate(levels[::-1])[::-1]
    cliffs = np.flatnonzero((above[:-CLIFF_BINS] - above[CLIFF_BINS:] > CLIFF_DB) & (hertz[:-CLIFF_BINS] > 3000))
    plateaus = [at for at in cliffs if np.median(levels[at - CLIFF_BINS : at]) > above[at + CLIFF_BINS] + CLIFF_DB]
    return float(hertz[plateaus[-1]]) if plateaus else rate / 2


@dataclass(frozen=True)
class Findings:
    table: Table
    warnings: Sequence[str]
    errors: Sequence[str]  # these stop training, or make a score worthless


def check(data: Path) -> Findings:
    collection = Collection.read(data, skip_bad=True, extra=facts_of, varied=False)
    errors = [f"unreadable: {problem}" for problem in collection.problems]
    clips, facts = collection.clips, {key: heard.extra for key, heard in collection.heard.items()}
    by_class = {label: [facts[clip.id] for clip in members] for label, members in grouped(clips, "label").items()}
    warnings = [*_sound_warnings(collection, facts), *_copies(clips), *_recorders(by_class)]
    try:
        require_classes(clips)
        dealt = splits.with_folds(clips, None, 0)
        errors += leaks(dealt)
        remarks = (*caveats(dealt), *label_doubts(dealt))
        warnings += [line.removeprefix("Warning: ") for line in remarks if line.startswith("Warning: ")]
        for fold in splits.tested_folds(dealt):
            splits.draw(dealt, fold, None, 1, 0, 0)
    except FewsoundError as error:
        errors.append(str(error))
    return Findings(_table(clips, facts), warnings, errors)


def _table(clips: Sequence[Clip], facts: Mapping[str, Facts]) -> Table:
    rows: list[list[str | int]] = []
    for label, members in sorted(grouped(clips, "label").items()):
        lengths = [f"{seconds:.2f}" for seconds in np.quantile([clip.seconds for clip in members], [0, 0.5, 1])]
        rates = " ".join(map(str, sorted({facts[clip.id].rate for clip in members})))
        rows.append([label, len(members), len(grouped(members, "group")), *lengths, rates])
    header = ["class", "clips", "groups", "shortest s", "median s", "longest s", "rates Hz"]
    return Table("classes", f"{len(clips)} clips in {len(rows)} classes", header, rows)


def _sound_warnings(collection: Collection, facts: Mapping[str, Facts]) -> Iterator[str]:
    for clip in collection.clips:
        if collection.is_silent(clip):
            yield f"silent: {clip.place}"
        elif (share := facts[clip.id].clipped) >= CLIPPED_SHARE:
            yield f"clipped: {clip.place} ({100 * share:.1f}% of its samples)"


def _copies(clips: Sequence[Clip]) -> Iterator[str]:
    for copies in grouped(clips, "sound").values():
        if len(copies) > 1:
            yield "duplicates: " + " and ".join(clip.place for clip in copies)


def _recorders(by_class: Mapping[str, Sequence[Facts]]) -> Iterator[str]:
    """Pairs of classes that share no rate, or whose bandwidths lie apart. Classes that are alike are named together."""
    rates = {label: {facts.rate for facts in members} for label, members in sorted(by_class.items())}
    spans = {label: np.quantile([facts.bandwidth for facts in by_class[label]], [0, 1]) for label in rates}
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
