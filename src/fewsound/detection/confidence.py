"""From evidence to log-odds, and from log-odds to confidence.

The log-odds of a short event are a sum of terms. Their constants began as the coefficients of one multinomial
logistic regression on the candidate spans of all development tasks in benchmarks/detection.py, and some were then
moved for a higher F1 there.
"""

import numpy as np
from numpy.typing import NDArray

from fewsound.detection.head import Profiles

Values = NDArray[np.floating]

SLOPE = 13.6  # log-odds for a unit of a short class's score
USUAL_SHARE, SHARED_SCORE, SCORE_OFFSET, UNMARKED_SCORE = 0.52, 1.37, -0.24, -0.11  # see `event_boundary`
SHARING_CLASSES = (3, 10)  # the numbers of classes that the regression saw a trend between
LOWEST_BOUNDARY = 0.05
EMBEDDED_ODDS = 8.0  # against a span that sound continues on both sides of, such as a part of a sentence
SERIAL_FRAMES = (10, 25)  # sounds under the first length often come in quick series; from the second, those odds apply
ACTIVITY_ODDS = 0.42  # for each unit of the frame head's log-odds
SHORTER_ODDS, LONGER_ODDS = 0.06, 0.4  # for each squared deviation from a class's usual length; noise hides ends
MOST_LENGTH_ODDS = 3.84
LONG_FRAMES, LONG_ODDS = 80, 1.0  # a longer span gains up to these odds, as few parts of a background are so long
STATE_SHARE = 0.5  # of a lasting class's usual score, at which its odds are even
STATE_ODDS = 5.0  # against a window with a score of zero
QUIET_DB = (18, 35)  # how far below its class a sound may be: if the class is steady, and if it is not
STEADY_DB = 10  # a steady class fluctuates less than this


def event_boundary(usual_scores: Values, with_unmarked: bool) -> Values:
    """The score at which each short class is as likely as no event, from the scores of its held-out examples.

    A class whose examples vary has low held-out scores, and so gets a low boundary. What the classes have in common,
    such as the voice or the room, is shared out among their scores. So with few classes an unknown sound of the same
    source scores higher, and the boundary moves up: less so if the fit saw unmarked sound of that source.
    """
    shared = SHARED_SCORE / np.clip(len(usual_scores), *SHARING_CLASSES) + UNMARKED_SCORE * with_unmarked
    return (USUAL_SHARE * usual_scores + shared + SCORE_OFFSET).clip(min=LOWEST_BOUNDARY)


def state_boundary(usual_scores: Values) -> Values:
    """As `event_boundary`, for lasting classes."""
    return STATE_SHARE * usual_scores


def score_odds(scores: Values, profiles: Profiles) -> Values:
    """The log-odds of each short class [spans, classes] against no event."""
    return SLOPE * (scores - profiles.boundary.numpy())


def state_odds(scores: Values, profiles: Profiles) -> Values:
    """The log-odds of each lasting class [windows, classes] against none."""
    return STATE_ODDS * (scores / profiles.boundary.numpy() - 1)


def length_odds(frames: Values, profiles: Profiles) -> Values:
    """Log-odds [spans, classes] against spans that are longer or shorter than a class's examples, and for long ones."""
    deviations = (np.log(frames)[:, None] - profiles.log_frames.numpy()) / profiles.log_spread.numpy()
    against = (np.where(deviations > 0, LONGER_ODDS, SHORTER_ODDS) * deviations**2).clip(max=MOST_LENGTH_ODDS)
    return LONG_ODDS * np.log(frames / LONG_FRAMES).clip(0, 1)[:, None] - against


def embedded_odds(shares: Values, profiles: Profiles) -> Values:
    """Log-odds [spans, classes] from the share of each span's flanks that holds sound."""
    weights = np.interp(profiles.log_frames.numpy(), np.log(SERIAL_FRAMES), (0, EMBEDDED_ODDS))
    return -np.sqrt(shares)[:, None] * weights


def activity_odds(probabilities: Values) -> Values:
    """Log-odds from the frame head's mean probability of a class in a span."""
    probabilities = probabilities.clip(0.02, 0.98)
    return ACTIVITY_ODDS * np.log(probabilities / (1 - probabilities))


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
