"""`fewsound detect` on files, archives and streams, and `evaluate --model` on annotated recordings.

Most tests use a stand-in for the model, whose events are known exactly. Those at the end use a real one.
"""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import RATE, knocking, save

from fewsound.cli import main
from fewsound.data.annotations.scan_record import file_digest
from fewsound.data.own import annotated_recordings, labelled_clips, passed_over_in
from fewsound.detection.anomalies import Anomaly
from fewsound.detection.differences import Difference
from fewsound.detection.events import Event
from fewsound.model.encoder_model import EncoderModel

SLOW_RATE = 1000
LOUD, SOFT = '"loud" <b>', "-6 dB"  # labels that a table, a page or a spreadsheet could misread


class RunDetector:
    """Reports each run of samples that are not zero, with its height as the confidence."""

    def __init__(self, rate, threshold):
        self.rate, self.threshold = rate, 0.5 if threshold is None else threshold
        self.position, self.start, self.height = 0, None, 0

    def push(self, samples):
        events = []
        for sample in samples:
            if sample and self.start is None:
                self.start, self.height = self.position, round(float(sample), 2)
            elif not sample:
                events += self.finish()
            self.position += 1
        return events

    def finish(self):
        start, self.start = self.start, None
        if start is None or self.height < self.threshold:
            return []
        return [Event(start / self.rate, self.position / self.rate, LOUD if self.height > 0.8 else SOFT, self.height)]


class StandIn:
    classes, detector, stream_alarm, training_set = (SOFT, LOUD), True, None, None

    def __init__(self):
        self.scans = 0

    def stream(self, rate, threshold=None, warn=None):
        return RunDetector(rate, threshold)

    def detect(self, rate, blocks, threshold=None, warn=None):
        self.scans += 1
        detector = self.stream(rate, threshold)
        for block in blocks:
            yield from detector.push(block)
        yield from detector.finish()


def runs(*events, seconds=5):
    samples = np.zeros(seconds * SLOW_RATE, np.float32)
    for start, end, height in events:
        samples[round(start * SLOW_RATE) : round(end * SLOW_RATE)] = height
    return samples


