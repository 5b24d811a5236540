"""Views, cut-offs, and the choice of views from training clips."""

import io
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from helpers import save
from hypothesis import given, settings
from hypothesis import strategies as st
from wideband import BAT_RATE, CALLS, RECORDER_RATE, bat_clip, machine, night, noise, recorded_at, sine, strike

from fewsound import audio
from fewsound.audio.spectrum import bandwidth, shortfall
from fewsound.data.clip import file_clip
from fewsound.data.source import SoundList, Source
from fewsound.encoders.high_band import HighBand
from fewsound.encoders.registry import load_encoder
from fewsound.encoders.view import PLAIN, RATE, BandFilter, View, ViewStream
from fewsound.errors import FewsoundError
from fewsound.model import bands

ENCODER = load_encoder()
VIEWS = [PLAIN, View(slowdown=2.5), View(shift=20_000), View(shift=18_750, slowdown=1.5), View(ceiling=3800)]


def adapted(classes):
    source = SoundList([sound for sounds in classes for sound in sounds])
    labels = [str(label) for label, sounds in enumerate(classes) for _ in sounds]
    source.listed = [replace(clip, label=label) for clip, label in zip(source.listed, labels, strict=True)]
    return bands.adapted(ENCODER, source)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_moves_a_tone_to_its_place_and_keeps_its_level(view):
    heard = view.apply(sine(view.true_hz(1000), 1, 96_000), 96_000)
    assert len(heard) == RATE * view.slowdown
    assert np.abs(np.fft.rfft(heard[:RATE])).argmax() == 1000
    assert heard.std() == pytest.approx(0.5**0.5, rel=0.01)


@pytest.mark.parametrize(("view", "hertz"), [(VIEWS[2], 300), (VIEWS[2], 19_700), (VIEWS[2], 29_000), (VIEWS[4], 3900)])
def test_a_view_removes_what_lies_outside_its_band(view, hertz):
    assert np.abs(view.apply(sine(hertz, 1, 96_000), 96_000)[2000:-2000]).max() < 1e-4


@settings(max_examples=20, deadline=None)
@given(st.sampled_from(VIEWS), st.lists(st.integers(0, 30_000), min_size=1, max_size=5))
def test_a_stream_gives_the_samples_of_the_whole_clip(view, sizes):
    samples, stream = noise(sum(sizes) / 96_000, 96_000), ViewStream(view, 96_000)
    blocks = [*map(stream.push, np.split(samples, np.cumsum(sizes))), stream.finish()]
    np.testing.assert_array_equal(np.concatenate(blocks), view.apply(samples, 96_000))


@pytest.mark.parametrize(("rate", "new_rate"), [(48_000, 16_000), (96_000, 40_000)])
def test_the_resampler_of_exported_graphs_is_nearly_that_of_the_library(rate, new_rate):
    samples = noise(0.2, rate)
    ours, expected = (
        BandFilter.resampler(rate, new_rate)(torch.from_numpy(samples)[None])[0],
        audio.resample(samples, rate, new_rate),
    )
    assert (ours.numpy() - expected).std() < 0.005 * expected.std()


@pytest.mark.parametrize(
    "values", [{"shift": 100}, {"slowdown": 1.3}, {"shift": 8000, "ceiling": 4000}, {"shift": 1e9}]
)
def test_an_impossible_view_is_refused(values):
    with pytest.raises(FewsoundError, match=r"model\.json"):
        View.parse(values, "model.json")


def test_the_lower_of_two_cut_offs_counts():
    twice = recorded_at(recorded_at(machine(0), 22_050) + 2e-5 * noise(1, RECORDER_RATE), 40_000)
    assert bandwidth(twice, RECORDER_RATE) == pytest.approx(10_600, abs=300)


def test_cut_offs_are_found_and_the_edges_of_calls_are_not_taken_for_them():
    sound, encoded = machine(0), io.BytesIO()
    soundfile.write(encoded, sound, RECORDER_RATE, format="MP3", compression_level=0.9, bitrate_mode="CONSTANT")
    encoded.seek(0)
    assert 8000 < bandwidth(*soundfile.read(encoded, dtype="float32")) < 18_000
    assert bandwidth(recorded_at(sound, 16_000), RECORDER_RATE) == pytest.approx(7700, abs=200)
    assert bandwidth(sound, RECORDER_RATE) == RECORDER_RATE / 2
    assert bandwidth(recorded_at(sound, 16_000) + 2e-4 * sine(12_000), RECORDER_RATE) == RECORDER_RATE / 2
    assert {bandwidth(bat_clip(kind, 0), BAT_RATE) for kind in CALLS} == {BAT_RATE / 2}


