"""Sound in files, pipes and arrays."""

from fewsound.audio.decoding import SUFFIXES
from fewsound.audio.locations import file_location, is_pipe, open_bytes, source_file
from fewsound.audio.reading import duration, open_stream, read, read_blocks, read_spans, write
from fewsound.audio.samples import FULL_SCALE, Samples, Stream, as_mono, resample, resample_blocks, sound_span, trimmed

__all__ = [
    "FULL_SCALE",
    "SUFFIXES",
    "Samples",
    "Stream",
    "as_mono",
    "duration",
    "file_location",
    "is_pipe",
    "open_bytes",
    "open_stream",
    "read",
    "read_blocks",
    "read_spans",
    "resample",
    "resample_blocks",
    "sound_span",
    "source_file",
    "trimmed",
    "write",
]
