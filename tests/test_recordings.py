"""Recordings as recorders, phones and pipes leave them: all the sound is read, and at its true time."""

import io
import os
import re
import struct
import sys
import threading
from contextlib import contextmanager
from functools import cache

import av
import numpy as np
import pytest
import soundfile
from helpers import RATE
from hypothesis import given
from hypothesis import strategies as st

from fewsound import FewsoundError, audio
from fewsound.data.folders import audio_files, other_files

STARTS = [1, 4.2, 7]
SECONDS = 8


def beeps(rate=RATE):
    time = np.arange(SECONDS * rate) / rate
    sounding = sum((start <= time) & (time < start + 0.3) for start in STARTS)
    noise = np.random.default_rng(0).normal(0, 0.003, len(time))
    return (noise + 0.4 * sounding * np.sin(2 * np.pi * 1000 * time)).astype(np.float32)


@cache
def written(format="WAV", subtype=None, rate=RATE, channels=1):
    soundfile.write(content := io.BytesIO(), np.tile(beeps(rate)[:, None], channels), rate, subtype, format=format)
    return content.getvalue()


@cache
def encoded(format, codec, rate=RATE, layout="mono", lost=(0, 0), **options):
    """Through FFmpeg, without the packets between the `lost` times."""
    with av.open(content := io.BytesIO(), "w", format, options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(beeps(rate)[None], "fltp", "mono")
        frame.rate, frame.pts = rate, 0
        packets = [*stream.encode(frame), *stream.encode(None)]
        container.mux([packet for packet in packets if not lost[0] <= packet.pts * packet.time_base < lost[1]])
    return content.getvalue()


def mp3(rate=RATE, layout="mono", xing="1"):
    return encoded("mp3", "libmp3lame", rate, layout, write_xing=xing)


def with_sizes(wav, riff=None, data=None):
    content, place = bytearray(wav), wav.rindex(b"data", 0, 40_000) + 4
    for offset, size in ((4, riff), (place, data)):
        if size is not None:
            content[offset : offset + 4] = struct.pack("<I", size % 2**32)
    return bytes(content)


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content


@contextmanager
def piped(path, content):
    os.mkfifo(path)
    (writer := threading.Thread(target=path.write_bytes, args=[content], daemon=True)).start()
    yield str(path)
    writer.join(10)
    path.unlink()


@pytest.fixture
def file(tmp_path):
    def write(content, zeros=0):
        (path := tmp_path / "recording").write_bytes(content)
        os.truncate(path, len(content) + zeros)
        return str(path)

    return write


@pytest.fixture(params=["file", "pipe"])
def streamed(request, file, tmp_path):
    """Bytes to the samples, the rate and the message of the fault, if any."""

    def read(content):
        if request.param == "file":
            return until_fault(file(content))
        with piped(tmp_path / "pipe", content) as location:
            return until_fault(location)

    return read


def until_fault(location):
    blocks, fault = [], ""
    with audio.open_stream(location) as stream:
        try:
            for block in stream.blocks:
                blocks.append(block)
        except FewsoundError as error:
            fault = str(error)
    return np.concatenate(blocks), stream.rate, fault


def starts(samples, rate):
    loud = np.flatnonzero(np.abs(samples) > 0.15)
    return list(loud[np.diff(loud, prepend=-rate) > rate / 2] / rate)


def assert_beeps(result, expected=STARTS, tolerance=0.01):
    samples, rate, fault = result
    assert not fault
    assert starts(samples, rate) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("before", [b"", chunk(b"JUNK", bytes(32768)), chunk(b"bext", b"data logger " * 60)], ids=len)
@pytest.mark.parametrize("declared", [0, 24_000])
@pytest.mark.parametrize("riff_is_stale", [False, True])
def test_a_wav_with_stale_sizes_is_read_whole(streamed, before, declared, riff_is_stale):
    wav = written()[:36] + before + written()[36:]
    riff = 36 + len(before) + declared if riff_is_stale else len(wav) - 8
    samples, _, fault = streamed(with_sizes(wav, riff, declared))
    assert not fault
    np.testing.assert_array_equal(samples, soundfile.read(io.BytesIO(written()), dtype="float32")[0])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM", "MS_ADPCM"])
def test_stale_sizes_in_any_coding(streamed, subtype):
    assert_beeps(streamed(with_sizes(written("WAV", subtype, channels=2), data=6144)))


def test_stale_sizes_in_other_containers(streamed):
    rf64, aiff, flac = written("RF64"), written("AIFF"), written("FLAC")
    sound = aiff.index(b"SSND") + 4
    assert_beeps(streamed(rf64[:20] + struct.pack("<3Q", 8100, 8000, 4000) + rf64[44:]))
    assert_beeps(streamed(aiff[:sound] + struct.pack(">I", 8008) + aiff[sound + 4 :]))
    assert_beeps(streamed(flac[:22] + struct.pack(">I", 40_000) + flac[26:]))


def test_chunks_after_the_sound_are_not_sound(streamed):
    wav = written() + chunk(b"guan", b"GUANO|Version: 1.0\n" * 200)
    assert len(streamed(with_sizes(wav, riff=len(wav) - 8))[0]) == SECONDS * RATE


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
@pytest.mark.parametrize(
    ("subtype", "width", "declared", "trailer"),
    [
        ("PCM_16", 2, None, b""),
        ("PCM_24", 3, None, chunk(b"LIST", b"INFO" * 400)),
        ("PCM_16", 2, 2**32 - 1, b""),
        ("PCM_16", 2, 0x7FFFF000, b""),
        ("PCM_16", 2, 32_000, b""),
    ],
    ids=["wrapped", "wrapped and tagged", "saturated", "unknown", "stale"],
)
def test_a_wav_past_4_gib_has_its_whole_length(file, subtype, width, declared, trailer):
    wav, frames = written("WAV", subtype), 2**32 // width + 100 * RATE
    size = frames * width if declared is None else declared
    location = file(with_sizes(wav, size + 36, size))
    with open(location, "r+b") as recording:  # noqa: PTH123
        recording.seek(44 + (frames - SECONDS * RATE) * width)
        recording.write(wav[44:] + trailer)
    with audio.open_bytes(location) as stream:
        assert audio.duration(stream, location) == (frames / RATE, RATE)


def test_a_truncated_wav_that_declares_3_gib_is_named(file):
    with pytest.raises(FewsoundError, match="is truncated"):
        audio.read(file(with_sizes(written(), 3 * 2**30 + 36, 3 * 2**30)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("OGG",), ("OGG",)),
        (("OGG",), ("OGG", "VORBIS", 22_050, 2)),
        (("OGG", "OPUS"), ("OGG",)),
        (("WAV",), ("WAV", "PCM_24", 8000, 2)),
    ],
)
def test_joined_recordings_follow_one_another(file, first, second):
    location = file(written(*first) + written(*second))
    assert_beeps(until_fault(location), STARTS + [SECONDS + start for start in STARTS])
    with audio.open_bytes(location) as stream:
        assert audio.duration(stream, location) == (2 * SECONDS, RATE)


