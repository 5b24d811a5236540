"""Reading a recording whole, in parts or in blocks, and writing one."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from fewsound import limits
from fewsound.audio.decoding import decoder, rate_of_raw_file
from fewsound.audio.live import live_decoder
from fewsound.audio.locations import naming, open_source, seekable
from fewsound.audio.samples import Samples, Stream, resample_blocks
from fewsound.errors import FewsoundError


def read(location: str) -> tuple[Samples, int]:
    """Mono samples in [-1, 1], and their rate."""
    ((_, samples, rate),) = read_spans(location, [(0, inf)])
    return samples, rate


def read_spans(location: str, spans: Sequence[tuple[float, float]]) -> Iterator[tuple[int, Samples, int]]:
    """The index, samples and rate of each (start, end) in seconds, in one pass that holds only unfinished spans."""
    with naming(location), open_source(location) as encoded, _sound_without_known_fault(encoded, location) as sound:
        rate, position = sound.rate, 0
        edges = [[round(min(edge * rate, 2**62)) for edge in span] for span in spans]
        for first, last in edges if sound.length else ():
            limits.require_length(min(last, sound.length or 0) - first, rate)
        waiting = deque(sorted(range(len(spans)), key=edges.__getitem__))
        within: dict[int, list[Samples]] = {}
        for block in sound.blocks:
            start, position = position, position + len(block)
            while waiting and edges[waiting[0]][0] < position:
                within[waiting.popleft()] = []
            for number in list(within):
                first, last = edges[number]
                limits.require_length(min(last, position) - first, rate)
                within[number].append(block[max(0, first - start) : last - start])
                if last <= position:
                    yield number, np.concatenate(within.pop(number)), rate
            if not (waiting or within):
                break
        for number in (*within, *waiting):
            parts = within.pop(number, [np.empty(0, np.float32)])
            yield number, parts.pop() if len(parts) == 1 else np.concatenate(parts), rate


@contextmanager
def open_stream(location: str, raw_rate: int | None = None) -> Iterator[Stream]:
    """Open a recording of any length, or a live stream, for reading in blocks at its own rate.

    Args:
        location: A file, a named pipe, `-` for standard input, or an entry of a wav.scp.
        raw_rate: If given, the input has no header: it is 16-bit little-endian mono at this rate.

    Blocks from a pipe are handed on as they arrive. Read errors name the location; errors in the body of the
    `with` statement pass unchanged.

    Example:
        with open_stream("-") as stream:
            seconds = sum(len(block) for block in stream.blocks) / stream.rate
    """

    def named(blocks: Iterator[Samples]) -> Iterator[Samples]:
        with naming(location):
            yield from blocks

    with ExitStack() as stack:
        with naming(location):
            encoded = stack.enter_context(open_source(location))
            opener = decoder if encoded.seekable() else live_decoder
            sound = stack.enter_context(opener(encoded, rate_of_raw_file(location) if raw_rate is None else raw_rate))
        yield replace(sound, blocks=named(sound.blocks))


def read_blocks(location: str, new_rate: int) -> Iterator[Samples]:
    """Mono samples at `new_rate`, a few seconds at a time. A fault is raised after all the sound that can be read."""
    with open_stream(location) as sound:
        yield from resample_blocks(sound.blocks, sound.rate, new_rate)


def duration(encoded: BinaryIO, location: str) -> tuple[float, int]:
    """Seconds of sound, from the header where it can be trusted, and the rate."""
    with _sound_without_known_fault(encoded, location) as sound:
        return (sound.length or sum(map(len, sound.blocks))) / sound.rate, sound.rate


@contextmanager
def _sound_without_known_fault(encoded: BinaryIO, location: str) -> Iterator[Stream]:
    with seekable(encoded) as whole, decoder(whole, rate_of_raw_file(location)) as sound:
        if sound.fault:
            raise FewsoundError(sound.fault)
        yield sound


def write(path: Path, samples: Samples, rate: int) -> None:
    """Write a 16-bit WAV, and create its folder if needed."""
    encoded = io.BytesIO()  # libsndfile would not say that the disk is full
    soundfile.write(encoded, samples, rate, subtype="PCM_16", format="WAV")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.getbuffer())
