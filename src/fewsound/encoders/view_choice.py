"""Choosing a model's views from the spectra of its training clips. docs/bands.md describes the choices.

What the classes are plays no part, so that cross-validation on the chosen views stays honest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewsound.encoders.shared_band import SharedBand
from fewsound.encoders.survey import GAP_WIDTH, ClipSurvey, UpperSound
from fewsound.encoders.view import PLAIN, SHIFT_STEP, TOP_HZ, View

LOWEST_UPPER_HZ = 9000  # with a narrower band, nothing above the network's own is heard
ULTRASOUND_HZ, BEYOND_USUAL_RATES_HZ = 18_000, 24_000
GAP_CLIPS = 0.7  # the share of the clips that must have a gap at one frequency
EMPTY_SHARE, FAINT_SHARE, NOTABLE_SHARE = 1e-3, 0.01, 0.15  # of a clip's power
ULTRASONIC_AMPLITUDE = 0.14  # the mean root of the share above BEYOND_USUAL_RATES_HZ, from which sound is ultrasonic
PULSED_DB, CORRELATED = 12, 0.5
FEWEST_FRAMES = 8  # a shorter clip is all call, and cannot show what comes and goes
SPREAD_HZ = 6400  # a view brings the clips' upper edge here, near where it lies for everyday sound
LOWEST_CENTRE_HZ = 400  # and the middle of the higher ones no lower than this
SECOND_SCALE = 2.5  # a further view is this much less slow, since the right scale is known only roughly

# The prior weights of further views, beside 1 for the primary one
AUDIBLE_PRIOR, SECOND_SCALE_PRIOR, WIDE_PRIOR, UPPER_PRIOR, ULTRASOUND_PRIOR = 0.03, 0.5, 0.7, 0.5, 2


class Views(NamedTuple):
    """The primary encoder's view, and further ones for the classifier, with their prior weights."""

    primary: View
    further: dict[View, float]


class _Separate(NamedTuple):
    """Sound above a gap in the spectrum. `sound` has the medians over the clips."""

    view: View
    sound: UpperSound
    alone: bool  # hardly any clip has much sound below the gap


def choose_views(surveys: Sequence[ClipSurvey], band: SharedBand) -> Views:
    """Everyday sound keeps the plain view, unless some recorders cut into its band."""
    plain = View(ceiling=int(band.firm)) if band.firm < min(0.92 * TOP_HZ, 0.8 * band.widest) else PLAIN
    surveys = [survey for survey in surveys if survey.sound.any() and survey.rate / 2 >= band.firm]
    if band.firm < LOWEST_UPPER_HZ or not surveys:
        return Views(plain, {})
    separate = _separate(surveys, band.firm)
    if separate and _is_main_sound(separate.sound, separate.alone):
        further = _second_scale(surveys, separate.view, band.firm)
        further |= {plain: AUDIBLE_PRIOR} if separate.sound.audible_share > FAINT_SHARE else {}
        return Views(separate.view, further)
    primary, further = plain, dict[View, float]()
    if np.mean([survey.share(BEYOND_USUAL_RATES_HZ, band.firm) ** 0.5 for survey in surveys]) > ULTRASONIC_AMPLITUDE:
        primary = _view(0, max(2, _slowdown(surveys, 0, band.firm)), band.firm)
        further = _second_scale(surveys, primary, band.firm)
    if band.strict < LOWEST_UPPER_HZ:
        return Views(primary, further)
    separate = separate if band.strict == band.firm else _separate(surveys, band.strict)
    if separate and _is_own_sound(separate.sound):
        further[separate.view] = ULTRASOUND_PRIOR if separate.sound.peak_hz > ULTRASOUND_HZ else UPPER_PRIOR
    elif primary == plain:
        further = _second_scale(surveys, plain, band.strict)
    return Views(primary, further)


