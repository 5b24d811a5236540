"""Against the real Kaldi programs."""

import kaldiio
import numpy as np
import pytest
import torch
from helpers import DEFAULTS, RATE, posterior, save, tone

import fewsound
from fewsound import audio
from fewsound.cli import main
from fewsound.features import cmvn
from fewsound.features.archive import ARK, read_index, write_archive
from fewsound.features.extract import extract
from fewsound.features.options import FbankOptions
from fewsound.methods.dbn.network import Dnn
from fewsound.methods.dbn.settings import DnnShape
from fewsound.model.network_model import NetworkModel

pytestmark = pytest.mark.slow

PAPER = {"frame_length": 10, "frame_shift": 5}
OPTIONS = [
    {},
    PAPER,
    PAPER | {"snip_edges": False},
    *({"window_type": name} for name in ("hamming", "hanning", "sine", "rectangular", "blackman")),
    {"window_type": "blackman", "blackman_coeff": 0.45},
    {"snip_edges": False, "frame_length": 32, "frame_shift": 7.3},
    {"round_to_power_of_two": False},
    {"remove_dc_offset": False, "preemphasis_coefficient": 0},
    {"low_freq": 100, "high_freq": -400, "num_mel_bins": 64, "frame_length": 40},
    {"use_energy": True, "energy_floor": 1e5},
    {"use_energy": True, "raw_energy": False, "htk_compat": True},
    {"use_power": False, "subtract_mean": True},
    {"vtln_warp": 0.9},
    {"vtln_warp": 1.1},
]


def kaldi_fbank(kaldi, folder, wavs, *flags):
    (folder / "wav.scp").write_text("".join(f"{number} {path}\n" for number, path in enumerate(wavs)))
    kaldi("compute-fbank-feats", *flags, f"scp:{folder}/wav.scp", f"ark:{folder}/kaldi.ark")
    return [matrix for _, matrix in kaldiio.load_ark(f"{folder}/kaldi.ark")]


@pytest.fixture(scope="module", params=["generated", "real"])
def wavs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wavs")
    if request.param == "generated":
        return [
            save(folder / "tone.wav", np.pad(tone(440, 1.0), 900) + 0.0),
            save(folder / "short.wav", tone(90, 0.05)),
        ]
    corpora = request.getfixturevalue("corpora")
    sources = [
        *sorted(corpora.glob("mini-librispeech/**/*.flac"))[:2],
        *sorted(corpora.glob("esc40-dev/*/*.ogg"))[::80],
    ]
    return [save(folder / f"{path.stem}.wav", audio.resample(*audio.read(str(path)), RATE)) for path in sources]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_fbank_matches(kaldi, wavs, options, tmp_path):
    flags = [f"--{name.replace('_', '-')}={str(value).lower()}" for name, value in options.items()]
    theirs = kaldi_fbank(kaldi, tmp_path, wavs, "--dither=0", "--num-mel-bins=40", *flags)
    ours = [fewsound.fbank(*audio.read(str(path)), **options) for path in wavs]
    assert [matrix.shape for matrix in ours] == [matrix.shape for matrix in theirs]
    error = np.abs(np.concatenate(ours) - np.concatenate(theirs))
    print(f"largest {error.max():.1e}, mean {error.mean():.1e}")
    assert error.max() < 5e-3
    assert error.mean() < 1e-5


def test_kaldi_reads_our_conf_and_dithers_as_loudly(kaldi, tmp_path):
    silence = np.zeros(5 * RATE, np.float32)
    (theirs,) = kaldi_fbank(kaldi, tmp_path, [save(tmp_path / "a.wav", silence)], f"--config={DEFAULTS.dnn.fbank}")
    ours = extract(silence, RATE, FbankOptions.read(DEFAULTS.dnn.fbank)).matrix
    assert ours.shape == theirs.shape
    assert np.abs(ours.mean(0) - theirs.mean(0)).max() < 0.25


def test_kaldi_applies_our_archive_and_statistics(kaldi, tmp_path):
    write_archive(tmp_path, 23, [("a", extract(tone(500), RATE, FbankOptions()))])
    rows = read_index(tmp_path)["a"]
    stats = cmvn.accumulate([rows], 23)
    (tmp_path / "cmvn.mat").write_bytes(cmvn.as_kaldi_matrix(stats))
    (tmp_path / "feats.scp").write_text(f"a {tmp_path / ARK}:{rows.offset}\n")
    kaldi("apply-cmvn", "--norm-vars", tmp_path / "cmvn.mat", f"scp:{tmp_path}/feats.scp", f"ark:{tmp_path}/out.ark")
    mean, scale = cmvn.mean_and_scale(stats)
    np.testing.assert_allclose(
        dict(kaldiio.load_ark(f"{tmp_path}/out.ark"))["a"], (rows.read() - mean) * scale, atol=1e-3
    )


def test_nnet_forward_gives_the_same_posteriors(kaldi, tmp_path):
    torch.manual_seed(0)
    dnn = Dnn(DnnShape(bands=40, context=6, layers=3, units=64), 4)
    for weight, bias in dnn.layers:
        weight.normal_(std=0.3)
        bias.normal_()
    dnn.mean.normal_(15)
    dnn.scale.uniform_(0.2, 0.5)
    NetworkModel(dnn, FbankOptions(num_mel_bins=40, dither=0, **PAPER), list("abcd")).save(tmp_path)
    main(["export", str(tmp_path), "--nnet1", str(tmp_path / "final.nnet")])
    wav = save(tmp_path / "a.wav", tone(700))
    (features,) = kaldi_fbank(kaldi, tmp_path, [wav], f"--config={tmp_path}/final.nnet.fbank.conf")
    kaldi("nnet-forward", tmp_path / "final.nnet", f"ark:{tmp_path}/kaldi.ark", f"ark:{tmp_path}/post.ark")
    theirs = dict(kaldiio.load_ark(f"{tmp_path}/post.ark"))["0"]
    assert theirs.std(0).max() > 0.01
    high = save(tmp_path / "high.wav", tone(700, rate=44100), 44100)
    assert kaldi_fbank(kaldi, tmp_path, [high], f"--config={tmp_path}/final.nnet.fbank.conf")[0].shape == features.shape
    np.testing.assert_allclose(dnn.piece_logits(torch.tensor(features)).softmax(1), theirs, atol=1e-5)
    np.testing.assert_allclose(posterior(NetworkModel.load(tmp_path), *audio.read(str(wav))), theirs.mean(0), atol=1e-4)
