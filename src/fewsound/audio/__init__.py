"""Sound in files, pipes and arrays."""

from fewsound.audio.decoding import SUFFIXES
from fewsound.audio.locations import file_location, is_pipe, open_bytes
from fewsound.audio.reading import duration, read, read_blocks, read_spans, write
from fewsound.audio.samples import FULL_SCALE, Samples, as_mono, resample, sound_span, trimmed

__all__ = [
    "FULL_SCALE",
    "SUFFIXES",
    "Samples",
    "as_mono",
    "duration",
    "file_location",
    "is_pipe",
    "open_bytes",
    "read",
    "read_blocks",
    "read_spans",
    "resample",
    "sound_span",
    "trimmed",
    "write",
]
