"""Decoding a seekable file: through libsndfile where it is exact, and through FFmpeg elsewhere."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from fewsound import limits
from fewsound.audio import containers, ffmpeg, sndfile
from fewsound.audio.byte_ranges import read_at, size_of, view
from fewsound.audio.samples import Samples, Stream, resample_blocks
from fewsound.errors import FewsoundError

_EXTENSIONS = """3g2 3ga 3gp 3gpp aac ac3 adts aif aifc aiff amr ape asf au avi awb bwf caf eac3 flac flv m2ts m4a m4b
    m4r m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts nist oga ogg ogv opus qt raw rf64 snd sph spx tta w64 wav wave
    weba webm wma wmv wv wv1 wv2"""
SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())


def rate_of_raw_file(location: str) -> int | None:
    """A .raw file has no header, so, as in RWCP, its folder gives the rate: 16khz, 48khz. None for other files."""
    if not location.lower().endswith(".raw"):
        return None
    rate = re.fullmatch(r"(\d{1,3})khz", Path(location).parent.name.lower())
    if not rate:
        raise FewsoundError("a .raw file must lie in a folder named for its rate, such as 16khz")
    return int(rate[1]) * 1000


@contextmanager
def decoder(encoded: BinaryIO, raw_rate: int | None = None) -> Iterator[Stream]:
    """Decode a file. Recordings that are joined in it follow one another, at the rate of the first."""
    if not (size := size_of(encoded)):
        raise FewsoundError("is empty")
    if raw_rate is not None:
        limits.require_format(raw_rate)
        with sndfile.open_headerless(encoded, sndfile.Layout(raw_rate)) as sound:
            yield Stream(raw_rate, _joined(Stream(raw_rate, sndfile.blocks(sound)), encoded, []), sound.frames)
        return
    first, *others = containers.parts(encoded)
    with _part(encoded if first.ranges == [(0, size)] else view(encoded, *first.ranges), first) as sound:
        fault = sound.fault or max((part.fault for part in others), default="")
        yield Stream(sound.rate, _joined(sound, encoded, others), None if others else sound.length, fault)


def _joined(first: Stream, encoded: BinaryIO, others: Sequence[containers.Part]) -> Iterator[Samples]:
    """The blocks of all parts. The first fault is raised only after the last part."""
    faults, empty = [], True
    for part in (None, *others):
        try:
            with ExitStack() as stack:
                sound = stack.enter_context(_part(view(encoded, *part.ranges), part)) if part else first
                faults += [sound.fault] if sound.fault else []
                for block in resample_blocks(sound.blocks, sound.rate, first.rate):
                    empty = False
                    yield block
        except FewsoundError as error:
            faults.append(str(error))
    if faults or empty:
        raise FewsoundError(faults[0] if faults else "holds no samples")


@contextmanager
def _part(encoded: BinaryIO, part: containers.Part) -> Iterator[Stream]:
    head = read_at(encoded, 0, 8192)
    fault = part.fault or containers.truncation_of_caf(head, size_of(encoded))
    declared, stale = containers.sphere_samples(head), False
    with ExitStack() as stack:
        # libsndfile joins the blocks of an MP3 wrongly, closes up gaps in an Ogg, and stops at the count of a FLAC.
        if not (part.irregular or containers.MPEG_START.match(head)) and (sound := sndfile.open_sound(encoded)):
            stack.enter_context(sound)
            limits.require_format(sound.samplerate, sound.channels)
            fault = fault or containers.truncation_in_log(sound.extra_info)
            fault = fault or containers.missing_samples(sound.frames, declared)
            if not fault and (extent := sndfile.true_extent(encoded, sound)):
                if layout := sndfile.layout_of(sound, head):
                    sound = stack.enter_context(sndfile.open_headerless(view(encoded, extent), layout))
                else:
                    encoded, stale = view(encoded, (0, extent[1])), True
            if not stale and (0 < sound.frames < sndfile.UNKNOWN_LENGTH or sound.format in ("WAV", "WAVEX")):
                blocks = _rescued(sndfile.blocks(sound), encoded, sound.samplerate)
                yield Stream(sound.samplerate, blocks, sound.frames, fault)
                return
        stream = stack.enter_context(ffmpeg.decoder(encoded, declared, ignore_length=stale, resumed=part.resumed))
        yield replace(stream, fault=fault, length=None if part.irregular else stream.length)


def _rescued(blocks: Iterator[Samples], encoded: BinaryIO, rate: int) -> Iterator[Samples]:
    """The blocks. If libsndfile stops at damage, FFmpeg decodes the remainder before the error is raised."""
    done = 0
    try:
        for block in blocks:
            done += len(block)
            yield block
    except sndfile.DamageError:
        with suppress(FewsoundError), ffmpeg.decoder(encoded) as rest:
            for block in resample_blocks(rest.blocks, rest.rate, rate):
                if len(block) > done:
                    yield block[done:]
                done = max(0, done - len(block))
        raise
