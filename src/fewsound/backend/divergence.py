"""Detects training that diverged although its numbers stayed finite."""

import math

from fewsound.backend.weights import DIVERGED
from fewsound.errors import FewsoundError

WORSE_THAN_GUESSING = 10


def require_learning(loss: float, classes: int) -> None:
    """Raise FewsoundError if `loss`, the last epoch's cross-entropy, is far above that of guessing."""
    if loss > WORSE_THAN_GUESSING * math.log(classes):
        raise FewsoundError(
            DIVERGED.format(f"the loss ended at {loss:.3g}, and guessing gives {math.log(classes):.3g}")
        )