A = [(1.0, 1.5, LOUD), (3.0, 3.25, SOFT)]
B = [(2.0, 2.5, LOUD)]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes `model` and `night`, with a.wav and pond/b.wav, in the current folder."""
    model = StandIn()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(EncoderModel, "load", lambda *_: model)
    monkeypatch.setattr("fewsound.cli.detect.interrupt_on_termination", lambda: None)
    Path("model").mkdir()
    Path("model/model.json").write_text("1")
    save(Path("night/a.wav"), runs((1, 1.5, 0.9), (3, 3.25, 0.6), (4, 4.5, 0.3)), SLOW_RATE)
    save(Path("night/pond/b.wav"), runs((2, 2.5, 0.9)), SLOW_RATE)
    return model


def read_back(data):
    return {
        r.path.resolve().name: [(e.start, e.end, e.label) for e in r.events] for r in annotated_recordings(Path(data))
    }


def test_one_file_prints_a_label_track_or_json(stand_in, command):
    assert command("detect", "model", "night/a.wav") == f"1.000\t1.500\t{LOUD}\n3.000\t3.250\t{SOFT}\n"
    lines = command("detect", "model", "night/a.wav", "--json", "--threshold", 0.2).splitlines()
    assert len(lines) == 3 and json.loads(lines[2]) == {"start": 4, "end": 4.5, "label": SOFT, "confidence": 0.3}


def test_several_files_are_named_on_every_line(stand_in, command):
    assert command("detect", "model", "night").splitlines()[2] == f"night/pond/b.wav\t2.000\t2.500\t{LOUD}"
    rows = list(csv.DictReader(io.StringIO(command("detect", "model", "night", "night/a.wav", "--format", "csv"))))
    assert [row["label"] for row in rows] == [LOUD, f"'{SOFT}", LOUD]
    table = list(csv.DictReader(io.StringIO(command("detect", "model", "night", "--format", "raven")), delimiter="\t"))
    assert [row["Annotation"] for row in table] == [LOUD, f"'{SOFT}", LOUD]
    assert [table[2][name] for name in ("Selection", "Begin Time (s)", "File Offset (s)")] == ["3", "7.000", "2.000"]


@pytest.mark.parametrize("format", ["raven", "csv"])
def test_a_printed_table_of_several_files_is_read_back(stand_in, command, format):
    Path("all.txt").write_text(command("detect", "model", "night", "--format", format))
    assert read_back("all.txt") == {"a.wav": A, "b.wav": B}
    assert [clip.label for clip in labelled_clips(Path("all.txt"))] == [LOUD, SOFT, LOUD]


@pytest.mark.parametrize("out", ["found", "night", "night/found"])
@pytest.mark.parametrize("format", ["audacity", "raven", "csv"])
def test_corrected_detections_are_kept_and_train_as_they_are(stand_in, command, format, out):
    command("detect", "model", "night", "--out", out, "--format", format)
    assert read_back(out) == {"a.wav": A, "b.wav": B}
    (file,) = (path for path in Path(out).glob("a.*") if path.suffix != ".wav")
    file.write_text(corrected := re.sub("'?" + SOFT, "frog", file.read_text()).replace("3.25", "3.75"))
    assert "1 kept as edited" in command(
        "detect", "model", "night", "--out", out, "--format", format, "--threshold", 0.1
    )
    assert file.read_text() == corrected
    assert read_back(out) == {"a.wav": [A[0], (3, 3.75, "frog")]}
    assert "1 recording are detections that were not edited" in passed_over_in(Path(out))
    assert all(Path(clip.audio).is_file() for clip in labelled_clips(Path(out)))


def test_a_correction_under_another_name_replaces_the_detections_even_after_a_move(stand_in, command):
    Path("before").mkdir()
    shutil.move("night", "before")
    command("detect", "model", "before/night", "--out", "before/found")
    Path("before/found/a_corrected.txt").write_text("1\t2\tfrog\n")
    shutil.copy(detections := next(Path("before/found").rglob("b.txt")), detections.with_stem("b_checked"))
    shutil.move("before", "after")
    assert read_back("after/found") == {"a.wav": [(1, 2, "frog")], "b.wav": B}
    assert all(Path(clip.audio).is_file() for clip in labelled_clips(Path("after/found")))


def test_a_rerun_scans_only_what_changed(stand_in, command):
    def scanned(*options):
        before = stand_in.scans
        command("detect", "model", "night", "--out", "found", *options)
        return stand_in.scans - before

    assert [scanned(), scanned()] == [2, 0]
    save(Path("night/a.wav"), runs(seconds=2), SLOW_RATE)
    assert scanned() == 1 and Path("found/a.txt").read_text() == ""
    Path("found/pond/b.txt").unlink()
    assert scanned() == 1
    Path("model/model.json").write_text("2")
    assert [scanned(), scanned("--threshold", 0.7), scanned("--threshold", 0.7)] == [2, 2, 0]


def test_files_of_the_user_and_of_other_recordings_are_never_replaced(stand_in, command):
    Path("night/a.txt").write_text("my notes")
    assert "night/a.txt: kept" in command("detect", "model", "night", "--out", "night")
    assert Path("night/a.txt").read_text() == "my notes"
    save(Path("day/b.wav"), runs(), SLOW_RATE)
    assert "of another recording" in command("detect", "model", "day", "--out", "night/pond", fails=True)
    assert read_back("night/pond") == {"b.wav": B}


def test_a_moved_archive_is_up_to_date_but_a_new_one_with_its_names_replaces_nothing(stand_in, command):
    command("detect", "model", "night", "--out", "found")
    shutil.move("night", "moved")
    assert "2 already up to date" in command("detect", "model", "moved", "--out", "found")
    save(Path("next/a.wav"), runs(seconds=2), SLOW_RATE)
    assert "of another recording" in command("detect", "model", "next", "--out", "found", fails=True)
    assert len(Path("found/a.txt").read_text().splitlines()) == len(A)


def test_files_that_are_not_audio_are_named(stand_in, capsys):
    Path("night/pond/c.xyz").touch()
    main(["detect", "model", "night"])
    assert "not taken for audio: *.xyz (1)" in capsys.readouterr().err


def test_recordings_that_differ_only_in_suffix_get_a_file_each(stand_in, command):
    save(Path("night/a.flac"), runs((2, 2.5, 0.9)), SLOW_RATE)
    command("detect", "model", "night", "--out", "found")
    assert read_back("found") == {"a.flac": B, "a.wav": A, "b.wav": B}


def test_a_damaged_file_gives_the_events_reached_and_stops_no_other(stand_in, command):
    Path("night/a.wav").write_bytes(Path("night/a.wav").read_bytes()[:-5000])
    Path("night/junk.wav").write_text("not audio")
    assert re.match(
        f"1.000\t1.500\t{LOUD}\nerror: night/a.wav: ", command("detect", "model", "night/a.wav", fails=True)
    )
    for _ in range(2):
        printed = command("detect", "model", "night", "gone.wav", "--out", "found", fails=True)
        assert all(f"\n  {name}: " in printed for name in ("night/a.wav", "night/junk.wav", "gone.wav"))
    assert read_back("found") == {"a.wav": A[:1], "b.wav": B}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("night --threshold 50", "from 0 to 1"),
        ("night --format audacity", "--out"),
        ("night --cmd slurm", "needs --out"),
        ("night/a.wav --rate 8000", "raw samples"),
        ("- night", "only input"),
        ("night --out night/a.wav", "must be a folder"),
        ("model", "holds no audio"),
    ],
)
def test_mistaken_options(stand_in, command, arguments, message):
    assert message in command("detect", "model", *arguments.split(), fails=True)


def test_ctrl_c_on_a_named_pipe_prints_the_event_in_progress(stand_in, command, monkeypatch):
    def interrupted_push(self, samples, push=RunDetector.push):
        if self.position + len(samples) == 5 * SLOW_RATE:
            signal.raise_signal(signal.SIGINT)
        return push(self, samples)

    monkeypatch.setattr(RunDetector, "push", interrupted_push)
    previous, raw = signal.signal(signal.SIGINT, signal.default_int_handler), runs((1, 2, 0.9), (4, 5, 0.6)) * 32768
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[raw.astype("<i2").tobytes()], daemon=True).start()
    printed = command("detect", "model", "pipe", "--rate", SLOW_RATE, fails=True)
    signal.signal(signal.SIGINT, previous)
    assert printed == f"1.000\t2.000\t{LOUD}\n4.000\t5.000\t{SOFT}\n130"


def test_raw_samples_without_a_rate_are_refused_with_the_remedy(stand_in, command):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[bytes(4000)], daemon=True).start()
    assert "need --rate" in command("detect", "model", "pipe", fails=True)


def table_rows(printed):
    return {cells[0]: cells[1:] for cells in (re.split(r"\s\s+", line) for line in printed.splitlines())}


def test_event_scores_by_class_and_threshold_with_a_report(stand_in, command):
    Path("night/a.txt").write_text(f"1\t1.4\t{LOUD}\n4\t4.5\t{SOFT}\n0\t0.5\tcat\n")
    Path("night/pond/b.txt").write_text("0\t1\tannotated\n")
    printed = command("evaluate", "night", "--model", "model", "--report", "r.html")
    rows = table_rows(printed)
    assert rows["(all)"] == rows["0.5"] == ["1", "1", "1", "50.0", "50.0", "50.0", "600.0"]
    assert (rows[LOUD][:3], rows["0.3"][:3], rows["0.7"][:3]) == (["1", "0", "0"], ["2", "0", "1"], ["1", "1", "0"])
    assert "no such class: cat (1)" in printed
    page = Path("r.html").read_text()
    assert page.count("<audio") == page.count("<img") == 2 and LOUD not in page and "&lt;b&gt;" in page


def test_recordings_that_the_model_was_trained_on_are_named_and_left_out(stand_in, command):
    Path("night/a.txt").write_text(f"1\t1.5\t{LOUD}\n")
    Path("night/pond/b.txt").write_text(f"2\t2.5\t{LOUD}\n")
    stand_in.training_set = SimpleNamespace(recording_digests={file_digest(Path("night/a.wav"))})
    printed = command("evaluate", "night", "--model", "model")
    assert re.search(r"Left out 1 recording .*: a.wav\n", printed) and table_rows(printed)["(all)"][0] == "1"
    for arguments, hits in ((["night", "--allow-leaks"], "2"), (["night/a.wav"], "1")):
        printed = command("evaluate", *arguments, "--model", "model")
        assert re.search(r"too high.*: a.wav\n", printed) and table_rows(printed)["(all)"][0] == hits


@pytest.fixture
def alarm(stand_in):
    """Turns the stand-in into an alarm that finds one abnormal stretch in any recording."""
    anomaly = Anomaly(1, 2, "unknown", 0.99, (Difference(200, 400, 1.25, 1.75, 12.0),))
    stand_in.classes = ["running"]
    stand_in.stream_alarm = SimpleNamespace(label="running", head=SimpleNamespace(threshold=0.95))
    stand_in.detect = lambda rate, blocks, threshold, warn: [anomaly] * bool(list(blocks))


def test_an_alarm_says_how_the_sound_differs(alarm, command):
    detect, described = ("detect", "model", "night/a.wav"), "200-400 Hz is 12 dB louder from 1.25 to 1.75 s"
    assert command(*detect, "--format", "audacity") == "1.000\t2.000\tunknown\n"
    assert command(*detect) == f"1.000\t2.000\tunknown\t{described}\n"
    (difference,) = json.loads(command(*detect, "--json"))["differences"]
    assert difference == {"low_hz": 200, "high_hz": 400, "start": 1.25, "end": 1.75, "decibels": 12}
    for options in ([], ["--format", "raven"], ["--format", "csv"]):
        Path("a.txt").write_text(printed := command(*detect, *options))
        assert described in printed and read_back("a.txt") == {"a.wav": [(1, 2, "unknown")]}


def test_an_alarm_is_scored_against_faults_of_any_label(alarm, command):
    Path("night/a.txt").write_text("1\t2\tgrinding\n2\t3\trunning\n3\t4\tsqueal\n")
    rows = table_rows(command("evaluate", "night", "--model", "model"))
    assert rows["unknown"][:3] == ["1", "1", "0"] and "threshold" not in rows


def test_annotations_that_cannot_be_scored(stand_in, command):
    Path("night/a.txt").write_text("1\t2\tcat\n")
    assert "no annotated label is a class" in command("evaluate", "night/a.wav", "--model", "model", fails=True)
    Path("night/a.txt").write_text(f"60\t61\t{LOUD}\n")
    Path("night/pond/b.txt").write_text(f"2\t2.5\t{LOUD}\n")
    assert "annotated up to 61 s" in command("evaluate", "night", "--model", "model", fails=True)
    assert table_rows(command("evaluate", "night", "--model", "model", "--skip-bad"))["(all)"][:3] == ["1", "0", "0"]


@pytest.mark.slow
def test_the_whole_job_with_a_real_model(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("first.txt").write_text(knocking(Path("first.wav"), 0))
    tracks = {name: knocking(Path(f"night/{name}.wav"), seed) for seed, name in enumerate("ab", 1)}
    assert "Cross-validated error" in command("train", "first.wav", "--out", "model")

    command("detect", "model", "night", "--out", "found")
    launcher = Path("run.pl")  # the part of Kaldi's that the scan needs: JOB=1:N LOG COMMAND...
    launcher.write_text(
        '#!/bin/bash\nwhile [[ $1 != JOB=* ]]; do shift; done; n=${1##*:}; log=$2; shift 2; mkdir -p "${log%/*}"\n'
        'for j in $(seq "$n"); do bash -c "${*//JOB/$j}" > "${log//JOB/$j}" 2>&1 & done; wait\n'
    )
    launcher.chmod(0o755)
    assert "Scanned 2" in command(
        "detect", "model", "night", "--out", "spread", "--cmd", launcher.absolute(), "--nj", 2
    )
    assert read_back("spread") == read_back("found")
    assert "2 already up to date" in command("detect", "model", "night", "--out", "spread")

    live = [sys.executable, "-c", "from fewsound.cli import main; main()", "detect", "model", "-"]
    with subprocess.Popen(live, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as listener:
        listener.stdin.write(Path("night/a.wav").read_bytes()[: 2 * 6 * RATE])
        listener.stdin.flush()
        assert listener.stdout.readline().decode() == Path("found/a.txt").read_text().splitlines(True)[0]
        listener.send_signal(signal.SIGTERM)
        assert listener.wait(60) == 130

    command("train", "found", "--out", "next")
    for name, track in tracks.items():
        Path(f"night/{name}.txt").write_text(track)
    assert float(table_rows(command("evaluate", "night", "--model", "model"))["(all)"][5]) >= 90
    assert "trained on: a.wav, b.wav" in command("evaluate", "night", "--model", "next")
