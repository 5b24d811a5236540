import numpy as np
import pytest
import soundfile
from scipy import signal, stats

from fewsound.cli import main
from fewsound.synthesis import colored
from fewsound.synthesis.generator import SynthesisSettings
from fewsound.synthesis.sources import ALL

RATE = 16000
FIVE_SECONDS = SynthesisSettings(clips_per_class=1, seconds=5)


def clip(source, label, index=0, rate=RATE, seed=0, **settings):
    return ALL[source].clip(label, index, rate, FIVE_SECONDS.model_copy(update=settings), seed)


def slope(hertz, power):
    return np.polyfit(np.log(hertz), np.log(power), 1)[0]


@pytest.mark.parametrize("color", colored.BETAS)
@pytest.mark.parametrize("rate", [8000, 44100])
def test_power_falls_as_one_over_f_to_the_beta(color, rate):
    hertz, power = signal.welch(clip("color5", color, rate=rate, violet="difference"), rate, nperseg=1024)
    band = (hertz > rate / 50) & (hertz < rate / 6)
    assert slope(hertz[band], power[band]) == pytest.approx(-colored.BETAS[color], abs=0.2)


def test_the_filter_is_equation_4():
    source, a = np.random.default_rng(0).standard_normal(300), [1.0]
    for k in range(1, 64):
        a.append((k - 1 - 1 / 2) * a[-1] / k)
    expected = []
    for z in source:
        expected.append(z - sum(weight * past for weight, past in zip(a[1:], reversed(expected), strict=False)))
    np.testing.assert_allclose(colored.colored(source, "pink", "comb"), expected - np.mean(expected), atol=1e-12)


def test_violet_as_printed_is_a_growing_comb_under_a_violet_slope():
    assert (colored.coefficients(-2) == 1).all()
    clips = np.array([clip("color5", "violet", index) for index in range(12)])
    assert np.abs(clips).max() <= 1
    assert clips[:, -RATE:].var() > 4 * clips[:, :RATE].var()
    hertz, power = signal.welch(clips, RATE, nperseg=1024)
    teeth, gaps = power.mean(0)[16:180:16], power.mean(0)[24:188:16]  # the poles are at multiples of RATE / 64
    assert (teeth > 100 * gaps).all()
    assert slope(hertz[24:188:16], gaps) == pytest.approx(2, abs=0.3)


def test_brown_pulses_do_not_integrate_to_a_ramp():
    source = colored.excitation("pulse", 5 * RATE, np.random.default_rng(0))
    assert set(np.diff(np.flatnonzero(source > 0))) == set(range(4, 13))
    assert np.ptp(colored.colored(source, "brown", "comb")) < 200  # with the mean left in, it would rise by 10,000


def test_spikes_are_a_poisson_process_with_gaussian_decay_times():
    rng = np.random.default_rng(0)
    times, decays = zip(*(colored.spikes(5, 3, rng) for _ in range(2000)), strict=True)
    counts = [len(spikes) for spikes in times]
    assert (np.mean(counts), np.var(counts)) == pytest.approx((20, 20), rel=0.1)
    assert stats.kstest(np.diff(colored.spikes(2000, 3, rng)[0]), "expon", (0, 1 / 4)).pvalue > 0.01
    assert stats.kstest(np.concatenate(decays), "norm", (0.6, 0.05)).pvalue > 0.01
    assert colored.spikes(100_000, 1, rng)[1].min() == 0.01


def test_the_envelope_falls_linearly_to_minus_120_db_or_to_the_next_spike():
    gain = colored.envelope(np.array([100, 2000, 2300]), np.array([1000.0, 1000.0, 5000.0]), 3000)
    np.testing.assert_allclose(20 * np.log10(gain[100:1100]), np.linspace(0, -120, 1001)[:-1], atol=1e-9)
    assert not gain[:100].any()
    assert not gain[1100:2000].any()
    assert 20 * np.log10(gain[[2299, 2300]]) == pytest.approx([-120 * 0.299, 0])


def test_attenuation_classes_go_from_clicks_to_steady_noise():
    silent = [np.mean([clip("pcolor50", f"white_{a:02}", n) == 0 for n in range(8)]) for a in (1, 3, 10)]
    assert silent[0] == pytest.approx(np.exp(-4 * 0.2), abs=0.1)
    assert silent == sorted(silent, reverse=True)


def test_expcolor_mixes_the_excitations_or_labels_them():
    def pulsed(source, label):
        return [np.mean(np.sign(clip(source, label, n))) < -0.1 for n in range(20)]

    assert [len(ALL[name].classes) for name in ("color5", "pcolor50", "expcolor50", "expcolor100")] == [5, 50, 50, 100]
    assert 4 < sum(pulsed("expcolor50", "white_10")) < 16
    assert all(pulsed("expcolor100", "white_10_pulse"))
    assert not any(pulsed("expcolor100", "white_10_noise") + pulsed("pcolor50", "white_10"))


@pytest.mark.parametrize("source", ALL)
def test_clips_are_seeded_and_peak_normalised(source):
    for label in ALL[source].classes:
        one, same, other = (clip(source, label, rate=11025, seed=seed, seconds=0.2) for seed in (0, 0, 1))
        assert len(one) == 2205
        assert np.abs(one).max() == pytest.approx(1, abs=1e-4)
        assert (one == same).all()
        assert (one != other).any()


def test_synth_command(tmp_path):
    command = ["synth", "color5", "--out", str(tmp_path), "--seconds", "0.5", "--rate", "22050"]
    main(command)
    assert {path.parent.name for path in tmp_path.glob("*/001.wav")} == set(colored.BETAS)
    assert soundfile.info(tmp_path / "pink" / "000.wav").frames == 11025
    assert (tmp_path / "spectrograms.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="not empty"):
        main(command)
    with pytest.raises(SystemExit, match="Did you mean 'pcolor50'"):
        main(["synth", "pcolor", "--out", str(tmp_path / "new")])