@pytest.mark.parametrize(("format", "tolerance"), [("OGG", 0.05), ("WAV", 0.01)])
def test_joined_recordings_in_a_pipe(tmp_path, format, tolerance):
    with piped(tmp_path / "pipe", 2 * written(format)) as location:
        assert_beeps(until_fault(location), STARTS + [SECONDS + start for start in STARTS], tolerance)


@pytest.mark.parametrize(
    ("format", "codec"), [("webm", "libopus"), ("mp4", "aac"), ("ogg", "libopus"), ("matroska", "flac")]
)
@pytest.mark.parametrize("lost", [(2, 3.5), (2, 2.3)])
def test_lost_packets_do_not_move_later_sound(streamed, format, codec, lost):
    whole = starts(*streamed(encoded(format, codec))[:2])
    assert whole == pytest.approx(STARTS, abs=0.07)
    assert_beeps(streamed(encoded(format, codec, lost=lost)), whole)


def test_lost_ogg_pages_do_not_move_the_page_after_them(file):
    ogg = encoded("ogg", "libopus")
    pages = [page.start() for page in re.finditer(b"OggS", ogg)]  # two of headers, then one for each second
    assert_beeps(until_fault(file(ogg[: pages[4]] + ogg[pages[6] :])))


def picture_tag():
    picture = np.random.default_rng(0).bytes(100_000)
    return b"ID3\3\0\0" + bytes(len(picture) >> shift & 127 for shift in (21, 14, 7, 0)) + picture


