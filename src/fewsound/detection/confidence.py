"""From scores to log-odds, and from log-odds to confidence.

The constants are those of a logistic regression on the development tasks of benchmarks/detection.py, rounded.
"""

import numpy as np
from numpy.typing import NDArray

from fewsound.detection.head import Profiles

Values = NDArray[np.floating]

SLOPE = 13.0  # log-odds for a unit of score
BASE_SCORE, SHARED_SCORE, USUAL_SHARE = 0.15, 0.5, 0.0
EMBEDDED_ODDS = 6.0  # against a span that sound continues on both sides of
SERIAL_FRAMES = (10, 25)  # sounds under the first length often come in quick series; from the second, the odds apply
ACTIVITY_ODDS = 0.3  # for each unit of the frame head's log-odds
LENGTH_ODDS = 0.4
STATE_SLOPE, STATE_SHARE = 10.0, 0.5
QUIET_DB = (18, 35)  # how far below its class a sound may be: if the class is steady, and if it is not
STEADY_DB = 10


def score_odds(scores: Values, profiles: Profiles) -> Values:
    """The log-odds of each short class [spans, classes] against no event.

    What the classes have in common, such as the voice or the room, is shared out among their scores. So with few
    classes, an unknown sound of the same source scores higher, and the boundary moves up.
    """
    boundary = BASE_SCORE + SHARED_SCORE / scores.shape[1] + USUAL_SHARE * profiles.usual_score.numpy()
    return SLOPE * (scores - boundary)


def state_odds(scores: Values, profiles: Profiles) -> Values:
    """The log-odds of each lasting class [windows, classes] against none."""
    return STATE_SLOPE * (scores / profiles.usual_score.numpy() - STATE_SHARE)


def length_odds(frames: Values, profiles: Profiles) -> Values:
    """Log-odds [spans, classes] against spans that are much longer or shorter than a class's examples."""
    deviations = np.abs(np.log(frames)[:, None] - profiles.log_frames.numpy()) / profiles.log_spread.numpy()
    return -LENGTH_ODDS * (deviations - 1.5).clip(0, 4) ** 1.5


def context_odds(frames: Values, embedded: Values, activity: Values) -> Values:
    """Log-odds [spans] from the share of a span's flanks that holds sound, and from the frame head's probability."""
    weight = np.interp(np.log(frames), np.log(SERIAL_FRAMES), (0, EMBEDDED_ODDS))
    activity = activity.clip(0.02, 0.98)
    return ACTIVITY_ODDS * np.log(activity / (1 - activity)) - weight * np.sqrt(embedded)


def level_odds(level_db: Values, profiles: Profiles) -> Values:
    """Log-odds [spans, classes] against sounds far quieter than a class, so that a faint floor is not a loud hiss."""
    allowed = np.where(profiles.fluctuation_db.numpy() < STEADY_DB, *QUIET_DB)
    return (level_db[:, None] - profiles.level_db.numpy() + allowed).clip(max=0)


def confidences(odds: Values, together: NDArray[np.bool_] | None = None) -> Values:
    """A softmax over the classes [..., classes] and no event. Classes that sound `together` do not compete."""
    weights = np.exp(odds.astype(float).clip(-30, 30))
    rivals = weights.sum(-1, keepdims=True) - weights
    if together is not None:
        rivals = np.where(together, (weights * ~together).sum(-1, keepdims=True), rivals)
    return weights / (1 + weights + rivals)
