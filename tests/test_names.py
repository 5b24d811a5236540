"""Odd names work, in any locale, and never act as commands, markup or formulas."""

import csv
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import ROOT, knock, results, run_sh, save, tone, write_config
from hypothesis import given
from hypothesis import strategies as st

from fewsound import FewsoundError, SoundClassifier, audio
from fewsound.files import write_csv
from fewsound.model.loading import load_model

LABELS = ["=1+1", "<img src=x>", 'it\'s "é" 猫', "$(touch ran); `touch ran`"]
ASCII = {"LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def clips(tmp_path):
    folder = tmp_path / 'my "clips" $x'
    for number, label in enumerate(LABELS):
        for take, name in enumerate(["same.WAV", "-a b.Flac", "| touch ran; #.wav"]):
            save(folder / label / name, knock(300 * 1.7**number, 10 * number + take))
        for litter in (f"{label}/._same.WAV", f"{label}/.DS_Store", f"__MACOSX/{label}/same.WAV"):
            (folder / litter).parent.mkdir(parents=True, exist_ok=True)
            (folder / litter).write_bytes(b"\0\5\26\7")
    save(folder / LABELS[0] / "<script>.wav", knock(300 * 1.7, 99))  # wrong, so that the report names it
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes).get("src", "data:")[:5]))

    def handle_data(self, text):
        self.texts.add(text)


@pytest.mark.slow
def test_a_recipe_runs_from_an_odd_checkout_in_an_ascii_locale(clips, tmp_path):
    checkout, work = tmp_path / "l'été $HOME 猫", tmp_path / 'w `touch ran` "é"'
    checkout.mkdir()
    for name in ("run.sh", "path.sh", "cmd.sh", "utils", "steps", "local", "conf"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, checkout / name)
    arguments = ["--data", clips, "--work", work, "--config", write_config(tmp_path / "my.yaml"), "--model", "cnn dnn"]
    environment = os.environ | ASCII | {"FEWSOUND_VENV": sys.prefix}
    run_sh(*arguments, "--layers", 1, script=checkout / "run.sh", cwd=tmp_path, env=environment)
    assert sum(int(row["clips"]) for row in results(work, "baseline")) == 13
    assert not list(tmp_path.rglob("ran"))
    page = Page(work / "exp/report.html")
    assert {*LABELS, f"{LABELS[0]}/<script>.wav"} <= page.texts
    assert {source for _, source in page.tags} == {"data:"} and "script" not in dict(page.tags)
    assert not re.search(r"(?<!\\)<img", (work / "exp/RESULTS.md").read_text(encoding="utf-8"))
    tables = [path.read_text(encoding="utf-8") for path in work.rglob("*.csv")]
    cells = {cell for table in tables for row in csv.reader(io.StringIO(table)) for cell in row}
    assert "'=1+1" in cells and not any(cell.startswith(("=", "+", "@")) for cell in cells)


@pytest.mark.slow
def test_the_commands_keep_names_and_labels_in_an_ascii_locale(clips, tmp_path):
    subprocess.run(["fewsound", "train", clips, "--out", tmp_path / "model"], env=os.environ | ASCII, check=True)
    new = save(tmp_path / "new\tline\n.wav", knock(300 * 1.7**2, 50))
    piped = shutil.copy(new, tmp_path / "touch ran |")

    def classified(*words):
        classify = ["fewsound", "classify", tmp_path / "model", *words]
        return subprocess.run(classify, env=os.environ | ASCII, cwd=tmp_path, capture_output=True, check=True).stdout

    assert json.loads(classified(piped.name, "--json"))["label"] == LABELS[2]
    assert classified(new.name).split(b"\t")[:2] == [rb"new\tline\n.wav", LABELS[2].encode()]
    assert not list(tmp_path.rglob("ran"))


@given(st.lists(st.text('=+-@ ;,"\t\r\na1', max_size=6), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_line(tmp_path_factory, cells, separator):
    write_csv(path := tmp_path_factory.mktemp("csv") / "a.csv", [cells])
    with path.open(newline="") as file:
        found = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert [cell for cell in found if cell.lstrip().startswith(tuple("=+-@"))] == []


class Trap:
    """Makes a folder if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_in_a_model_folder_is_not_opened(tmp_path):
    model = shutil.copytree(ROOT / "tests/stored/format1/dnn", tmp_path / "model")
    (model / "weights.safetensors").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(FewsoundError, match="damaged"):
        SoundClassifier.load(model)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_in_an_ark_is_not_opened(experiment, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    (folder / "feats.ark").write_bytes(b"a PKL" + pickle.dumps(Trap(tmp_path / "ran")))
    (folder / "feats.scp").write_text(f"a {folder}/feats.ark:2\nb mkdir {tmp_path}/ran |\n")
    (folder / "wav.scp").write_text(
        "".join(f"{key} {save(folder / f'{key}.wav', tone(99, seed=ord(key)))}\n" for key in "ab")
    )
    experiment(pretrain=folder, folds=1, stop_stage=1)
    shutil.copy(folder / "feats.ark", experiment.work / "data/folder_theirs/fbank_16000/1")
    experiment(pretrain=folder, folds=1)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("changes", [{"units": 10**7}, {"layers": 10**9}, {"bands": "x"}])
def test_a_false_description_is_refused_without_being_built(tmp_path, changes):
    model = shutil.copytree(ROOT / "tests/stored/format1/dnn", tmp_path / "model")
    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | {"shape": description["shape"] | changes}))
    with pytest.raises(FewsoundError, match=r"does not fit|layers|bands"):
        load_model(model)


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "other.wav", np.ones(999) / 2)
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(FewsoundError, match="not in a supported"):
        audio.read("a.wav")
