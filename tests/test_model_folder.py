"""A model stays whole: across saves, loads, kills, forks and threads."""

import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import RATE, ROOT, knock, knock_corpus

from fewsound import FewsoundError, SoundClassifier
from fewsound.threads import clip_threads

pytestmark = pytest.mark.usefixtures("without_detector")

PROBE = [(knock(300, 9), RATE)]


@pytest.fixture(scope="module")
def models():
    """Two models of one shape that give opposite columns to the probe. A mixture of them names it wrongly."""
    sounds = [(knock(300), RATE), (knock(2100), RATE)]
    return [SoundClassifier().fit(sounds, labels) for labels in (["a_low", "b_high"], ["d_low", "c_high"])]


def is_whole(folder):
    return SoundClassifier.load(folder).predict(PROBE)[0].endswith("low")


def test_weights_of_another_model_are_refused(models, tmp_path):
    for name, model in zip("ab", models, strict=True):
        model.save(tmp_path / name)
    shutil.copy(tmp_path / "b/weights.safetensors", tmp_path / "a")
    with pytest.raises(FewsoundError, match=r"weights\.safetensors is damaged or belongs to another model"):
        SoundClassifier.load(tmp_path / "a")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("earlier", ["none", "format 1", "format 2"])
def test_a_save_that_stops_at_any_rename_leaves_the_old_model_or_the_new(earlier, models, tmp_path, monkeypatch):
    replace, outcomes = Path.replace, set()
    for allowed in itertools.count():
        folder, calls = tmp_path / str(allowed), itertools.count()
        if earlier == "format 1":
            shutil.copytree(ROOT / "tests/stored/shipped-0.3.0/model", folder)
        elif earlier == "format 2":
            models[0].save(folder)

        def stopping(source, target, allowed=allowed, calls=calls):
            if next(calls) == allowed:
                raise Killed
            return replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            try:
                models[1].save(folder)
                break
            except Killed:
                pass
        if earlier != "none" or (folder / "model.json").exists():
            outcomes.add(SoundClassifier.load(folder).predict(PROBE)[0])
        models[1].save(folder)
        assert all(path.suffix in (".json", ".safetensors") for path in folder.glob("[!.]*"))
    assert outcomes == {"none": {"d_low"}, "format 1": {"low", "d_low"}, "format 2": {"a_low", "d_low"}}[earlier]


def test_loads_during_two_saves_are_whole(models, tmp_path):
    models[0].save(tmp_path)
    stop, failures = threading.Event(), []

    def keep_saving(model):
        try:
            while not stop.wait(0.1):
                model.save(tmp_path)
        except Exception as error:
            failures.append(error)

    writers = [threading.Thread(target=keep_saving, args=(model,)) for model in models]
    for writer in writers:
        writer.start()
    try:
        assert all(is_whole(tmp_path) for _ in range(12))
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    assert not failures


def load_and_fit(folder):
    fitted = SoundClassifier().fit([(knock(300), RATE), (knock(900), RATE)], ["low", "mid"])
    sys.exit(0 if is_whole(folder) and fitted.predict(PROBE)[0] == "low" else 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_load_and_fit(models, tmp_path):
    models[0].save(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        torch.randn(1 << 20).exp()  # starts OpenMP's threads, which the child will not have
        child = multiprocessing.get_context("fork").Process(target=load_and_fit, args=(tmp_path,), daemon=True)
        child.start()
        child.join(60)
    finally:
        torch.set_num_threads(threads)
    assert child.exitcode == 0


def test_unfinished_work_does_not_block_another_thread(models):
    answers, threads = [], torch.get_num_threads()
    with clip_threads():
        other = threading.Thread(target=lambda: answers.extend(models[0].predict(PROBE)), daemon=True)
        other.start()
        other.join(60)
        assert answers == ["a_low"]
    assert torch.get_num_threads() == threads


@pytest.mark.slow
def test_train_saves_although_nobody_reads_its_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    program = [sys.executable, "-u", "-c", "from fewsound.cli import main; main()"]
    subprocess.run([*program, "train", knock_corpus(tmp_path / "clips"), "--out", tmp_path / "model"], stdout=writer)
    os.close(writer)
    assert is_whole(tmp_path / "model")


def test_floats_on_a_24_bit_scale_train_and_save(tmp_path):
    sounds = [(knock(hertz, take) * np.float32(2**23), RATE) for hertz in (300, 2100) for take in range(2)]
    SoundClassifier().fit(sounds, ["low", "low", "high", "high"]).save(tmp_path)
    assert is_whole(tmp_path)
    assert SoundClassifier.load(tmp_path).is_known(sounds).all()
