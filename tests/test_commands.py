"""check, train, evaluate, classify and export."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
from helpers import KNOCKS, RATE, ROOT, knock, knock_corpus, results, run_stages, save, tone

from fewsound import SoundClassifier, audio

pytestmark = pytest.mark.usefixtures("without_detector")


@pytest.fixture
def clips(tmp_path):
    return knock_corpus(tmp_path / "clips")


def listed(clips, **columns):
    """A CSV of the clips, with a column for each function of a clip's path."""
    paths = sorted(clips.glob("*/*"))
    rows = [[f"{p.parent.name}/{p.name}", p.parent.name, *(str(value(p)) for value in columns.values())] for p in paths]
    (clips / "list.csv").write_text("\n".join(",".join(row) for row in [["path", "label", *columns], *rows]))
    return clips / "list.csv"


def test_check_passes_clean_clips(command, clips):
    printed = command("check", clips)
    assert re.search(r"low +4 +4 +0.40 +0.40 +0.40 +16000", printed)
    assert printed.endswith("no problems found\n")


def test_check_names_every_fault_at_once(command, clips):
    (clips / "low/broken.wav").write_bytes(b"RIFF")
    (clips / "low/notes.txt").touch()
    save(clips / "low/mute.wav", np.zeros(RATE))
    save(clips / "mid/loud.wav", (20 * knock(KNOCKS["mid"], 9)).clip(-1, 1))
    save(clips / "mid/halved.wav", (20 * knock(KNOCKS["mid"], 8)).clip(-1, 1) / 2)
    shutil.copy(clips / "mid/0.wav", clips / "high/same.wav")
    save(clips / "low/again.flac", np.pad(audio.resample(knock(KNOCKS["low"], 1), RATE, 44100), 999) / 3, 44100)
    printed = command("check", clips, fails=True)
    expected = [
        r"unreadable: .*broken.wav",
        r"low/\*.txt \(1\)",
        r"silent: .*mute.wav",
        r"clipped: .*loud.wav",
        r"clipped: .*halved.wav",
        r"duplicates with different labels: high/same.wav and .*mid/0.wav",
        r"duplicates: .*low/1.wav and .*low/again.flac",
    ]
    assert [pattern for pattern in expected if not re.search(pattern, printed)] == []
    assert (printed.count("clipped:"), printed.count("duplicates")) == (2, 3)


def test_check_finds_a_recording_on_both_sides(command, clips):
    save(clips / "low/1.wav", knock(KNOCKS["low"], 0) / 2, subtype="PCM_24")
    printed = command("check", listed(clips, fold=lambda path: int(path.stem) % 2), fails=True)
    assert re.search(r"both sides of a split: .*low/0.wav \(fold 0\) and .*low/1.wav \(fold 1\)", printed)


@pytest.mark.parametrize(("stored", "clue"), [(8000, "sample rate"), (RATE, "bandwidth")])
def test_check_finds_a_class_with_a_recorder_of_its_own(command, clips, stored, clue):
    for path in clips.glob("mid/*"):
        save(path, audio.resample(audio.resample(*audio.read(str(path)), 8000), 8000, stored), stored)
    (warning,) = re.findall("warning: .*", command("check", clips))
    assert re.search(rf"the {clue} alone tells classes apart \(high, low: \d+ Hz; mid: \d+", warning)


def test_train_then_classify_without_the_data(command, clips, tmp_path):
    assert "error: 0.0% (95% interval 0.0 to 24.2; 0 of 12" in command("train", clips, "--out", tmp_path / "model")
    paths = sorted(clips.glob("*/*"))
    in_python = SoundClassifier().fit(paths, [path.parent.name for path in paths])
    shutil.rmtree(clips)
    model = shutil.move(tmp_path / "model", tmp_path / "moved")
    new = [
        save(tmp_path / "new" / f"é {label}.FLAC", knock(KNOCKS[label], 50), format="FLAC") for label in sorted(KNOCKS)
    ]
    lines = [json.loads(line) for line in command("classify", model, tmp_path / "new", "--json").splitlines()]
    assert [(line["path"], line["label"]) for line in lines] == list(zip(map(str, new), sorted(KNOCKS), strict=True))
    assert [line["confidence"] for line in lines] == pytest.approx(in_python.predict_proba(new).max(1), abs=1e-3)
    strange = save(tmp_path / "strange.wav", tone(5000, 2))
    printed = command("classify", model, "missing.wav", strange, new[0], "--unknown", fails=True)
    assert [line.split("\t")[1] for line in printed.splitlines()[:2]] == ["unknown", "high"]
    assert "missing.wav: no such file" in printed


def test_train_says_why_there_is_no_estimate(command, clips, tmp_path):
    printed = command("train", listed(clips, group=lambda path: path.parent.name), "--out", tmp_path / "model")
    assert "No estimate of the error: no clips can be held out" in printed
    assert list(SoundClassifier.load(tmp_path / "model").classes_) == sorted(KNOCKS)


def test_copies_cannot_flatter_the_estimate(command, tmp_path):
    for number in range(16):
        sound = knock(300 * 1.15**number, number)
        for name in ("a.wav", "b.flac"):
            save(tmp_path / "clips" / "xy"[number % 2] / f"{number}{name}", sound / len(name))
    printed = command("train", tmp_path / "clips", "--out", tmp_path / "model")
    assert float(re.search(r"error: ([\d.]+)%", printed)[1]) > 15  # a copy in training would make it 0