@pytest.mark.parametrize("stray", [b"x", b"\0\0", b"stray bytes", picture_tag()], ids=len)
@pytest.mark.parametrize("place", ["middle", "end"])
def test_stray_bytes_and_tags_in_an_mp3_change_nothing(streamed, stray, place):
    with av.open(io.BytesIO(content := mp3())) as container:
        at = [packet.pos for packet in container.demux()][80] if place == "middle" else len(content)
    samples, _, fault = streamed(content[:at] + stray + content[at:])
    assert not fault
    np.testing.assert_array_equal(samples[: SECONDS * RATE], streamed(content)[0][: SECONDS * RATE])


@pytest.mark.parametrize("second", [(), (44_100, "stereo"), (RATE, "stereo", "0"), (8000, "mono", "0")])
def test_joined_mp3s_may_differ_in_format(streamed, second):
    both = STARTS + [SECONDS + start for start in STARTS]
    assert_beeps(streamed(mp3() + mp3(*second)), both, tolerance=0.25)  # an encoder's delay and padding


@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3"])
def test_a_long_tail_of_zeros_is_left_out(file, format):
    expected = audio.read(file(written(format)))[0]
    samples = audio.read(file(written(format), zeros=20 << 20))[0]
    np.testing.assert_array_equal(samples[: len(expected)], expected)
    assert len(samples) - len(expected) < (576 if format == "MP3" else 1)  # its encoder's padding may stay


def test_reserved_space_after_a_stale_wav_is_left_out(file):
    samples, rate = audio.read(file(with_sizes(written(), 36, 0), zeros=20 << 20))
    assert len(samples) == SECONDS * rate


