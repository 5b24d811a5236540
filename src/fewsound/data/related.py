"""Marking clips that are copies or share a recording, using small summaries that a model can store."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fewsound import audio
from fewsound.data import copies
from fewsound.data.clip import Clip
from fewsound.data.recordings import with_sources
from fewsound.data.signature import Floats, signature


class Traces(NamedTuple):
    """The summaries of one clip that are used to find its copies and the other parts of its recording."""

    excerpt: audio.Samples  # at most `copies.SAMPLES` values
    signature: Floats  # SIGNATURE_SIZE values, which need full float32 precision

    @classmethod
    def of(cls, samples: audio.Samples, rate: float) -> "Traces":
        """Compute both summaries. The samples should be at the file's own rate."""
        return cls(copies.excerpt(samples, rate), signature(samples, rate))


def mark_related(clips: Sequence[Clip], traces: Mapping[str, Traces]) -> list[Clip]:
    """The clips, with `original`, `source` and `series` recomputed. `traces` is keyed by clip id."""
    marked = copies.marked(clips, copies.originals({clip.digest: traces[clip.id].excerpt for clip in clips}))
    return with_sources(marked, {clip.digest: traces[clip.id].signature for clip in clips})
