"""The report's verdict, tables and page, from scores that the tests set."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound.data.clip import Clip, grouped
from fewsound.evaluation.results import Condition, Score
from fewsound.evaluation.summary import Summary
from fewsound.report.blocks import Table
from fewsound.report.build import Experiment, Report
from fewsound.report.diagnosis import MOST_MATRIX_CLASSES, Diagnosis
from fewsound.report.examples import spectrogram
from fewsound.report.gallery import BANDS, PLAYED_RATE, Excerpt

CNN = Condition("cnn", "shipped", 5, 256, "procedural", "all", "all")


def corpus(labels=("cat", "dog", "owl"), groups=5, takes=8):
    """Each group has every class, and is a fold of its own."""
    return [
        Clip(f"{label}-{group}-{take}", f"{label}/{group}-{take}.wav", f"room{group}", label, str(group))
        for label in labels
        for group in range(1, groups + 1)
        for take in range(takes)
    ]


def scored(clips, answer, condition=CNN):
    scores = {
        (fold, 1): Score([c.label for c in members], [answer(c) for c in members], [c.group for c in members])
        for fold, members in grouped(clips, "fold").items()
    }
    return Summary(condition, len(scores), scores)


def diagnosed(clips, answer, fewer=(), **options):
    return Diagnosis(scored(clips, answer), fewer, clips, lambda wrong: [tone(300, 0.1)] * len(wrong), **options)


def reported(diagnosis, *others):
    summaries = {summary.condition: summary for summary in (diagnosis.summary, *others)}
    return Report(Experiment("own", "fewsound evaluate", [], summaries, {}, {}, diagnosis))


def dogs_of_one_room_are_owls(clip):
    return "owl" if (clip.label, clip.group) == ("dog", "room2") else clip.label


def test_the_verdict_says_how_good_on_what_what_is_confused_and_what_to_record(tmp_path):
    clips = corpus()
    fewer = [scored(clips, lambda clip: "cat", replace(CNN, shots=16))]
    forest = scored(clips, lambda clip: "cat", CNN.baseline)
    report = reported(diagnosed(clips, dogs_of_one_room_are_owls, fewer), forest)
    verdict = dict(report.verdict)
    assert "right on 93.3%" in verdict["How good"] and "was worse, at 33.3%" in verdict["How good"]
    assert verdict["Tested on"].startswith("120 clips of 3 classes in 5 groups, in 5 folds")
    assert verdict["Worst confusion"] == "'dog' was taken for 'owl' 8 times out of 40, 100% of all errors."
    assert re.match(r"More clips, first of 'dog': .*'room2' stands out.* only 5 groups", verdict["What to record next"])
    assert report.by_group.lines[:2] == [["group", "wrong", "error %"], ["room2", "8 of 24", "33.3"]]
    assert report.recall.rows[1:] == [
        ["dog", "32 of 40", "80.0", "100.0"],
        ["owl", "40 of 40", "100.0", "83.3"],
    ]
    assert report.headline.header == ["model", "CER %", "95% interval", "change from forest"]
    report.write(tmp_path)
    assert (tmp_path / "cer.csv").read_text().startswith("model,pretrain,freeze,shots,")
    for name in ("report.html", "RESULTS.md"):
        page = (tmp_path / name).read_text()
        assert page.index("How good") < page.index("fewsound evaluate") < page.index("Errors by group")


def test_a_model_that_learnt_nothing_is_called_so():
    clips = corpus()
    fewer = [scored(clips, lambda clip: "cat", replace(CNN, shots=16))]
    verdict = dict(reported(diagnosed(clips, lambda clip: "cat", fewer)).verdict)
    assert "not clearly better than always answering 'cat'" in verdict["How good"]
    assert "may not help" in verdict["What to record next"]


def test_a_setting_that_varies_keeps_its_column():
    clips = corpus()
    scratch = scored(clips, lambda clip: "cat", replace(CNN, pretrain="none"))
    header = reported(diagnosed(clips, dogs_of_one_room_are_owls), scratch).headline.header
    assert header == ["model", "pretrain", "CER %", "95% interval", "change from none"]


@pytest.mark.parametrize("labels", [["cat"], ["cat", "<i>dog"]])
def test_a_stored_model_needs_no_curve_or_baseline_and_may_give_other_answers(labels):
    clips = [replace(clip, fold="1", group=clip.id) for clip in corpus(labels, 1, 4)]
    diagnosis = diagnosed(clips, lambda clip: "unknown" if clip.id.endswith("0") else clip.label, stored_model=True)
    report, matrix = reported(diagnosis), diagnosis.matrix()
    assert (matrix.answers[-1], matrix.counts[-1][-2:]) == ("unknown", [3, 1])
    assert "The stored model was right on 75.0%" in report.console()
    assert not re.search("Learning curve|baseline|Errors by group|<i>", report.html())


@given(st.integers(1, 40), st.integers(0, 999))
def test_the_matrix_counts_every_answer_of_the_classes_that_it_shows(classes, seed):
    labels, rng = [f"{number:02}" for number in range(classes)], np.random.default_rng(seed)
    diagnosis = diagnosed(corpus(labels, 2, 2), lambda clip: str(rng.choice([clip.label, rng.choice(labels)])))
    matrix = diagnosis.matrix()
    assert len(matrix.classes) == min(classes, MOST_MATRIX_CLASSES)
    assert all(set(confusion[:2]) <= set(matrix.classes) for confusion in diagnosis.confusions[:1])
    cells = Counter()
    for label, row in zip(matrix.classes, matrix.counts, strict=True):
        assert sum(row) == 4
        cells.update({(label, answer): count for answer, count in zip(matrix.classes, row, strict=False)})
    assert all(diagnosis.summary.answers[pair] == count for pair, count in cells.items())


def test_a_text_table_keeps_numbers_as_formatted_and_text_as_text():
    rows = [["007", "1.50"], ["1e3", "+0.00"], ["a\x1b[2J\nb", 3], ["\x01", "nan"]]
    lines = Table("t", "Title", ["class", "1.0"], rows).text().splitlines()[1:-1]
    expected = [["class", "1.0"], ["007", "1.50"], ["1e3", "+0.00"], [r"a\x1b[2J\nb", "3"], [r"\x01", "nan"]]
    assert [line.split() for line in lines] == expected


def test_a_spectrograms_axes_show_where_the_sound_is():
    samples = np.pad(tone(2000, 1.0), (24 * PLAYED_RATE, 5 * PLAYED_RATE))
    excerpt, band = Excerpt.of(samples), spectrogram(tone(2000), PLAYED_RATE, BANDS).mean(1).argmax()
    assert dict(excerpt.kilohertz)["2"] * BANDS == pytest.approx(band + 0.5, abs=0.6)
    assert 0.4 <= dict(excerpt.seconds)["24"] <= 0.5


def test_equally_common_confusions_are_counted_and_a_constant_column_is_only_in_the_file(tmp_path):
    swapped = {"cat": "dog", "dog": "cat", "owl": "owl"}
    report = reported(diagnosed(corpus(), lambda clip: swapped[clip.label] if clip.fold == "1" else clip.label))
    assert dict(report.verdict)["Worst confusion"].endswith("50% of all errors. 1 other confusion occurred as often.")
    assert "16 clips got a wrong answer." in report.html() and "<th>clips</th>" not in report.html()
    report.write(tmp_path)
    assert "class,clips,right" in (tmp_path / "recall.csv").read_text()
