#!/usr/bin/env python3
"""Time features, an RBM and a DNN beside Kaldi's programs, on the same audio and threads, reading included."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from fewsound import audio
from fewsound.data.folders import unlabelled
from fewsound.data.inventory import measure
from fewsound.features import cmvn
from fewsound.features.archive import ARK, read_index, write_archive
from fewsound.features.extract import extract_clips
from fewsound.features.frames import FrameStream
from fewsound.features.options import FbankOptions
from fewsound.models.dnn import Dnn
from fewsound.models.nnet1 import export_nnet1
from fewsound.models.settings import DnnShape
from fewsound.models.store import Model
from fewsound.recipe.settings import Settings
from fewsound.training.backprop import Backprop
from fewsound.training.checkpoint import Checkpoint
from fewsound.training.rbm import Rbm

ROOT = Path(__file__).resolve().parents[1]
CLASSES = 50
CPU = torch.device("cpu")


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def benchmark(source: Path, kaldi: Path, threads: int, folder: Path) -> None:
    torch.set_num_threads(threads)
    limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    # A BLAS kernel that is pinned for other reasons would slow Kaldi down.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")} | limits

    def run(command: str) -> None:
        program, *words = command.split()
        subprocess.run([kaldi / program, *words], cwd=folder, env=environment, check=True, capture_output=True)

    conf = Settings.load(ROOT, "rwcp", None).dnn
    options = FbankOptions.read(conf.fbank)
    for number, clip in enumerate(unlabelled(source)):
        audio.write(folder / "wav" / f"{number}.wav", audio.resample(*audio.read(clip.audio), 16000), 16000)
    clips = measure(unlabelled(folder / "wav"), {})
    (folder / "wav.scp").write_text("".join(f"{clip.id} {clip.audio}\n" for clip in clips))
    (folder / "fbank.conf").write_text(options.as_conf().replace("--vtln-warp=1.0\n", ""))

    def features() -> None:
        write_archive(folder, options.columns, ((clip.id, item) for clip, item in extract_clips(clips, options)))

    features()
    index = read_index(folder)
    rows = list(index.values())

    def compare(name: str, ours: Callable[[], object], theirs: str) -> None:
        mine, peer = (sum(map(len, rows)) / seconds(work) for work in (ours, partial(run, theirs)))
        print(f"{name:24} fewsound {mine:10,.0f} frames/s   Kaldi {peer:10,.0f}   ratio {mine / peer:.2f}", flush=True)

    compare("WAV to ark, dither 1", features, "compute-fbank-feats --config=fbank.conf scp:wav.scp ark:kaldi.ark")

    labels = [number % CLASSES for number in range(len(rows))]
    posteriors = (f"{key} {f'[ {label} 1 ] ' * index[key].height}\n" for key, label in zip(index, labels, strict=True))
    (folder / "targets").write_text("".join(posteriors))
    normalisation = cmvn.mean_and_scale(cmvn.accumulate(rows, options.columns))
    stream = partial(FrameStream, rows, labels, normalisation, conf.context, conf.pretrain.buffer_frames, CPU)
    dnn = Dnn(DnnShape(bands=options.columns, context=conf.context, layers=3, units=512), CLASSES)
    dnn.initialise(dnn.random_layers(0), *map(torch.from_numpy, normalisation))
    export_nnet1(Model(dnn, options, list(map(str, range(CLASSES)))), folder / "whole.nnet")
    run("nnet-copy --remove-last-components=8 whole.nnet transform.nnet")
    run("nnet-copy --remove-first-components=3 whole.nnet dnn.nnet")
    common = "--use-gpu=no --feature-transform=transform.nnet --momentum=0.5"

    def rbm(units: int) -> None:
        settings = conf.pretrain.model_copy(update={"epochs": 1})
        Rbm(dnn.shape.inputs, units, [], settings, 0, CPU).train(stream(), Checkpoint())

    for units in (512, 2048):
        sizes = f"<InputDim> {dnn.shape.inputs} <OutputDim> {units}"
        (folder / "proto").write_text(f"<Rbm> {sizes} <VisibleType> gauss <HiddenType> bern <ParamStddev> 0.05\n")
        run("nnet-initialize proto rbm.nnet")
        rates = "--minibatch-size=128 --learn-rate=0.005 --l2-penalty=0.0002"
        command = f"rbm-train-cd1-frmshuff {common} {rates} rbm.nnet ark:{ARK} out.nnet"
        compare(f"Gaussian RBM 520x{units}", partial(rbm, units), command)

    learner = Backprop(dnn, conf.finetune.model_copy(update={"max_epochs": 1}), 0)
    command = f"nnet-train-frmshuff {common} --learn-rate=0.0003 ark:{ARK} ark:targets dnn.nnet out.nnet"
    compare("DNN 3x512", lambda: learner.train(stream(), None, 0, Checkpoint()), command)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a folder of audio; ten minutes are enough")
    parser.add_argument("kaldi", type=Path, help="the folder of Kaldi's programs")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(arguments.audio.resolve(), arguments.kaldi.resolve(), arguments.threads, Path(scratch))
