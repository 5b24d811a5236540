"""Decoding through FFmpeg, in true time: lost packets become silence, so later sound stays in its place."""

from collections.abc import Iterator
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
    from av import AudioFrame, AudioResampler, AudioStream, Packet
    from av.container import InputContainer

UNDECODABLE = "is truncated, damaged, or not in a supported audio format"
SHORTEST_GAP = 0.04  # seconds; timestamps jitter by less
RESTART = 0.5  # seconds; timestamps that go back by more have started again, as in a chained stream
ENCODER_DELAY = 4096  # samples by which a whole file may fall short of its declared length
MOST_BAD_PACKETS = 0.1  # the share of undecodable packets above which a file is called damaged
# Playlists are left out, because they would make FFmpeg open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,tta,w64,wav,wv"  # fmt: skip # noqa: E501
_WITHOUT_TIMESTAMPS = ("mp3", "aac")


@contextmanager
def decoder(encoded: BinaryIO, declared: int = 0, ignore_length: bool = False) -> Iterator[Stream]:
    """Decode the first audio track of a file, or of a pipe as it arrives, at the rate of its first frame.

    `declared` is the number of samples, where the caller knows it. With `ignore_length`, a WAV is read to its end.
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
        track = _Track(container, tracks[0], live)
        frames = track.frames()
        if (first := next(frames, None)) is None:
            raise FewsoundError(UNDECODABLE)
        rate, slack = first[1].sample_rate, 0
        limits.require_format(rate, first[1].layout.nb_channels)
        length, seconds = declared, float((tracks[0].duration or 0) * (tracks[0].time_base or 0))
        if track.kind in ("mov", "caf", "flac"):
            length = declared = int(seconds * rate)
            slack = ENCODER_DELAY
        elif track.kind == "mp3" and xing:
            declared, slack = xing[0] * (1152 if rate >= 32000 else 576), ENCODER_DELAY
            length = int(seconds * rate) if size - xing[1] < containers.TRAILER_BYTES else 0
        elif track.kind == "matroska" and len(container.streams) == 1 and not seconds:
            declared = ((container.duration or 0) - (container.start_time or 0)) * rate // av.time_base
            slack = rate // 2

        def blocks() -> Iterator[Samples]:
            count = 0
            for block in _blocks(chain([first], frames), rate, None if live else BLOCK):
                count += len(block)
                yield block
            if fault := track.fault or containers.missing_samples(count, declared, slack):
                raise FewsoundError(fault)

        yield Stream(rate, blocks(), None if container.streams.video else length or None)


def _is_silent_video(container: "InputContainer") -> bool:
    return bool(container.streams.video) and not container.streams.audio


class _Track:
    """Decodes one track. A fault does not interrupt `frames`; it is left in `fault`."""

    def __init__(self, container: "InputContainer", stream: "AudioStream", live: bool) -> None:
        self.container, self.stream, self.live = container, stream, live
        self.kind, self.fault = container.format.name.partition(",")[0], ""

    def frames(self) -> Iterator[tuple[float, "AudioFrame"]]:
        """Each frame, with the seconds of sound that are missing before it."""
        timed, unit = self.kind not in _WITHOUT_TIMESTAMPS, float(self.stream.time_base or 0)
        expected = None  # the timestamp, in seconds, that the next frame has if nothing is missing
        if self.container.streams.video and self.container.start_time is not None:
            expected = self.container.start_time / 1e6  # the sound may start after the picture
        seconds = 0.0
        for lost, frame in self._decoded():
            gap = 0.0 if timed else lost * seconds
            seconds = frame.samples / frame.sample_rate
            if timed and (pts := frame.pts) is not None:
                if expected is None or pts * unit < expected - RESTART:
                    expected = pts * unit
                if pts * unit - expected > SHORTEST_GAP or (lost and pts * unit > expected):
                    gap = pts * unit - expected
            if gap > limits.GAP_SECONDS:
                self.fault = f"is damaged: its timestamps jump by {gap:,.0f} seconds"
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
            for packet in self.container.demux(self.stream):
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
            self.fault = "is truncated or damaged"
        if bad > max(1, MOST_BAD_PACKETS * good):
            self.fault = f"is damaged: {bad} of its {good + bad} packets cannot be decoded"

    def _after_stray_bytes(self, packet: "Packet", last_good: "Packet | None") -> list["AudioFrame"]:
        """FFmpeg puts stray bytes into one packet with the next frame. That frame starts like the last one."""
        import av

        if self.kind in _WITHOUT_TIMESTAMPS and last_good is not None:
            content = bytes(packet)
            if (start := content.find(bytes(last_good)[:2], 1)) > 0:
                with suppress(av.FFmpegError):
                    return self.stream.decode(av.Packet(content[start:]))
        return []


def _blocks(frames: Iterator[tuple[float, "AudioFrame"]], rate: int, size: int | None) -> Iterator[Samples]:
    """Mono blocks at `rate`, of `size` samples or one for each frame, with silence for the gaps."""
    import av

    def converted(converter: "AudioResampler", frame: "AudioFrame | None") -> Iterator[Samples]:
        for part in converter.resample(frame):
            yield from mix_finite(np.asarray(part.to_ndarray(), np.float32).reshape(part.samples, -1))

    converter, current = av.AudioResampler(), None
    try:
        for gap, frame in frames:
            setup = frame.sample_rate, frame.layout, frame.format.name
            if gap or setup != current:
                yield from converted(converter, None)
                converter, current = av.AudioResampler(format="flt", rate=rate, frame_size=size), setup
                missing = round(gap * rate)
                yield from (np.zeros(min(BLOCK, missing - done), np.float32) for done in range(0, missing, BLOCK))
            yield from converted(converter, frame)
        yield from converted(converter, None)
    except av.FFmpegError:
        raise FewsoundError("is truncated or damaged") from None