@pytest.mark.parametrize("samples", [[], [0], [0.5], [0] * 999])
def test_clips_with_nothing_to_measure_are_judged_by_their_rate(samples):
    assert not shortfall(np.float32(samples), 48_000, (0, 20_000))
    assert "only a guess" in shortfall(np.float32(samples), 16_000, (20_000, 30_000))
    assert HighBand(20_000).embed(np.float32(samples), 48_000).values.isfinite().all()


def test_the_high_band_depends_on_neither_gain_nor_padding_nor_rate():
    encoder, sound = HighBand(18_000), machine(0, 12_000)
    values = encoder.embed(sound, RECORDER_RATE).values
    torch.testing.assert_close(encoder.embed(np.pad(sound / 64, 999), RECORDER_RATE).values, values)
    torch.testing.assert_close(
        encoder.embed(audio.resample(sound, RECORDER_RATE, 44_100), 44_100).values, values, atol=0.1, rtol=0
    )


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 192_000])
def test_everyday_sound_keeps_the_plain_view_at_any_rate(rate):
    clips = [[audio.resample(strike(hertz, seed), RECORDER_RATE, rate) for seed in range(3)] for hertz in (300, 900)]
    encoder, findings = adapted(
        [[(clip + noise(len(clip) / rate, rate) / 3000, rate) for clip in own] for own in clips]
    )
    assert (set(encoder.views), findings, bool(encoder.high_band)) == ({PLAIN}, [], rate > 16_000)


def test_a_ringing_overtone_or_a_recorders_whine_does_not_move_the_primary_view():
    for sound in (lambda seed: strike(3700, seed), lambda seed: machine(seed, 15_600)):
        assert adapted([[(sound(seed), RECORDER_RATE) for seed in range(4)]])[0].view == PLAIN


def test_sound_at_ten_times_its_rate_is_slowed_down():
    encoder, _ = adapted(
        [[(strike(hertz, seed), 10 * RECORDER_RATE) for seed in range(2)] for hertz in (200, 900, 2700)]
    )
    assert encoder.view.shift == 0
    assert 5 <= encoder.view.slowdown <= 20


@pytest.mark.parametrize("upsampled", [False, True])
@pytest.mark.parametrize("rate", [8000, 16_000, 32_000])
def test_nothing_is_heard_above_the_band_of_the_narrowest_class(rate, upsampled):
    def narrow(sound):
        return (
            (recorded_at(sound, rate), RECORDER_RATE)
            if upsampled
            else (audio.resample(sound, RECORDER_RATE, rate), rate)
        )

    wide = [[(machine(10 * label + seed), RECORDER_RATE) for seed in range(3)] for label in range(5)]
    encoder, findings = adapted([*wide, [narrow(machine(90 + seed)) for seed in range(3)]])
    assert 0.42 * rate < max(encoder.band(number)[1] for number in range(len(encoder.parts))) < 0.48 * rate
    assert "cannot learn the recorder" in findings[0].message
    full, cut = (encoder.embed(*sound).values for sound in ((machine(99), RECORDER_RATE), narrow(machine(99))))
    other = encoder.embed(machine(98), RECORDER_RATE).values
    assert (full - cut).norm() < (full - other).norm() / 3


def test_one_telephone_clip_among_many_is_named_and_does_not_narrow_the_primary_view():
    classes = [
        [(audio.resample(machine(10 * label + seed), RECORDER_RATE, RATE), RATE) for seed in range(4)]
        for label in range(2)
    ]
    classes[0].append((audio.resample(machine(99), RECORDER_RATE, 8000), 8000))
    encoder, (finding,) = adapted(classes)
    assert (encoder.view, finding.severity) == (PLAIN, "warning")
    assert "sound 4" in finding.message


def test_calls_that_are_cut_closely_out_of_loud_wind_move_the_primary_view():
    encoder, _ = adapted(
        [[(night(0.02, seed, (0.002, kind), wind=0.5), BAT_RATE) for seed in range(3)] for kind in CALLS]
    )
    assert 15_000 < encoder.view.shift < 22_000


def test_marked_calls_are_surveyed_with_the_sound_around_them(tmp_path):
    samples = night(2, 0, wind=0.2)
    for start in (0.3, 0.9, 1.5):
        samples[round(start * BAT_RATE) :][: BAT_RATE // 8] += 0.005 * sine(50_000, 1 / 8, BAT_RATE)
    path = save(tmp_path / "mouse.wav", samples, BAT_RATE)
    clips = [file_clip(path, "mouse", label="call", segment=(start, start + 1 / 8)) for start in (0.3, 0.9, 1.5)]
    low, high = bands.adapted(ENCODER, Source(clips))[0].view.band
    assert 40_000 < low < 50_000 < high


def test_the_order_of_the_clips_has_no_effect():
    classes = [[(bat_clip(kind, seed), BAT_RATE) for seed in range(2)] for kind in CALLS]
    assert adapted(classes)[0].views == adapted([own[::-1] for own in classes[::-1]])[0].views
