"""Decoding a pipe as its bytes arrive."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from fewsound import limits
from fewsound.audio import containers, decoding, ffmpeg, sndfile
from fewsound.audio.byte_ranges import CHUNK_BYTES
from fewsound.audio.locations import seekable
from fewsound.audio.samples import Samples, Stream, resample_blocks
from fewsound.errors import FewsoundError

# The first bytes of CAF, SPHERE, AIFF, Wave64, RF64, big-endian WAV, WavPack, APE, TTA and MPEG program streams.
_NOT_STREAMABLE = (b"caff", b"NIST", b"FORM", b"riff", b"RF64", b"RIFX", b"wvpk", b"MAC ", b"TTA1", b"\0\0\1\xba")


class _Pipe(io.RawIOBase):
    """A pipe whose `read` returns whatever has arrived, and whose next bytes can be looked at beforehand."""

    def __init__(self, stream: BinaryIO) -> None:
        self._read_some = getattr(stream, "read1", stream.read)
        self._ahead = b""

    def readable(self) -> bool:
        return True

    def peek(self, count: int) -> bytes:
        """All that has arrived, after waiting for `count` bytes or for the end."""
        while len(self._ahead) < count and (more := self._read_some(CHUNK_BYTES)):
            self._ahead += more
        return self._ahead

    def readinto(self, buffer: Any) -> int:
        content = self.peek(1)[: len(buffer)]
        buffer[: len(content)], self._ahead = content, self._ahead[len(content) :]
        return len(content)


class _PipeWithoutTags(_Pipe):
    """An MP3 or AAC stream without its ID3 tags, whose pictures FFmpeg would take for sound."""

    def readinto(self, buffer: Any) -> int:
        while tag := containers.ID3_TAG.search(self.peek(10)):
            if tag.start():
                return super().readinto(memoryview(buffer)[: tag.start()])
            left = containers.id3_bytes(tag[0])
            while left and (count := super().readinto(bytearray(min(left, CHUNK_BYTES)))):
                left -= count
        return super().readinto(buffer)


@contextmanager
def live_decoder(encoded: BinaryIO, raw_rate: int | None = None) -> Iterator[Stream]:
    """Decode a pipe. Uncompressed WAV bypasses FFmpeg, which would wait for 64 KiB before the first sample."""
    pipe = _Pipe(encoded)
    if raw_rate is not None:
        limits.require_format(raw_rate)
    if not pipe.peek(1):
        raise FewsoundError("is empty")
    if raw_rate is not None and pipe.peek(4)[:4] != b"RIFF":  # a WAV header knows its rate better
        yield Stream(raw_rate, _samples(pipe, sndfile.Layout(raw_rate)))
    elif header := _read_wav_header(pipe):
        yield Stream(header[0].rate, _wav_blocks(pipe, *header))
    elif _needs_seeking(pipe):
        with seekable(cast(BinaryIO, pipe)) as whole, decoding.decoder(whole) as sound:
            yield sound
    else:
        if containers.MPEG_START.match(pipe.peek(3)):
            pipe = _PipeWithoutTags(cast(BinaryIO, pipe))
        with ffmpeg.decoder(cast(BinaryIO, pipe)) as sound:
            yield sound


def _needs_seeking(pipe: _Pipe) -> bool:
    """Whether the format can only be decoded from a seekable file. A fragmented MP4 can be streamed."""
    head = pipe.peek(8)
    if head.startswith(b"RIFF"):
        return not containers.is_placeholder(int.from_bytes(head[4:8], "little"))
    return head.startswith(_NOT_STREAMABLE) or (head[4:8] == b"ftyp" and b"mvex" not in pipe.peek(2048))


def _read_wav_header(pipe: _Pipe) -> tuple[sndfile.Layout, int] | None:
    """The layout and declared bytes of an uncompressed WAV. For anything else, None, and nothing is consumed."""
    head, tried = pipe.peek(12), 0
    while head.startswith(b"RIFF") and head[8:12] == b"WAVE" and tried < len(head) < 16 * CHUNK_BYTES:
        if sound := sndfile.open_sound(arrived := io.BytesIO(head)):
            with sound:
                layout = sndfile.layout_of(sound, head)
            if not layout:
                break
            start, _ = sndfile.declared_extent(arrived)
            if head[start - 8 : start - 4] == b"data" and start <= len(head):
                limits.require_format(layout.rate, layout.channels)
                pipe.read(start)
                return layout, int.from_bytes(head[start - 4 : start], "little")
        tried, head = len(head), pipe.peek(len(head) + 1)
    return None


def _wav_blocks(pipe: _Pipe, layout: sndfile.Layout, declared: int) -> Iterator[Samples]:
    """The declared samples, and then what follows them if that is more sound or another WAV."""
    rate = layout.rate
    while True:
        yield from resample_blocks(_wav_samples(pipe, layout, declared), layout.rate, rate)
        if not (header := _read_wav_header(pipe)):
            break
        layout, declared = header
    while pipe.read(CHUNK_BYTES):  # the writer would fail if its trailer were left unread
        pass


def _wav_samples(pipe: _Pipe, layout: sndfile.Layout, declared: int) -> Iterator[Samples]:
    if declared and not containers.is_placeholder(declared):
        yield from _samples(pipe, layout, declared)
        if containers.is_trailer(pipe.peek(containers.TRAILER_BYTES)):
            return
    yield from _samples(pipe, layout)


def _samples(pipe: _Pipe, layout: sndfile.Layout, declared: int | None = None) -> Iterator[Samples]:
    """Blocks of the whole frames that have arrived, up to `declared` bytes or to the end."""
    done, frame = 0, layout.frame_bytes
    while declared is None or declared - done >= frame:
        count = len(pipe.peek(frame)) if declared is None else min(len(pipe.peek(frame)), declared - done)
        if count < frame:
            break
        content = pipe.read(count - count % frame) or b""
        done += len(content)
        with sndfile.open_headerless(io.BytesIO(content), layout) as sound:
            yield from sndfile.blocks(sound, rescale=False)
    if fault := containers.missing_bytes(done, declared or 0):
        raise FewsoundError(fault)
