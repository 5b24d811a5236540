"""PDNN's newbob learning-rate schedule."""

from collections.abc import Sequence
from math import inf

from fewsound.methods.dbn.settings import BackpropSettings


def next_rate(errors: Sequence[float | None], settings: BackpropSettings) -> float | None:
    """The rate for the next epoch, given the validation frame error (%) after each so far; None means stop.

    After `hold_epochs`, the first epoch that gains less than `min_gain` starts a halving of the rate each epoch,
    and the next such epoch ends training. Without validation (errors of None), the halvings are `blind_halvings`.
    """
    best, halvings = inf, 0
    for epoch, error in enumerate(errors, 1):
        if error is None:
            stalled = halvings in (0, settings.blind_halvings)
        else:
            stalled, best = best - error < settings.min_gain, min(best, error)
        if stalled and halvings:
            return None
        if halvings or (stalled and epoch > settings.hold_epochs):
            halvings += 1
    return settings.rate / 2**halvings if len(errors) < settings.max_epochs else None
