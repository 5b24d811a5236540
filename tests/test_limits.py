"""At the limits things work, and past them they are refused at little cost."""

import resource
import struct
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from helpers import RATE, knock_corpus, save, tone

from fewsound import FewsoundError, SoundClassifier, audio, fbank, limits
from fewsound.data import inventory
from fewsound.data.clip import Clip
from fewsound.data.kaldi_dir import validate
from fewsound.encoders.embedding import Block, Embedding
from fewsound.heads.ridge import Ridge
from fewsound.methods.forest import training as forest


def hollow_wav(path, seconds, rate=RATE, channels=1):
    """Silence that takes no room on the disk."""
    size = int(2 * channels * rate * seconds)
    with path.open("wb") as file:
        layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
        file.write(b"RIFF" + struct.pack("<I", size + 36) + b"WAVEfmt " + layout + b"data" + struct.pack("<I", size))
        file.truncate(44 + size)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap memory this way")
def test_clips_past_the_limits_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    clips = knock_corpus(tmp_path / "clips")
    cases = {
        "60 minutes at 16000 Hz": hollow_wav(clips / "low/long.wav", 6 * 3600),
        "12 minutes at 384000 Hz": hollow_wav(clips / "low/dense.wav", 720, 384_000),
        "a rate of 1 Hz": hollow_wav(clips / "low/slow.wav", 3000, 1),
        "a rate of 1e+09 Hz": hollow_wav(clips / "low/fast.wav", 1e-6, 10**9),
        "65 channels": hollow_wav(clips / "low/wide.wav", 1, channels=65),
    }

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = ["env", "OMP_NUM_THREADS=1", "fewsound", "train", clips, "--out", tmp_path / "model"]
    lines = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap).stderr.splitlines()
    for cause, path in cases.items():
        assert any(str(path) in line and cause in line for line in lines), lines
        with pytest.raises(FewsoundError, match="limit"):
            audio.read(str(path))


@pytest.mark.parametrize(("rate", "channels"), [(limits.LOWEST_RATE, limits.CHANNELS), (limits.HIGHEST_RATE, 1)])
def test_the_furthest_formats_are_classified(tmp_path, rate, channels):
    sounds = [np.tile(tone(hertz, 0.5, rate, seed)[:, None], channels) for seed in (0, 1) for hertz in (100, 400)]
    paths = [save(tmp_path / f"{number}.wav", sound, rate) for number, sound in enumerate(sounds)]
    assert list(SoundClassifier().fit(paths[:2], ["low", "high"]).predict(paths[2:])) == ["low", "high"]


@pytest.mark.parametrize(
    ("count", "classes", "message"), [(1001, 1001, "1,001 classes; the limit"), (20_001, 2, "at most 20,000")]
)
def test_too_many_are_refused_before_any_is_read(experiment, command, tmp_path, count, classes, message):
    paths, labels = [f"{n}.wav" for n in range(count)], np.arange(count) % classes
    (table := tmp_path / "a.csv").write_text("path,label\n" + "".join(map("{},{}\n".format, paths, labels)))
    assert message in command("train", table, "--out", tmp_path / "model", fails=True)
    for attempt in (partial(SoundClassifier().fit, paths, labels), partial(experiment, data=table, model="cnn")):
        with pytest.raises(FewsoundError, match=message):
            attempt()


def test_arrays_past_the_limits_are_refused():
    for samples, rate in ((np.zeros((99, 99)), RATE), (np.zeros(9), 44.1), (np.zeros(3601 * 1000, "f"), 1000)):
        with pytest.raises(FewsoundError, match=r"channels|limit"):
            SoundClassifier().embed([(samples, rate)])
    with pytest.raises(FewsoundError, match="1000"):
        fbank(np.zeros(9), 44.1)


def test_parts_of_a_long_recording_take_only_their_own_memory(tmp_path):
    path = hollow_wav(tmp_path / "a.wav", 2 * 3600)
    tracemalloc.start()
    lengths = [len(part) for _, part, _ in audio.read_spans(str(path), [(n, n + 1) for n in range(0, 7200, 600)])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lengths == [RATE] * 12 and peak < 50e6


def test_a_long_recording_for_pretraining_is_cut_and_loses_nothing(experiment, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLIP_SECONDS", 2)
    monkeypatch.setattr(inventory, "PART_SECONDS", 1)
    for name, seconds in {"long.wav": 4.5, "short.wav": 0.5}.items():
        save(tmp_path / "speech" / name, tone(99, seconds, seed=999))
    experiment(pretrain=tmp_path / "speech", folds=1)
    assert [clip.seconds for clip in validate(experiment.work / "data/folder_speech")] == [0.9] * 5 + [0.5]


def test_the_head_is_the_same_with_more_rows_than_values():
    torch.manual_seed(0)
    clips = [Clip(str(n), "", str(n), str(n % 3), digest=str(n)) for n in range(40)]
    ridge, rows = (
        Ridge(Embedding.from_packed(torch.rand(40, 3, 24)), clips, [Block("all", 20, 1, 1)]),
        torch.randn(40, 20),
    )
    solve = partial(ridge._weights, labels=ridge.labels, weights=torch.rand(40) + 0.5, detail=1)
    torch.testing.assert_close(solve(rows), solve(torch.nn.functional.pad(rows, (0, 30)))[:, :20], atol=1e-3, rtol=0)


def test_a_forest_grown_in_parts_is_the_same(monkeypatch):
    statistics, labels = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)), [0, 1, 2] * 10
    whole = forest.grow_forest(statistics, labels, 5)
    monkeypatch.setattr(forest, "MAX_COUNTS", 90 * 70)
    torch.testing.assert_close(forest.grow_forest(statistics, labels, 5).state_dict(), whole.state_dict())
