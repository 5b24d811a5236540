import kaldiio
import numpy as np
import pytest
import torch
from helpers import RATE, save, tone
from hypothesis import given
from hypothesis import strategies as st

import fewsound
from fewsound.data.clip import Clip
from fewsound.features import cmvn
from fewsound.features.archive import ARK, read_index, write_archive
from fewsound.features.extract import Features, extract, extract_clips
from fewsound.features.filterbank import filterbank
from fewsound.features.frames import FrameStream
from fewsound.features.options import FbankOptions
from fewsound.hashing import fingerprint


def test_a_tone_peaks_in_its_mel_band():
    features = fewsound.fbank(tone(1000, 1.0), RATE)
    centres = 700 * np.expm1(np.linspace(*np.log1p(np.array([20, 8000]) / 700), 42)[1:-1])
    assert features.shape == (98, 40)
    assert set(features.argmax(1)) == {np.abs(centres - 1000).argmin()}


@given(st.integers(0, 3000), st.sampled_from([10, 25]), st.sampled_from([5, 10]), st.booleans())
def test_frame_count_is_kaldis(samples, length, shift, snip):
    features = fewsound.fbank(np.ones(samples), RATE, frame_length=length, frame_shift=shift, snip_edges=snip)
    length, shift = 16 * length, 16 * shift
    assert len(features) == (max(0, 1 + (samples - length) // shift) if snip else (samples + shift // 2) // shift)
    assert np.isfinite(features).all()


@given(st.integers(0, 2000), st.floats(10, 130), st.floats(3, 40), st.booleans(), st.booleans())
def test_the_form_for_export_gives_the_same_features(extra, length, shift, rounded, centred):
    options = {"frame_length": length, "frame_shift": shift, "round_to_power_of_two": rounded}
    bank = filterbank(FbankOptions(dither=0, preemphasis_coefficient=0, remove_dc_offset=centred, **options))
    waveforms = torch.rand(2, bank.options.length + extra, generator=torch.Generator().manual_seed(extra))
    torch.testing.assert_close(bank.by_matrices(waveforms), bank(waveforms), atol=1e-3, rtol=0)


def test_array_layouts_agree():
    integers = (tone(440) * 32768).astype(np.int16)
    floats = integers / 32768
    for array in (integers, floats[:, None], floats[None], np.stack([floats, floats], 1), list(floats)):
        np.testing.assert_array_equal(fewsound.fbank(array, RATE), fewsound.fbank(floats, RATE))


def test_a_batch_on_a_device_equals_its_rows(device):
    batch = np.stack([tone(300, 3.0), tone(2000, 3.0)])
    together = filterbank(FbankOptions(num_mel_bins=40, dither=0))(torch.from_numpy(batch).to(device)).cpu()
    np.testing.assert_allclose(together, [fewsound.fbank(row, RATE) for row in batch], atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_mel_bin": 3}, "Did you mean 'num_mel_bins'"),
        ({"num_mel_bins": 200}, "leave some empty"),
        ({"frame_length": 0.025}, "milliseconds"),
        ({"high_freq": 9000}, "half the sample frequency"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fewsound.FewsoundError, match=message):
        fewsound.fbank(tone(440), RATE, **options)


def test_conf_file(tmp_path):
    path = tmp_path / "fbank.conf"
    path.write_bytes(
        b"\xef\xbb\xbf# note\r\n--frame-length=10 # ms\r\n\r\n--use-energy\r\n--snip_edges=false\r\n--channel=-1"
    )
    options = FbankOptions.read(path)
    assert options == FbankOptions(frame_length=10, use_energy=True, snip_edges=False)
    path.write_text(options.as_conf())
    assert FbankOptions.read(path) == options
    for text, message in {
        "frame-length 10": "line 1",
        "--channel=0": "fewsound mixes them",
        "--output-format=htk": "only --output-format=kaldi",
        "--dither=x": "dither",
    }.items():
        path.write_text(text)
        with pytest.raises(fewsound.FewsoundError, match=message):
            FbankOptions.read(path)


def test_kaldis_default_channel_warns_once_and_keeps_the_fingerprint(tmp_path, capsys):
    (tmp_path / "fbank.conf").write_text("--dither=1\n--channel=-1\n")
    for _ in range(2):
        assert fingerprint(FbankOptions.read(tmp_path / "fbank.conf")) == "e42f10d65b9441db90b066fe2141d450"
    (warning,) = capsys.readouterr().err.splitlines()
    assert "line 2" in warning and "agree only for mono" in warning


def test_padding_is_stored_but_not_trained_on():
    features = extract(np.pad(tone(440, 0.1), (1600, 16000)), RATE, FbankOptions())
    assert (len(features.matrix), features.first, features.last) == (118, 10, 20)
    assert len(extract(tone(440, 0.001), RATE, FbankOptions()).matrix) == 1


def test_segments_of_a_resampled_recording(tmp_path):
    path = save(tmp_path / "a.wav", np.concatenate([tone(300, 0.5, 44100), tone(3000, 0.5, 44100)]), 44100)
    clips = [Clip(str(span), str(path), "a", recording="a", segment=span) for span in [(0, 0.5), (0.5, -1)]]
    low, high = (features.matrix for _, features in extract_clips(clips, FbankOptions()))
    assert len(low) == len(high) == 48
    assert low.argmax(1).max() < 5 < high.argmax(1).min()


def archived(folder, matrices):
    items = [(f"clip{number}", Features(matrix, 0, len(matrix))) for number, matrix in enumerate(matrices)]
    write_archive(folder, matrices[0].shape[1], items)
    return list(read_index(folder).values())


def test_archive_and_statistics(tmp_path):
    matrices = [np.random.default_rng(n).normal(5, 3, (n, 4)).astype(np.float32) for n in (1, 30, 7)]
    rows = archived(tmp_path, matrices)
    for clip, matrix in zip(rows, matrices, strict=True):
        np.testing.assert_array_equal(clip.read(), matrix)
        np.testing.assert_array_equal(kaldiio.load_mat(f"{tmp_path / ARK}:{clip.offset}"), matrix)
    mean, scale = cmvn.mean_and_scale(cmvn.accumulate(rows, 4))
    np.testing.assert_allclose([mean, 1 / scale], [np.vstack(matrices).mean(0), np.vstack(matrices).std(0)], rtol=1e-5)
    (tmp_path / ARK).write_bytes((tmp_path / ARK).read_bytes()[:-4])
    with pytest.raises(fewsound.FewsoundError, match="damaged"):
        rows[-1].read()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=25), st.integers(0, 6), st.integers(0, 9))
def test_an_epoch_splices_every_frame_once_within_its_clip(tmp_path_factory, lengths, context, seed):
    matrices = [np.stack([np.full(n, clip), np.arange(n)], 1).astype(np.float32) for clip, n in enumerate(lengths)]
    rows = archived(tmp_path_factory.mktemp("ark"), matrices)
    identity = np.zeros(2, np.float32), np.ones(2, np.float32)
    stream = FrameStream(rows, range(len(rows)), identity, context, 10_000, torch.device("cpu"))
    seen = []
    for index in range(stream.buffers):
        buffer = stream.buffer(index, seed)
        assert len(buffer.rows) <= 13_000
        for frames, labels in buffer.batches(1000, buffer.random_order(len(buffer.rows), seed)):
            clips, times = frames.long().view(len(frames), -1, 2).unbind(2)
            assert (clips == labels[:, None]).all()
            wanted = (times[:, context, None] + torch.arange(-context, context + 1)).clamp_min(0)
            assert (times == wanted.minimum(torch.tensor(lengths)[labels, None] - 1)).all()
            seen += zip(labels.tolist(), times[:, context].tolist(), strict=True)
    assert sorted(seen) == [(clip, time) for clip, n in enumerate(lengths) for time in range(n)]
