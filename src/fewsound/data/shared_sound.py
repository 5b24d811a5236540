"""Finding the clips of one set that hold sound from another: copies, overlapping segments, and exact excerpts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewsound.data.copies import Excerpts
from fewsound.data.recordings import BLOCK, SHARED_ANCHORS
from fewsound.data.related import Traces
from fewsound.data.signature import ANCHOR_BITS, Floats, Signature, shared_anchors
from fewsound.data.splits import OVERLAP_TOLERANCE

PERIODIC_BITS = 0.7  # the autocorrelation of an anchor's bits above which it is taken for a tone's


class Stretch(NamedTuple):
    """Where a clip's sound is from, and its traces."""

    recording: str  # the digest of the whole file
    span: tuple[float, float]
    traces: Traces


class SharedSound(NamedTuple):
    overlaps: NDArray[np.bool_]  # [stretches, others]
    same_file: NDArray[np.bool_]  # [stretches, others]
    repeats: NDArray[np.bool_]  # for each stretch, whether it is a copy of an earlier one


def compact_traces(traces: Traces) -> Traces:
    """The traces as a model stores them. The excerpt is scaled, as its level has no meaning, and rounded to 16 bits."""
    return traces._replace(excerpt=(traces.excerpt / (np.abs(traces.excerpt).max(initial=0) or 1)).astype(np.float16))


def shared_sound(stretches: Sequence[Stretch], others: Sequence[Stretch]) -> SharedSound:
    """Compare two sets, of which neither is empty."""
    count, both = len(stretches), [*stretches, *others]
    copies = np.array(Excerpts([each.traces.excerpt.astype(np.float32) for each in both]).components())
    files = np.unique([each.recording for each in both], return_inverse=True)[1]
    starts, ends = np.array([each.span for each in both]).T
    same_file = files[:count, None] == files[count:]
    at_once = (starts[:count, None] < ends[count:] - OVERLAP_TOLERANCE) & (
        starts[count:] < ends[:count, None] - OVERLAP_TOLERANCE
    )
    excerpts = np.hstack([_share_samples(stretches, others[n : n + BLOCK]) for n in range(0, len(others), BLOCK)])
    overlaps = (copies[:count, None] == copies[count:]) | (same_file & at_once) | excerpts
    return SharedSound(overlaps, same_file, copies[:count] < np.arange(count))


def _share_samples(stretches: Sequence[Stretch], others: Sequence[Stretch]) -> NDArray[np.bool_]:
    """Whether two clips have the same peaks, sample for sample.

    A short clip may have only one. That is enough unless its pattern is periodic, as other tones then have it too.
    """
    count, parts = len(stretches), Signature.unpack(np.array([each.traces.signature for each in (*stretches, *others)]))
    aperiodic = parts._replace(anchors=parts.anchors * np.tile(~_periodic(parts.anchors), 2))
    return ((shared_anchors(parts) >= SHARED_ANCHORS) | (shared_anchors(aperiodic) > 0))[:count, count:]


def _periodic(anchors: Floats) -> NDArray[np.bool_]:
    """For anchors [clips, 2 * ANCHORS], whether the bits of each nearly repeat or invert at some lag."""
    halves = anchors.astype(np.int64)[..., None] >> np.arange(ANCHOR_BITS // 2)[::-1] & 1
    signs = 2 * np.concatenate(np.split(halves, 2, 1), 2) - 1
    correlations = [(signs[..., lag:] * signs[..., :-lag]).mean(2) for lag in range(2, ANCHOR_BITS // 3)]
    return np.abs(correlations).max(0) > PERIODIC_BITS
