"""Reading a recording whole, in parts or in blocks, and writing one."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from fewsound import limits
from fewsound.audio.decoding import decoder
from fewsound.audio.locations import open_bytes
from fewsound.audio.samples import Samples


def read(location: str) -> tuple[Samples, int]:
    """Mono samples in [-1, 1], and their rate."""
    ((_, samples, rate),) = read_spans(location, [(0, inf)])
    return samples, rate


def read_spans(location: str, spans: Sequence[tuple[float, float]]) -> Iterator[tuple[int, Samples, int]]:
    """The number, samples and rate of each span of seconds. One pass holds only the spans that it is within."""
    with open_bytes(location) as encoded, decoder(encoded, location) as sound:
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


def read_blocks(location: str, new_rate: int) -> Iterator[Samples]:
    """Mono samples at `new_rate`, a few seconds at a time."""
    with open_bytes(location) as encoded, decoder(encoded, location) as sound:
        resampler = soxr.ResampleStream(sound.rate, new_rate, 1)
        yield from map(resampler.resample_chunk, sound.blocks)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def duration(encoded: BinaryIO, location: str) -> tuple[float, int]:
    """Seconds of sound, from the header where it gives them, and the rate."""
    with decoder(encoded, location) as sound:
        return (sound.length or sum(map(len, sound.blocks))) / sound.rate, sound.rate


def write(path: Path, samples: Samples, rate: int) -> None:
    encoded = io.BytesIO()  # libsndfile would not say that the disk is full
    soundfile.write(encoded, samples, rate, subtype="PCM_16", format="WAV")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.getbuffer())
