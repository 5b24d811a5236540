"""--noise: the mixtures, and the rows that they add to an experiment."""

import shutil

import numpy as np
import pytest
from helpers import RATE, knock, knock_corpus, results, save, weights
from hypothesis import given
from hypothesis import strategies as st

from fewsound import FewsoundError, audio
from fewsound.features.archive import read_index
from fewsound.features.noise import mix


def hiss(seconds=1, seed=0, rate=RATE):
    return 0.1 * np.random.default_rng(seed).standard_normal(round(seconds * rate)).astype(np.float32)


def snr_of(clean, mixture):
    span = slice(*audio.sound_span(clean))
    return 10 * np.log10(clean[span].var() / (mixture - clean)[span].var())


def waveforms(folder):
    return {key: rows.whole().read()[:, 0] for key, rows in read_index(folder / "waveform_16000/1").items()}


@pytest.fixture
def noise(tmp_path):
    """A short recording at another rate, one with a long gap of digital silence, and a silent one."""
    folder = tmp_path / "street noise"
    save(folder / "short.wav", hiss(0.1, rate=44100), 44100)
    save(folder / "gap.wav", np.concatenate([hiss(0.3, 1), np.zeros(2 * RATE), hiss(0.3, 2)]))
    save(folder / "silent.wav", np.zeros(RATE))
    return folder


@given(st.floats(-20, 40), st.integers(0, 9000), st.integers(0, 9000), st.floats(0.01, 1), st.floats(-0.5, 0.5))
def test_a_mixture_has_its_snr_whatever_the_padding_and_the_noise(snr, before, after, seconds, offset):
    clean = np.pad(knock(500, seconds=0.2), (before, after))
    mixture = mix(clean, hiss(seconds) + offset, snr)
    assert snr_of(clean, mixture) == pytest.approx(snr, abs=0.01)
    assert np.mean(mixture != clean) > 0.99  # the padding gets noise too


def test_a_silent_clip_stays_silent():
    assert not mix(np.zeros(99, np.float32), hiss(), 0).any()


def test_noise_adds_rows_for_every_method_and_trains_nothing_again(experiment, noise):
    grid, work = {"model": "dnn cnn", "folds": 1}, experiment.work
    experiment(**grid)
    clean, tables, trained = results(work), (work / "exp/results.csv").read_bytes(), weights(work, baseline=True)
    redone = experiment(**grid, noise=noise, snr="30 -20.5")
    assert all("snr" in job or job == "data/noise_street_noise" for job in redone)
    assert weights(work, baseline=True) == trained
    assert results(work)[: len(clean)] == [row | {"snr": "clean"} for row in clean]
    errors = {(row["model"], row["snr"]): int(row["errors"]) for row in results(work) + results(work, "baseline")}
    assert len(errors) == 9
    assert all(errors[model, "-20.5"] > errors[model, "clean"] for model in ("dnn", "cnn", "forest"))
    assert experiment(**grid, noise=noise, snr="30.0 -20.5") == set()
    assert experiment(**grid) == set()
    assert (work / "exp/results.csv").read_bytes() == tables


def test_each_snr_scales_the_same_excerpt_and_other_noise_redoes_it(experiment, noise):
    experiment(noise=noise, stop_stage=1)
    data = experiment.work / "data"
    clean, noisy = waveforms(data / "own"), {n: waveforms(data / f"noise_street_noise/snr{n}") for n in (20, 10, 0)}
    for key, samples in clean.items():
        assert [round(snr_of(samples, noisy[n][key]), 2) for n in noisy] == [20, 10, 0]
        np.testing.assert_allclose(10 * (noisy[20][key] - samples), noisy[0][key] - samples, atol=1e-4)
    assert len({round(float(noisy[0][key][0] - clean[key][0]), 3) for key in clean}) > 10
    save(noise / "more.wav", hiss(seed=3))
    assert "data/noise_street_noise/snr0/fbank_16000/1" in experiment(noise=noise, stop_stage=1)


def test_dropped_weights_are_scored_in_noise_first_or_else_trained_again(experiment, noise, capsys):
    def run(**values):
        redone = experiment({"keep_megabytes": 0}, pretrain="none", folds="1 2", noise=noise, **values)
        return {job.split("/")[-2] for job in redone if job.endswith("/model")}

    assert run(snr=10) == {"fold1_repeat1", "fold2_repeat1"}
    assert (len(weights(experiment.work)), len(results(experiment.work))) == (1, 4)
    assert run(snr=10) == set()
    assert "were not kept" not in capsys.readouterr().out
    assert run(snr="10 0") == {"fold2_repeat1"}
    assert "training 2 finished runs again" in capsys.readouterr().out  # with that fold's forest


def test_copies_of_target_clips_are_no_noise(experiment, noise, tmp_path):
    clips = knock_corpus(tmp_path / "knocks")
    shutil.copy(clips / "low/0.wav", noise / "same.wav")
    save(noise / "resampled.flac", 0.5 * audio.resample(audio.read(str(clips / "mid/1.wav"))[0], RATE, 22050), 22050)
    experiment(data=clips, noise=noise, stop_stage=0)
    listed = (experiment.work / "data/noise_street_noise/wav.scp").read_text()
    assert "short.wav" in listed and "same.wav" not in listed and "resampled.flac" not in listed
    with pytest.raises(FewsoundError, match="holds only the clips to be tested"):
        experiment(data=clips, noise=clips, stop_stage=0)


def test_noise_that_is_all_silent_is_refused(experiment, tmp_path):
    with pytest.raises(FewsoundError, match="all the recordings are silent"):
        experiment(noise=save(tmp_path / "quiet/a.wav", np.zeros(RATE)).parent, snr=0)


@pytest.mark.slow
def test_the_reports_tables_have_a_row_for_each_noise_level(experiment, noise):
    experiment(pretrain="self color5", layers="1 2", shots="2 all", folds=1, noise=noise, snr=5, stop_stage=5)
    for table, rows in {"cer": 10, "table1": 5, "table2": 2, "table3": 2}.items():
        text = (experiment.work / f"exp/report/{table}.csv").read_text()
        assert (text.count(",clean,"), text.count(",SNR 5 dB,")) == (rows, rows)
    assert "--snr 5" in (experiment.work / "exp/RESULTS.md").read_text()
