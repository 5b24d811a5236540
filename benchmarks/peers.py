#!/usr/bin/env python3
"""Time fewsound beside its peers, on the same real audio with the same cores."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from beside_kaldi import BesideKaldi
from plain_envnet import envnet_rows
from ratios import Row, best_of, peak
from timing import FEWSOUND, ROOT, parser, recordings, run

import fewsound
from fewsound import audio
from fewsound.encoders.base import Encoder
from fewsound.encoders.names import parse_name
from fewsound.encoders.registry import load_part
from fewsound.program import program
from fewsound.threads import cores

PARTS = ("fbank", "stage1", "rbm", "dnn", "dbn", "envnet", "own", "classify")
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def fbank_rows(speech: list[Path]) -> Iterator[Row]:
    import librosa
    from lhotse import Fbank, FbankConfig
    from threadpoolctl import threadpool_limits

    sounds = [audio.resample(*audio.read(str(path)), 16000) for path in speech]
    length = sum(map(len, sounds)) / 16000

    def over_all(function: Callable[[audio.Samples], object]) -> Callable[[], object]:
        return lambda: [function(sound) for sound in sounds]

    def with_librosa(sound: audio.Samples, frame: int, shift: int) -> object:
        sizes: dict[str, Any] = {
            "n_fft": 1 << (16 * frame - 1).bit_length(),
            "win_length": 16 * frame,
            "hop_length": 16 * shift,
        }
        return librosa.power_to_db(librosa.feature.melspectrogram(y=sound, sr=16000, n_mels=40, **sizes), top_db=None)

    torch.set_num_threads(1)
    for frame, shift in ((10, 5), (25, 10)):
        lhotse = Fbank(FbankConfig(frame_length=frame / 1000, frame_shift=shift / 1000, num_filters=40, dither=0))
        with threadpool_limits(1):
            ours, *others = best_of(
                over_all(partial(fewsound.fbank, rate=16000, frame_length=frame, frame_shift=shift)),
                over_all(partial(lhotse.extract, sampling_rate=16000)),
                over_all(partial(with_librosa, frame=frame, shift=shift)),
            )
        for peer, theirs in zip(("lhotse", "librosa"), others, strict=True):
            yield Row(f"fbank {frame}/{shift} ms, one thread", peer, ours, theirs, length, "x real time")
    torch.set_num_threads(cores())


def own_rows(clips: Path, folder: Path) -> Iterator[Row]:
    peer = partial(run, sys.executable, ROOT / "benchmarks" / "librosa_forest.py", clips)
    ours, *others = best_of(
        partial(run, FEWSOUND, "train", clips, "--out", folder / "model"), partial(peer, cores()), partial(peer, 1)
    )
    for name, theirs in zip(("librosa, a forest", "the same, in a plain loop"), others, strict=True):
        yield Row(f"{len(recordings(clips))} files to a model", name, ours, theirs)


def classify_rows(clips: Path) -> Iterator[Row]:
    """The peers only embed, whereas fewsound also gives the probabilities."""
    paths = recordings(clips)[::8]
    sounds, labels = [audio.read(str(path)) for path in paths], [path.parent.name for path in paths]
    model = fewsound.SoundClassifier().fit(paths, labels)
    names = {"whisper-base": "openai/whisper-base"}
    if "BIRDNET_MODEL" in os.environ:
        names["BirdNET 2.4"] = f"{ROOT}/benchmarks/birdnet.py:encoder"
    else:
        print("BirdNET: not run; see benchmarks/birdnet.py")

    def embedding(encoder: Encoder) -> Callable[[], object]:
        return lambda: [encoder.embed(*sound) for sound in sounds]

    peers = [embedding(load_part(parse_name(name))) for name in names.values()]
    short = [(samples[np.abs(samples).argmax() :][: rate // 10], rate) for samples, rate in sounds]
    torch.set_num_threads(1)
    ours, brief, *others = best_of(*(partial(model.predict_proba, some) for some in (sounds, short)), *peers)
    torch.set_num_threads(cores())
    for peer, theirs in zip(names, others, strict=True):
        yield Row("Classifying 5 s, one thread", peer, ours, theirs, len(sounds), " clips/s")
    yield Row("Classifying 0.1 s, one thread", "fewsound on 5 s", brief, ours, len(sounds), " clips/s")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options.add_argument("--avx2", action="store_true", help="hold both sides to AVX2, as on an older processor")
    arguments = options.parse_args()
    if arguments.avx2 and not AVX2.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | AVX2)
    for name in [name for name in os.environ if name.startswith("OPENBLAS_") and not (arguments.avx2 and name in AVX2)]:
        del os.environ[name]  # a BLAS kernel that is pinned for other reasons would slow the peers down
    os.environ["OMP_NUM_THREADS"] = str(cores())
    speech = recordings(arguments.corpora / "mini-librispeech")
    with tempfile.TemporaryDirectory() as scratch:
        kaldi = BesideKaldi(speech, Path(scratch))
        parts: dict[str, Callable[[], Iterator[Row]]] = {
            "fbank": partial(fbank_rows, speech),
            "stage1": kaldi.features,
            "rbm": kaldi.rbms,
            "dnn": kaldi.dnn,
            "dbn": kaldi.dbn,
            "envnet": envnet_rows,
            "own": partial(own_rows, arguments.corpora / "esc10", Path(scratch)),
            "classify": partial(classify_rows, arguments.corpora / "esc10"),
        }
        print(f"{cores()} cores; the float32 matrix-multiply peak is {peak(torch.float32) / 1e9:.0f} GFLOP/s")
        print(Row.HEADER, flush=True)
        for name in arguments.only:
            if name in BesideKaldi.PARTS and not kaldi.programs:
                print(f"{name}: not run; install conda-forge's 'kaldi=*=cpu*', and set KALDI_BIN to its bin folder")
                continue
            for row in parts[name]():
                print(row, flush=True)


if __name__ == "__main__":
    with program():
        main()
