"""Decoding through FFmpeg, in true time: lost packets become silence, so later sound stays in its place."""

import re
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from fewsound import limits
from fewsound.audio import containers
from fewsound.audio.byte_ranges import read_at, size_of
from fewsound.audio.samples import BLOCK, Samples, Stream, mix_finite
from fewsound.errors import FewsoundError

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer

UNDECODABLE = "is truncated, damaged, or not in a supported audio format"
SHORTEST_GAP = 0.04  # seconds; timestamps jitter by less
RESTART = 0.5  # seconds; timestamps that go back by more have started again, as in a chained stream
ENCODER_DELAY = 4096  # samples by which a whole file may fall short of its declared length
MATROSKA_SLACK = 0.5  # the same in seconds, for a container whose duration is less exact
MICROSECONDS = 1e6
MOST_BAD_PACKETS = 0.1  # the share of undecodable packets above which a file is called damaged
# Playlists are left out, because they would make FFmpeg open other files and addresses.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,tta,w64,wav,wv"
)
_WITH_TIMESTAMPS = ("asf", "flac", "flv", "matroska", "mov", "mpeg", "mpegts", "ogg")
_BARE_FRAMES = ("mp3", "aac")


@contextmanager
def decoder(
    encoded: BinaryIO, declared: int = 0, ignore_length: bool = False, resumed: Set[int] = frozenset()
) -> Iterator[Stream]:
    """Decode the first audio track of a file, or of a pipe as it arrives, at the rate of its first frame.

    `declared` is the number of samples, where the caller knows it. With `ignore_length`, a WAV is read to its end.
    `resumed` holds the offsets of the Ogg pages that follow lost pages.
    """
    import av

    live, xing, size = not encoded.seekable(), None, 0
    options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(ignore_length))}
    if live:
        options |= {"analyzeduration": "1"}
    else:
        xing, size = containers.xing_counts(read_at(encoded, 0, 64)), size_of(encoded)
        encoded.seek(0)
    try:
        container = av.open(encoded, mode="r", container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        raise FewsoundError(UNDECODABLE) from None
    with container:
        tracks = [track for track in container.streams.audio if track.codec_context]
        if not tracks:
            raise FewsoundError("is a video without sound" if _is_silent_video(container) else UNDECODABLE)
        track = _Track(container, tracks[0], encoded, resumed)
        frames = track.frames()
        if (first := next(frames, None)) is None:
            raise FewsoundError(UNDECODABLE)
        rate = first[1].sample_rate
        limits.require_format(rate, first[1].layout.nb_channels)
        length, fewest = (declared, declared) if declared else track.declared_samples(rate, xing, size)

        def blocks() -> Iterator[Samples]:
            count = 0
            for block in _blocks(chain([first], frames), rate, None if live else BLOCK):
                count += len(block)
                yield block
            if fault := track.fault or (containers.missing_samples(count, length or fewest) if count < fewest else ""):
                raise FewsoundError(fault)

        yield Stream(rate, blocks(), None if container.streams.video else length or None)


def _is_silent_video(container: "InputContainer") -> bool:
    return bool(container.streams.video) and not container.streams.audio


class _Track:
    """Decodes one track. A fault does not interrupt `frames`; it is left in `fault`."""

    def __init__(
        self, container: "InputContainer", stream: "AudioStream", encoded: BinaryIO, resumed: Set[int]
    ) -> None:
        self.container, self.stream, self.encoded = container, stream, encoded
        self.kind, self.fault = container.format.name.partition(",")[0], ""
        self.packets = _retimed(container.demux(stream), resumed) if resumed else container.demux(stream)

    def declared_samples(self, rate: int, xing: tuple[int, int] | None, size: int) -> tuple[int, int]:
        """The length, if the header can be trusted for it, and the fewest samples of a whole file; 0 if unknown."""
        length = int((self.stream.duration or 0) * (self.stream.time_base or 0) * rate)
        if self.kind in ("mov", "caf", "flac"):
            return length, length - (0 if self.kind == "flac" else ENCODER_DELAY)
        if self.kind == "mp3" and xing:
            frames, declared_bytes = xing
            nothing_appended = size - declared_bytes < containers.TRAILER_BYTES
            return length if nothing_appended else 0, frames * (1152 if rate >= 32000 else 576) - ENCODER_DELAY
        if self.kind == "matroska" and not length:  # a length would be FFmpeg's guess from the bit rate
            end = (self.container.duration or 0) / MICROSECONDS
            if len(self.container.streams) > 1:
                own = re.fullmatch(r"(\d+):(\d+):(\d+)\.\d*", self.stream.metadata.get("DURATION", ""))
                end = min(end, 3600 * int(own[1]) + 60 * int(own[2]) + int(own[3])) if own else 0
            return 0, int((end - (self.container.start_time or 0) / MICROSECONDS - MATROSKA_SLACK) * rate)
        return 0, 0

    def frames(self) -> Iterator[tuple[float, "AudioFrame"]]:
        """Each frame, with the seconds of sound that are missing before it."""
        timed, unit = self.kind in _WITH_TIMESTAMPS, float(self.stream.time_base or 0)
        expected = None  # the timestamp, in seconds, that the next frame has if nothing is missing
        if self.container.streams.video and self.container.start_time is not None:
            expected = self.container.start_time / MICROSECONDS  # the sound may start after the picture
        seconds = all_gaps = 0.0
        for lost, frame in self._decoded():
            gap = 0.0 if timed else lost * seconds
            seconds = frame.samples / frame.sample_rate
            if timed and (pts := frame.pts) is not None:
                if expected is None or pts * unit < expected - RESTART:
                    expected = pts * unit
                if pts * unit - expected > SHORTEST_GAP or (lost and pts * unit > expected):
                    gap = pts * unit - expected
            if (all_gaps := all_gaps + gap) > limits.GAP_SECONDS:
                self.fault = f"is damaged: its timestamps skip {all_gaps:,.0f} seconds"
                return
            if expected is not None:
                expected += gap + seconds
            yield gap, frame

    def _decoded(self) -> Iterator[tuple[int, "AudioFrame"]]:
        """Each frame, with the number of undecodable packets just before it."""
        import av

        good = bad = lost = 0
        last_good = None
        try:
            for packet in self.packets:
                try:
                    frames = self.stream.decode(packet)
                    last_good = packet
                except av.FFmpegError:
                    frames = self._after_stray_bytes(packet, last_good)
                    lost += not frames
                for frame in frames:
                    yield lost, frame
                    good, bad, lost = good + 1, bad + lost, 0
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError for a track that appears in mid-stream
            stray_end = self.kind in _BARE_FRAMES and not self.encoded.read(1)
            self.fault = "" if stray_end else "is truncated or damaged"
        if bad > max(1, MOST_BAD_PACKETS * good):
            self.fault = f"is damaged: {bad} of its {good + bad} packets cannot be decoded"

    def _after_stray_bytes(self, packet: "Packet", last_good: "Packet | None") -> list["AudioFrame"]:
        """FFmpeg puts stray bytes into one packet with the next frame. That frame starts like the last one."""
        import av

        if self.kind in _BARE_FRAMES and last_good is not None:
            content = bytes(packet)
            if (start := content.find(bytes(last_good)[:2], 1)) > 0:
                with suppress(av.FFmpegError):
                    return self.stream.decode(av.Packet(content[start:]))
        return []


def _retimed(packets: Iterator["Packet"], resumed: Set[int]) -> Iterator["Packet"]:
    """FFmpeg times an Ogg page from the page before. After a loss, count back from the page after it instead."""
    held: list[Packet] = []
    for packet in packets:
        if held and packet.pos != held[0].pos:
            if (time := packet.pts) is not None:
                for earlier in reversed(held):
                    earlier.pts = time = time - (earlier.duration or 0)
            yield from held
            held = []
        if packet.pos in resumed:
            held.append(packet)
        else:
            yield packet
    yield from held


def _blocks(frames: Iterator[tuple[float, "AudioFrame"]], rate: int, size: int | None) -> Iterator[Samples]:
    """Mono blocks at `rate`, of `size` samples or one for each frame, with silence for the gaps."""
    import av

    def mixed(parts: list["AudioFrame"]) -> Iterator[Samples]:
        for part in parts:
            yield from mix_finite(np.asarray(part.to_ndarray(), np.float32).reshape(part.samples, -1))

    converter, frame_rate = av.AudioResampler(), 0
    try:
        for gap, frame in frames:
            try:
                parts = None if gap or frame.sample_rate != frame_rate else converter.resample(frame)
            except ValueError:  # the channels or the type of the samples have changed
                parts = None
            if parts is None:
                yield from mixed(converter.resample(None))
                missing = round(gap * rate)
                yield from (np.zeros(min(BLOCK, missing - done), np.float32) for done in range(0, missing, BLOCK))
                converter, frame_rate = av.AudioResampler(format="flt", rate=rate, frame_size=size), frame.sample_rate
                parts = converter.resample(frame)
            if parts:
                yield from mixed(parts)
        yield from mixed(converter.resample(None))
    except av.FFmpegError:
        raise FewsoundError("is truncated or damaged") from None
