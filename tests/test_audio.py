import numpy as np
import pytest
import soundfile
from helpers import RATE, save, tone

from fewsound import FewsoundError, audio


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
        tmp_path / "empty.wav": "empty",
        save(tmp_path / "none.wav", np.zeros(0)): "no samples",
        save(tmp_path / "nan.wav", np.array([0, np.nan]), subtype="FLOAT"): "NaN",
        save(tmp_path / "a.raw", tone(440), subtype="PCM_16"): "named for its rate",
        "echo broken >&2; false | cat |": "status 1: broken",
    }
    for location, cause in cases.items():
        with pytest.raises(FewsoundError, match=cause) as caught:
            audio.read(str(location))
        assert str(location) in str(caught.value)


def test_sound_span_leaves_out_only_the_padding():
    sound = np.array([0.1, 0, 0, -0.1], np.float32)
    assert audio.sound_span(np.pad(sound, (3, 5))) == (3, 7)
    assert audio.sound_span(np.zeros(9, np.float32)) == (0, 9)