def _second_scale(surveys: Sequence[ClipSurvey], view: View, top: float) -> dict[View, float]:
    """A less slow view beside a slow one; else a slower one, if much of the sound lies above the view's band."""
    if view.slowdown > 1:
        return {_view(view.shift, view.slowdown / SECOND_SCALE, top): SECOND_SCALE_PRIOR}
    shares = [survey.share(view.band[1], top) / max(survey.share(view.shift, top), 1e-9) for survey in surveys]
    if np.mean(shares) > NOTABLE_SHARE:
        return {_view(view.shift, max(2, _slowdown(surveys, view.shift, top)), top): WIDE_PRIOR}
    return {}


def _is_main_sound(upper: UpperSound, alone: bool) -> bool:
    """Whether what lies below is nothing, or a background to calls. Else detection must go on hearing it."""
    ultrasonic, apart = upper.peak_hz > ULTRASOUND_HZ, upper.correlation < CORRELATED
    if upper.frames < FEWEST_FRAMES and upper.peak_hz > BEYOND_USUAL_RATES_HZ:
        return True
    if alone and upper.audible_share < (FAINT_SHARE if ultrasonic or apart else EMPTY_SHARE):
        return True
    return apart and upper.contrast_db > PULSED_DB + (0 if ultrasonic else upper.audible_contrast_db)


def _is_own_sound(upper: UpperSound) -> bool:
    """False for the overtones of a lower sound, and for a faint steady tone, which `HighBand` describes well enough."""
    strong = upper.share > NOTABLE_SHARE or (upper.peak_hz > ULTRASOUND_HZ and upper.share > FAINT_SHARE)
    return upper.correlation < CORRELATED and (strong or upper.contrast_db > PULSED_DB)


def _separate(surveys: Sequence[ClipSurvey], top: float) -> _Separate | None:
    """The sound above the highest frequency at which most clips have a gap."""
    frequencies = np.geomspace(TOP_HZ, top, 2 + int(math.log(top / TOP_HZ) / 0.01))[:-1]
    gaps = np.array([survey.gaps(frequencies, top) for survey in surveys])
    votes = gaps.mean(0)
    if votes.max() < GAP_CLIPS:
        return None
    best = np.flatnonzero(votes == votes.max())[-1]
    low = float(frequencies[best]) * (1 - GAP_WIDTH)
    voters = [survey for survey, has_gap in zip(surveys, gaps[:, best], strict=True) if has_gap]
    edge = float(np.quantile([survey.quantile_hz(low, top, 0.03) for survey in voters], 0.1))
    centre = float(np.quantile([survey.quantile_hz(low, top, 0.5) for survey in voters], 0.8))
    slowdown = fitted if (fitted := _slowdown(voters, edge, top)) >= 2 else 1
    margin = 2 * SHIFT_STEP * slowdown if slowdown > 3 else 0  # the edge of calls varies by more than a few clips show
    view = _view(max(0, min(edge - margin, centre - LOWEST_CENTRE_HZ * slowdown)), slowdown, top)
    sound = UpperSound(*np.median([survey.upper(low, top) for survey in voters], axis=0))
    return _Separate(view, sound, bool(np.mean([survey.share(low, top) > 0.5 for survey in surveys]) > 0.9))


def _slowdown(surveys: Sequence[ClipSurvey], low: float, top: float) -> float:
    """The factor that fits the sound above `low` into the network's band, including that of the highest clips."""
    edge = np.mean([survey.quantile_hz(low, top, 0.9, exponent=0.5) for survey in surveys])
    highest = np.quantile([survey.quantile_hz(low, top, 0.5) for survey in surveys], 0.9)
    return float(max((edge - low) / SPREAD_HZ, (highest - low) / TOP_HZ))


def _view(shift: float, slowdown: float, top: float) -> View:
    """The nearest view that is possible, and that hears nothing above `top`."""
    slowdown = max(1, min(round(2 * slowdown), math.ceil(2 * (top - shift) / TOP_HZ)) / 2)
    shift = SHIFT_STEP * slowdown * round(shift / (SHIFT_STEP * slowdown))
    return View(shift=shift, slowdown=slowdown, ceiling=int(top) if top < shift + TOP_HZ * slowdown else None)
