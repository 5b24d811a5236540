"""Marking the clips that are copies of each other or share a recording, from small arrays that a model can store."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fewsound import audio
from fewsound.data import copies
from fewsound.data.clip import Clip
from fewsound.data.recordings import with_sources
from fewsound.data.signature import Floats, signature


class Traces(NamedTuple):
    """What the searches need of a clip. Both arrays depend on that clip alone."""

    excerpt: audio.Samples  # at most `copies.SAMPLES` values
    signature: Floats  # SIGNATURE_SIZE values, which need full float32 precision

    @classmethod
    def of(cls, samples: audio.Samples, rate: float) -> "Traces":
        """From the samples at the file's own rate."""
        return cls(copies.excerpt(samples, rate), signature(samples, rate))


def mark_related(clips: Sequence[Clip], traces: Mapping[str, Traces]) -> list[Clip]:
    """The clips, with `original`, `source` and `series` set afresh. `traces` are by clip id."""
    marked = copies.marked(clips, copies.originals({clip.digest: traces[clip.id].excerpt for clip in clips}))
    return with_sources(marked, {clip.digest: traces[clip.id].signature for clip in clips})