def test_nothing_is_written_over_or_from_bad_clips(command, clips, tmp_path):
    assert "not a model" in command("train", clips, "--out", clips, fails=True)
    assert "left alone" in command("evaluate", clips, "--report", clips / "low/0.wav", fails=True)
    for name in ("low/a.wav", "mid/b.m4a"):
        (clips / name).write_bytes(b"no sound")
    assert re.search(r"(?s)a\.wav.*b\.m4a", command("train", clips, "--out", tmp_path / "model", fails=True))
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_evaluate_and_the_recipe_write_the_same_report(command, clips, tmp_path):
    (clips / "low").rename(clips / "<b>&low")
    save(clips / "mid" / '"><i>.wav', knock(KNOCKS["high"], 9))
    command("evaluate", clips, "--report", tmp_path / "report.html")
    run_stages(tmp_path / "work", data=clips, stop_stage=5)
    mine, recipes = (
        (tmp_path / name).read_text().partition("<h2>")[2] for name in ("report.html", "work/exp/report.html")
    )
    assert re.sub('src="[^"]*"', "", mine) == re.sub('src="[^"]*"', "", recipes)
    assert mine.count("<audio") == sum(int(row["errors"]) for row in results(tmp_path / "work")) > 0
    assert "<b>mid</b> taken for <b>high</b>" in mine
    assert not re.search('<i>|<b>&low|src="(?!data:)', mine)


@pytest.mark.slow
def test_onnxruntime_alone_gives_the_same_probabilities(command, clips, tmp_path):
    command("train", clips, "--out", tmp_path / "model")
    command("export", tmp_path / "model", "--onnx", tmp_path / "out" / "model.onnx")
    (file,) = (tmp_path / "out").iterdir()
    assert str(ROOT).encode() not in file.read_bytes()
    session, model = onnxruntime.InferenceSession(file), SoundClassifier.load(tmp_path / "model")
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["labels"]), metadata["sample_rate"]) == (list(model.classes_), "16000")
    between = np.pad(knock(520, 1) + knock(1500, 2), (777, 30000))
    batches = [[[0.1]], [knock(500)[:800]], [np.tile(between, 9)], [between, between[::-1] / 50, 0 * between]]
    for batch in (np.array(batch, np.float32) for batch in batches):
        (probabilities,) = session.run(["probabilities"], {"waveform": batch})
        assert probabilities == pytest.approx(model.predict_proba([(row, RATE) for row in batch]), abs=1e-3)


def test_a_recipes_dnn_classifies_but_does_not_detect(command, tmp_path):
    model, clip = ROOT / "tests/stored/format1/dnn", save(tmp_path / "a.wav", tone(300))
    assert command("classify", model, clip).split("\t")[1] == "low"
    assert "needs a cnn" in command("detect", model, clip, fails=True)


def test_overlapping_segments_are_never_split(command, tmp_path):
    rows = ["path,label,group,start,end"]
    for label, hertz in KNOCKS.items():
        save(tmp_path / f"{label}.wav", tone(hertz, 5))
        rows += [f"{label}.wav,{label},{label}{start},{start},{start + 2}" for start in range(3)]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    assert "overlapping segments count as one" in command("train", tmp_path / "list.csv", "--out", tmp_path / "model")
    (tmp_path / "list.csv").write_text("\n".join(row for row in rows if ",1,3" not in row))
    printed = command("train", tmp_path / "list.csv", "--out", tmp_path / "model")
    assert re.search(r"parts of one file lie in different folds.*\nCross-validated", printed)


def test_train_tells_of_what_it_passed_over_or_doubts(command, clips, tmp_path):
    (clips / "empty").mkdir()
    shutil.copy(clips / "mid/0.wav", save(clips / "Mid/other.wav", knock(1500)).with_name("same.wav"))
    quiet = save(clips / "quiet/0.wav", np.zeros(RATE))
    printed = command("train", clips, "--out", tmp_path / "model")
    expected = [
        "without audio: empty",
        "different labels: Mid/same.wav and mid/0.wav",
        "case: Mid, mid",
        "1 silent clip",
    ]
    assert [words for words in expected if words not in printed] == []
    assert "\tquiet\t" in command("classify", tmp_path / "model", quiet)
    assert len({path.stat().st_mode for path in (tmp_path / "model").iterdir()}) == 1
    assert "columns not used: session" in command("check", listed(clips, session=lambda path: 1))


def test_folds_that_cannot_be_used_are_an_error_but_cost_no_model(command, clips, tmp_path):
    shutil.rmtree(clips / "high")
    table = listed(clips, fold=lambda path: path.parent.name)
    assert "fewer than two classes" in command("check", table, fails=True)
    assert "Saved the model" in command("train", table, "--out", tmp_path / "model")


def test_takes_of_a_clean_hum_are_not_copies(command, tmp_path):
    time = np.arange(2 * RATE) / RATE
    for take, (hertz, phase) in enumerate((hertz, phase) for hertz in (50, 120) for phase in (0, 0.003, 0.011)):
        hum = sum(np.sin(2 * np.pi * hertz * k * (time + phase)) / k for k in range(1, 9)) / 4
        save(
            tmp_path / str(hertz) / f"{take}.wav", hum + 0.001 * np.random.default_rng(take).standard_normal(len(time))
        )
    assert "duplicates" not in command("check", tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("weights.safetensors", None, "is missing"),
        ("encoder.safetensors", "cut", "is damaged"),
        ("model.json", '{"network": ["cnn"]}', "is incomplete"),
        ("model.json", "{", "not a model folder"),
    ],
)
def test_a_damaged_model_is_named_and_can_be_replaced(command, clips, tmp_path, name, content, message):
    command("train", clips, "--out", model := tmp_path / "model")
    (model / name).write_text(content) if content else (model / name).unlink()
    assert message in command("classify", model, clips, fails=True)
    command("train", clips, "--out", model)
    assert len(command("classify", model, clips).splitlines()) == 12
