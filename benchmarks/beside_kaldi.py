"""Stages of run.sh, with all their start-up, beside the Kaldi programs that do the same."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import torch
import yaml
from ratios import Row, best_of
from timing import ROOT, RUN, repeated, run, seconds

from fewsound import audio
from fewsound.data.kaldi_dir import read_table, write_table
from fewsound.features import cmvn
from fewsound.features.archive import read_index
from fewsound.features.options import FbankOptions
from fewsound.files import write_csv
from fewsound.methods.dbn.network import Dnn
from fewsound.methods.dbn.nnet1 import export_nnet1
from fewsound.methods.dbn.settings import DnnShape
from fewsound.model.network_model import NetworkModel
from fewsound.threads import cores

INPUTS, CLASSES = 520, 10
FBANK = ROOT / "conf" / "fbank.conf"
COMMON = "--use-gpu=no --momentum=0.5"


class BesideKaldi:
    PARTS = ("stage1", "rbm", "dnn", "dbn")

    def __init__(self, speech: list[Path], folder: Path) -> None:
        self.speech, self.folder = speech, folder
        found = shutil.which("compute-fbank-feats", path=os.environ.get("KALDI_BIN"))
        self.programs = Path(found).absolute().parent if found else None

    def kaldi(self, command: str) -> None:
        name, *words = command.split()
        run(f"{self.programs}/{name}", *words, cwd=self.folder)

    def recipe(self, settings: dict[str, object], options: str) -> None:
        (self.folder / "my.yaml").write_text(yaml.safe_dump(settings))
        run(RUN, "--config", "my.yaml", "--device", "cpu", "--model", "dnn", *options.split(), cwd=self.folder)

    @cached_property
    def wavs(self) -> list[Path]:
        paths = [self.folder / "wav" / f"{number:05d}.wav" for number in range(len(self.speech))]
        for source, path in zip(self.speech, paths, strict=True):
            audio.write(path, audio.resample(*audio.read(str(source)), 16000), 16000)
        return paths

    def features(self) -> Iterator[Row]:
        """fewsound also writes CMVN statistics and checksums."""
        yield from self._features(5, (1, 0))
        yield from self._features(20, (0,))

    def _features(self, hours: int, dithers: tuple[int, ...]) -> Iterator[Row]:
        shutil.rmtree(self.folder / "long", ignore_errors=True)
        links, jobs = repeated(self.wavs, hours, self.folder / "long"), range(cores())
        for job in jobs:
            write_table(self.folder / f"{job}.scp", {link.stem: link for link in links[job :: len(jobs)]})
        settings: dict[str, object] = {"demo": {"clips_per_class": 2}, "dnn": {"fbank": "fbank.conf"}}
        stages = f"--work stage1 --pretrain long --nj {len(jobs)} --stop-stage 1"

        def theirs() -> None:
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(
                    pool.map(
                        self.kaldi, (f"compute-fbank-feats --config=fbank.conf scp:{n}.scp ark:{n}.ark" for n in jobs)
                    )
                )

        def clear() -> None:
            shutil.rmtree(self.folder / "stage1/data/folder_long/fbank_16000", ignore_errors=True)
            for ark in self.folder.glob("*.ark"):
                ark.unlink()
            os.sync()

        for dither in dithers:
            (self.folder / "fbank.conf").write_text(f"{FBANK.read_text()}--dither={dither}\n")
            self.recipe(settings, stages)
            mine, peer = best_of(partial(self.recipe, settings, f"{stages} --stage 1"), theirs, before=clear)
            yield Row(f"Stage 1, {hours} hours, dither {dither}", "compute-fbank-feats", mine, peer)

    @cached_property
    def frames(self) -> int:
        """Prepares both sides. The labels are arbitrary, and one clip of each is held out, as run.sh needs a test."""
        rows = [(path, n % CLASSES, "1" if n < CLASSES else "train") for n, path in enumerate(self.wavs)]
        write_csv(self.folder / "speech.csv", [("path", "label", "fold"), *rows])
        self.recipe({}, "--data speech.csv --work work --stop-stage 1")
        data = self.folder / "work" / "data" / "own"
        folds, labels, places = (read_table(data / name) for name in ("utt2fold", "utt2label", "feats.scp"))
        index = {key: rows for shard in data.glob("fbank_16000/*") for key, rows in read_index(shard).items()}
        index = {key: rows for key, rows in index.items() if folds[key] == "train"}
        write_table(self.folder / "train.scp", {key: places[key] for key in index})
        write_table(self.folder / "targets", {key: f"[ {labels[key]} 1 ] " * index[key].height for key in index})
        dnn = Dnn(DnnShape(bands=40, context=6, layers=3, units=512), CLASSES)
        normalisation = cmvn.mean_and_scale(cmvn.accumulate(index.values(), 40))
        dnn.initialise(dnn.random_layers(0), *map(torch.from_numpy, normalisation))
        export_nnet1(
            NetworkModel(dnn, FbankOptions.read(FBANK), list(map(str, range(CLASSES)))), self.folder / "whole.nnet"
        )
        self.kaldi("nnet-copy --remove-last-components=8 whole.nnet stack0.nnet")
        self.kaldi("nnet-copy --remove-first-components=3 whole.nnet random.nnet")
        self.kaldi("nnet-copy --remove-first-components=9 whole.nnet output.nnet")
        return sum(map(len, index.values()))

    def _train(self, options: str, rbm_epochs: int, epochs: int) -> float:
        shutil.rmtree(self.folder / "work" / "exp", ignore_errors=True)
        dnn = {"valid_share": 0, "pretrain": {"epochs": rbm_epochs}, "finetune": {"max_epochs": epochs}}
        return seconds(partial(self.recipe, {"dnn": dnn}, f"--data speech.csv --work work {options}"))

    def _kaldi_rbm(self, below: int, units: int, epochs: int) -> None:
        """Trains the layer on top of stack<below>.nnet, and adds it to make the next stack."""
        inputs, kind, rate = (units, "bern", 0.08) if below else (INPUTS, "gauss", 0.005)
        sizes = f"<InputDim> {inputs} <OutputDim> {units}"
        (self.folder / "proto").write_text(f"<Rbm> {sizes} <VisibleType> {kind} <HiddenType> bern <ParamStddev> 0.05\n")
        self.kaldi("nnet-initialize proto start.rbm")
        rates = f"--minibatch-size=128 --learn-rate={rate} --l2-penalty=0.0002 --num-iters={epochs}"
        files = f"--feature-transform=stack{below}.nnet start.rbm scp:train.scp done.rbm"
        self.kaldi(f"rbm-train-cd1-frmshuff {COMMON} {rates} {files}")
        self.kaldi("rbm-convert-to-nnet done.rbm layer.nnet")
        self.kaldi(f"nnet-concat stack{below}.nnet layer.nnet stack{below + 1}.nnet")

    def _kaldi_dnn(self, start: str, epochs: int) -> None:
        for epoch in range(epochs):
            files = (
                f"--feature-transform=stack0.nnet scp:train.scp ark:targets {'dnn.nnet' if epoch else start} dnn.nnet"
            )
            self.kaldi(f"nnet-train-frmshuff {COMMON} --minibatch-size=256 --learn-rate=0.0003 {files}")

    def rbms(self) -> Iterator[Row]:
        for units, epochs in ((512, 5), (2048, 2)):
            frames = epochs * self.frames
            ours = self._train(f"--pretrain self --layers 1 --units {units} --stage 2 --stop-stage 2", epochs, 1)
            theirs = seconds(partial(self._kaldi_rbm, 0, units, epochs))
            work = f"Gaussian RBM 520x{units}, {epochs} epochs"
            yield Row(work, "rbm-train-cd1-frmshuff", ours, theirs, frames, " frames/s", 10 * INPUTS * units * frames)

    def dnn(self, epochs: int = 5) -> Iterator[Row]:
        """fewsound also grows the baseline's forest."""
        frames = epochs * self.frames
        ours = self._train("--pretrain none --layers 3 --units 512 --stage 3 --stop-stage 3", 1, epochs)
        theirs = seconds(partial(self._kaldi_dnn, "random.nnet", epochs))
        work = f"DNN 3x512, {epochs} epochs"
        yield Row(work, "nnet-train-frmshuff", ours, theirs, frames, " frames/s", frames * _backprop_operations(3))

    def dbn(self, layers: int = 6, epochs: int = 2) -> Iterator[Row]:
        def chained() -> None:
            for below in range(layers):
                self._kaldi_rbm(below, 512, 1)
            self.kaldi(f"nnet-copy --remove-first-components=3 stack{layers}.nnet dbn.nnet")
            self.kaldi("nnet-concat dbn.nnet output.nnet start.nnet")
            self._kaldi_dnn("start.nnet", epochs)

        sizes = [INPUTS * 512] + [512 * 512] * (layers - 1)
        stacking = sum(10 * size + 2 * sum(sizes[:below]) for below, size in enumerate(sizes))
        operations = self.frames * (stacking + epochs * _backprop_operations(layers))
        ours = self._train(f"--pretrain self --layers {layers} --units 512 --stage 2 --stop-stage 3", 1, epochs)
        work = f"DBN {layers}x512, an epoch a layer, then {epochs} of fine-tuning"
        yield Row(work, "the same programs, chained", ours, seconds(chained), operations=operations)


def _backprop_operations(layers: int) -> int:
    return 4 * INPUTS * 512 + 6 * 512 * (512 * (layers - 1) + CLASSES)