@pytest.mark.parametrize("format", ["WAV", "AIFF", "CAF", "FLAC", "OGG", "MP3", "webm"])
def test_the_sound_before_a_cut_comes_before_the_error(file, format):
    content = encoded("webm", "libopus") if format == "webm" else written(format)
    location, blocks = file(content[: len(content) * 4 // 5]), []
    with pytest.raises(FewsoundError, match="recording: is truncated"):
        for block in audio.read_blocks(location, 8000):
            blocks.append(block)
    assert starts(np.concatenate(blocks), 8000) == pytest.approx(STARTS[:2], abs=0.01)


def test_a_flac_that_counts_twice_its_samples_gives_them_all_and_a_message(streamed):
    flac = written("FLAC")
    samples, rate, fault = streamed(flac[:22] + struct.pack(">I", 2 * SECONDS * RATE) + flac[26:])
    assert len(samples) == SECONDS * rate and "128000 of the 256000 samples" in fault


def test_the_sound_after_a_hole_is_read_before_the_error(file):
    flac = written("FLAC")
    samples, rate, fault = until_fault(file(flac[: len(flac) // 3] + flac[len(flac) // 3 + 9000 :]))
    assert "damaged" in fault and len(samples) == SECONDS * rate
    np.testing.assert_allclose(samples[4 * rate :], beeps()[4 * rate :], atol=1e-4)


def test_the_sound_before_a_nan_comes_before_the_error(streamed):
    samples, _, fault = streamed(written("WAV", "FLOAT")[:-4] + struct.pack("<f", np.nan))
    assert "NaN" in fault
    np.testing.assert_array_equal(samples, beeps()[:-1])


@pytest.mark.parametrize(("scale", "expected"), [(2**15, 1), (2**23, 1), (2**31, 1), (8, 8)])
def test_floats_on_an_integer_scale_are_brought_to_full_scale(tmp_path, scale, expected):
    sound = np.concatenate([np.full(300_000, 1e-4, np.float32), beeps()])  # the first block does not show the scale
    soundfile.write(tmp_path / "a.wav", sound * scale, RATE, "FLOAT")
    np.testing.assert_array_equal(audio.read(str(tmp_path / "a.wav"))[0], sound * expected)


def test_a_folder_gives_its_videos_and_names_what_it_leaves_out(tmp_path):
    files = {
        "a.MOV": encoded("mov", "aac"),
        "b.mka": encoded("matroska", "flac"),
        "c.w64": written("W64"),
        "d.dss": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "e.wav")
    assert [path.name for path in audio_files(tmp_path)] == ["a.MOV", "b.mka", "c.w64"]
    for path in audio_files(tmp_path):
        assert_beeps(until_fault(str(path)))
    assert other_files(tmp_path) == f"{tmp_path}: not taken for audio: *.dss (1), *.wav (1)"


def test_a_name_that_is_not_ascii_is_opened_as_text(tmp_path, monkeypatch):
    """On Windows, libsndfile takes bytes for a name in the local code page."""
    opened, real = [], soundfile.SoundFile
    monkeypatch.setattr(soundfile, "SoundFile", lambda file: opened.append(file) or real(file))
    (path := tmp_path / "雀 é.wav").write_bytes(written()[:100_000])
    with pytest.raises(FewsoundError, match="is truncated"):
        audio.read(str(path))
    assert opened == [str(path)]


def test_entries_of_a_kaldi_archive(tmp_path):
    first, second = b"one " + written(), b"two " + written("WAV", rate=8000)
    (ark := tmp_path / "wav.ark").write_bytes(first + second + first)
    for offset, rate in ((4, RATE), (len(first) + 4, 8000)):
        samples, found_rate = audio.read(f"{ark}:{offset}")
        assert found_rate == rate and audio.source_file(f"{ark}:{offset}") == ark
        np.testing.assert_allclose(samples, beeps(rate), atol=1e-4)
    with pytest.raises(FewsoundError, match="no WAV at byte 5"):
        audio.read(f"{ark}:5")
    (take := tmp_path / "wav.ark:12").write_bytes(written())
    assert audio.source_file(str(take)) == take and len(audio.read(str(take))[0]) == SECONDS * RATE


def test_a_named_pipe_is_read_once_and_refused_for_training(tmp_path, file):
    with piped(tmp_path / "pipe", encoded("mp4", "aac")) as location:
        with pytest.raises(FewsoundError, match="only once"), audio.open_bytes(location):
            pass
        np.testing.assert_array_equal(audio.read(location)[0], audio.read(file(encoded("mp4", "aac")))[0])


class Trickle(io.RawIOBase):
    """A pipe that delivers a few bytes at a time, and counts them."""

    def __init__(self, content, step):
        self.content, self.step, self.sent = content, step, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        part = self.content[self.sent : self.sent + min(self.step, len(buffer))]
        buffer[: len(part)] = part
        self.sent += len(part)
        return len(part)


@contextmanager
def standard_input(content, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe := Trickle(content, step))))
        yield pipe


@pytest.mark.parametrize("kind", ["raw", "wav", "mp3"])
def test_a_live_stream_is_handed_on_as_it_arrives(kind):
    wav = with_sizes(written(), 2**31 + 36, 2**31)  # as arecord writes it
    content = {"raw": wav[44:], "wav": wav, "mp3": mp3(44_100)}[kind]
    with standard_input(content, 333) as pipe, audio.open_stream("-", RATE if kind == "raw" else None) as stream:
        done, delays = 0, []
        for block in stream.blocks:
            delays.append(SECONDS * pipe.sent / len(content) - done / stream.rate)
            done += len(block)
    assert done / stream.rate == pytest.approx(SECONDS, abs=0.03)
    assert max(delays) < (0.35 if kind == "mp3" else 0.02)


@given(st.integers(1, 600), st.sampled_from(["PCM_16", "PCM_24", "FLOAT"]), st.sampled_from([0, 240, 2**32 - 1]))
def test_a_stream_does_not_depend_on_how_its_bytes_arrive(step, subtype, declared):
    content = with_sizes(written("WAV", subtype, channels=2), data=declared)[:2000]
    expected = soundfile.read(io.BytesIO(written("WAV", subtype)), 600, dtype="float32")[0]
    with standard_input(content, step):
        samples, rate, fault = until_fault("/dev/stdin")
    assert (rate, fault) == (RATE, "") and len(samples) > 200
    np.testing.assert_array_equal(samples, expected[: len(samples)])


def test_errors_name_standard_input_and_the_callers_own_pass_unchanged():
    with standard_input(b"", 1), pytest.raises(FewsoundError, match="standard input: is empty"):
        until_fault("-")
    with standard_input(written(), 999), pytest.raises(BrokenPipeError), audio.open_stream("-"):
        raise BrokenPipeError
