"""The band that training clips share. A model that heard more could tell the classes apart by their recorders."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fewsound.data.clip import Clip
from fewsound.encoders.survey import ClipSurvey
from fewsound.encoders.view import TOP_HZ

PASSBAND = 0.95  # of half a sample rate; resamplers differ above it
USUAL_RATES = (8000, 11_025, 16_000, 22_050, 32_000)
BEYOND, REVEALING_DB = (1.15, 1.3), 15  # a cut-off shows if other clips are this much louder at these multiples of it
MANY, MANY_OF_A_CLASS = 0.25, 0.5  # of the clips


class SharedBand(NamedTuple):
    """Upper limits in Hz.

    Attributes:
        strict: What every clip holds. Only cut-offs that are rare in their class are passed over.
        firm: The limit of the primary encoder. It is not lowered into that encoder's usual band for a few stray clips,
            as that would cost much accuracy, and the head knows every class at telephone bandwidth too.
        widest: What any clip holds.
        narrowest: A clip that sets `strict`.
    """

    strict: float
    firm: float
    widest: float
    narrowest: Clip


def usable(bandwidth: float) -> float:
    """The part of a bandwidth that filters left untouched. One near half a usual rate came from that rate."""
    nearest = min(USUAL_RATES, key=lambda rate: abs(bandwidth / rate - 0.5))
    return PASSBAND * (nearest / 2 if 0.45 <= bandwidth / nearest <= 0.58 else bandwidth)


def shared_band(rates: Mapping[Clip, float], surveys: Mapping[Clip, ClipSurvey]) -> SharedBand:
    """`rates` has all training clips, and `surveys` has a sample of them with some of each class."""
    by_rate = {clip: PASSBAND * rate / 2 for clip, rate in rates.items()}
    found = {clip: usable(survey.cutoff) if survey.cutoff else by_rate[clip] for clip, survey in surveys.items()}
    surveyed = max(by_rate[clip] for clip in surveys)
    widest = max([*found.values(), *(width for width in by_rate.values() if width > surveyed)])
    widths = {clip: found[clip] if _revealing(survey, surveys.values()) else widest for clip, survey in surveys.items()}
    medians = [members[(len(members) - 1) // 2] for members in _by_class(widths)]
    strict, narrowest = min([*medians, *(members[0] for members in _by_class(by_rate))], key=lambda pair: pair[0])
    firm = min(max(min(by_rate.values()), TOP_HZ), _of_many(by_rate), _of_many(widths), widest)
    return SharedBand(min(strict, firm), firm, widest, narrowest)


def _revealing(survey: ClipSurvey, everyone: Collection[ClipSurvey]) -> bool:
    """Whether a clip's cut-off sets it apart. It does not if others are as empty there, and only add a higher sound."""
    if not survey.cutoff:
        return False
    low, high = (factor * survey.cutoff for factor in BEYOND)
    wider = [other.level_db(low, high) for other in everyone if (other.cutoff or other.rate / 2) > low]
    return not wider or float(np.median(wider)) > survey.level_db(low, high) + REVEALING_DB


def _by_class(widths: Mapping[Clip, float]) -> list[list[tuple[float, Clip]]]:
    """The clips of each class with their widths, the narrowest first."""
    classes = defaultdict(list)
    for clip in sorted(widths, key=lambda clip: (widths[clip], clip.digest)):
        classes[clip.label].append((widths[clip], clip))
    return list(classes.values())


def _of_many(widths: Mapping[Clip, float]) -> float:
    """The lowest width that MANY of all clips, or MANY_OF_A_CLASS and at least two or three, do not exceed."""
    classes = [members for members in _by_class(widths) if len(members) > 1]
    counts = [min(len(members), max(3, int(MANY_OF_A_CLASS * len(members)))) for members in classes]
    overall = np.quantile(list(widths.values()), MANY, method="inverted_cdf")
    return min([float(overall), *(members[count - 1][0] for members, count in zip(classes, counts, strict=True))])
