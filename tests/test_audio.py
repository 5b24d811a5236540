import os
import struct

import av
import numpy as np
import pytest
import soundfile
from helpers import RATE, save, tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound import FewsoundError, audio, fbank


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 1e-2),
        ("a.WAV", {"subtype": "PCM_24", "format": "WAVEX"}, 1e-6),
        ("a.wav", {"subtype": "FLOAT"}, 0),
        ("a.flac", {}, 4e-5),
        ("a.sph", {"format": "NIST"}, 4e-5),
        ("16khz/000.raw", {"subtype": "PCM_16"}, 4e-5),
    ],
)
def test_encodings_agree_up_to_quantisation(tmp_path, name, options, tolerance):
    samples, rate = audio.read(str(save(tmp_path / name, tone(440), **options)))
    assert rate == RATE
    np.testing.assert_allclose(samples, tone(440), atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", ["1pcle", "1pcbe", "2pcle", "2pcbe"])
@pytest.mark.parametrize("coding", ["", "_shn"])
def test_sphere_is_bit_exact(corpora, name, coding):
    expected, rate = soundfile.read(corpora / "sphere" / f"123_{name}.wav", dtype="float32", always_2d=True)
    location = str(corpora / "sphere" / f"123_{name}{coding}.sph")
    samples, found_rate = audio.read(location)
    assert found_rate == rate
    np.testing.assert_array_equal(
        samples, expected[:, 0]
    )  # the second channel, where there is one, is the first reversed
    with audio.open_bytes(location) as stream:
        assert audio.duration(stream, location) == (len(expected) / rate, rate)


def test_pipe_gives_what_the_file_gives(tmp_path):
    path = save(tmp_path / "a b.wav", tone(440))
    np.testing.assert_array_equal(audio.read(f"cat '{path}' | cat |")[0], audio.read(str(path))[0])


def test_bad_audio_is_named_with_its_cause(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    (tmp_path / "empty.wav").touch()
    cases = {
        tmp_path / "gone.wav": "no such file",
        tmp_path / "text.wav": "not in a supported audio format",
        tmp_path / "empty.wav": "is empty$",
        save(tmp_path / "huge.wav", np.array([0, 1e30]), subtype="FLOAT"): "absurdly large",
        save(tmp_path / "none.wav", np.zeros(0)): "no samples",
        save(tmp_path / "nan.wav", np.array([0, np.nan]), subtype="FLOAT"): "NaN",
        save(tmp_path / "a.raw", tone(440), subtype="PCM_16"): "named for its rate",
        "echo broken >&2; false | cat |": "status 1: broken",
    }
    for location, cause in cases.items():
        with pytest.raises(FewsoundError, match=cause) as caught:
            audio.read(str(location))
        assert str(location) in str(caught.value)


@pytest.mark.parametrize(
    ("subtype", "tolerance"),
    [
        ("PCM_U8", 0.15),
        ("PCM_16", 1e-3),
        ("PCM_24", 1e-5),
        ("FLOAT", 0),
        ("ULAW", 0.15),
        ("IMA_ADPCM", 0.3),
        ("MS_ADPCM", 0.3),
    ],
)
def test_features_agree_up_to_quantisation(tmp_path, subtype, tolerance):
    sound = tone(440, 1.0)
    features, exact = fbank(*audio.read(str(save(tmp_path / "a.wav", sound, subtype=subtype)))), fbank(sound, RATE)
    assert 0 <= len(features) - len(exact) <= (7 if "ADPCM" in subtype else 0)  # it fills its last block
    assert np.abs(features[: len(exact)] - exact).mean() <= tolerance


@pytest.mark.parametrize(
    ("gains", "kept"), [((1, 0), 0.5), ((0, 1), 0.5), ((1, -1), 1), ((0, 1, -1), 1), ((0, 0, 1, 0), 0.25)]
)
def test_no_wiring_of_channels_loses_the_sound(tmp_path, gains, kept):
    channels = np.outer(tone(440), gains)
    np.testing.assert_allclose(audio.as_mono(channels.T), kept * tone(440))
    np.testing.assert_allclose(audio.read(str(save(tmp_path / "a.wav", channels)))[0], kept * tone(440), atol=4e-5)


@pytest.mark.parametrize(
    "sizes", [(0, 0), (36, 0), (2084, 2048), (8, 0), (2**32 - 1,) * 2, (0x7FFFF024, 0x7FFFF000), (2**31 + 36, 2**31)]
)
def test_a_wav_of_unknown_length_is_read_whole(tmp_path, sizes):
    path = save(tmp_path / "a.wav", tone(440))
    expected, content = audio.read(str(path))[0], bytearray(path.read_bytes())
    content[4:8], content[40:44] = (struct.pack("<I", size) for size in sizes)
    path.write_bytes(content)
    for location in (str(path), f"cat '{path}' |"):
        np.testing.assert_array_equal(audio.read(location)[0], expected)


@pytest.mark.parametrize("trailer", [b"ID3" + bytes(range(256)) * 9, b"iXML\0\x08\0\0" + b"x" * 2048, b"junk"])
def test_tags_after_a_wav_are_not_sound(tmp_path, trailer):
    path = save(tmp_path / "a.wav", tone(440))
    path.write_bytes(path.read_bytes() + trailer)
    assert len(audio.read(str(path))[0]) == len(tone(440))


@pytest.mark.parametrize("suffix", ["ogg", "flac"])
def test_a_hole_in_a_file_is_named(tmp_path, suffix):
    content = bytearray((path := save(tmp_path / f"a.{suffix}", tone(440, 9))).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 99] = bytes(99)
    path.write_bytes(content)
    with pytest.raises(FewsoundError, match="damaged"):
        audio.read(str(path))


def test_a_flac_of_unknown_length_is_read_whole(tmp_path):
    path = save(tmp_path / "a.flac", tone(440))
    expected, content = audio.read(str(path))[0], bytearray(path.read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(audio.read(str(path))[0], expected)


def m4a(path, samples):
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


CODINGS = [(name, {}) for name in ["wav", "w64", "rf64", "aiff", "au", "caf", "flac", "nist", "ogg", "mp3", "m4a"]] + [
    ("wav", {"subtype": "MS_ADPCM"}),
    ("wav", {"subtype": "PCM_24", "format": "WAVEX"}),
    ("opus", {"subtype": "OPUS", "format": "OGG"}),
]


@pytest.mark.parametrize(("suffix", "coding"), CODINGS, ids=str)
def test_a_whole_file_is_read_and_a_truncated_one_is_named(tmp_path, suffix, coding):
    path, sound = tmp_path / f"a.{suffix}", tone(440, 4)
    content = (m4a(path, sound) if suffix == "m4a" else save(path, sound, **coding)).read_bytes()
    samples, rate = audio.read(str(path))
    assert rate == RATE and 0 <= len(samples) - len(sound) <= 1024
    assert np.corrcoef(samples[: len(sound)], sound)[0, 1] > 0.98
    for share in (0.31, 0.57, 0.83):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(FewsoundError, match=rf"a\.{suffix}: is truncated"):
            audio.read(str(path))
        with pytest.raises(FewsoundError, match="is truncated"):
            list(audio.read_blocks(str(path), RATE))


@given(
    st.sampled_from(["wav", "aiff", "flac", "nist", "ogg", "mp3"]),
    st.dictionaries(st.integers(0, 99), st.integers(0, 255)),
)
def test_a_damaged_header_gives_sound_or_a_message(tmp_path_factory, suffix, changes):
    path = save(tmp_path_factory.mktemp("audio") / f"a.{suffix}", tone(440))
    path.write_bytes(bytes(changes.get(place, byte) for place, byte in enumerate(path.read_bytes())))
    try:
        samples, _ = audio.read(str(path))
    except FewsoundError as error:
        assert str(path) in str(error)
    else:
        assert len(samples) and np.isfinite(samples).all()


@given(st.lists(st.tuples(st.floats(0, 45), st.floats(0.001, 20) | st.just(np.inf)), min_size=1, max_size=6))
def test_spans_are_slices_of_the_whole(tmp_path_factory, starts_and_lengths):
    path = tmp_path_factory.getbasetemp() / "forty.wav"
    whole = audio.read(str(path if path.exists() else save(path, tone(440, 40))))[0]
    spans = [(start, start + length) for start, length in starts_and_lengths]
    found = {number: samples for number, samples, _ in audio.read_spans(str(path), spans)}
    for number, (start, end) in enumerate(spans):
        np.testing.assert_array_equal(found[number], whole[round(start * RATE) : round(min(end, 99) * RATE)])


def test_a_name_that_is_not_text_is_still_read(tmp_path):
    path = save(tmp_path / "a.wav", tone(440)).rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert len(audio.read(str(path))[0]) == len(tone(440))


def test_sound_span_leaves_out_only_the_padding():
    sound = np.array([0.1, 0, 0, -0.1], np.float32)
    assert audio.sound_span(np.pad(sound, (3, 5))) == (3, 7)
    assert audio.sound_span(np.zeros(9, np.float32)) == (0, 9)
