"""Intervals, summaries and the report."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, tone
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fewsound.data.clip import Clip
from fewsound.data.splits import Draw
from fewsound.evaluation import intervals
from fewsound.evaluation.results import Condition, Run, Score
from fewsound.evaluation.scoring import evaluate
from fewsound.evaluation.summary import change_from, summarise
from fewsound.recipe.settings import read_yaml
from fewsound.report import papers
from fewsound.report.build import Experiment, Report
from fewsound.report.diagnosis import Diagnosis

PUBLISHED = read_yaml(ROOT / "conf" / "published.yaml")
CONDITION = Condition("dnn", "6x2048", 6, 2048, "self", 0, "all")


def score(errors, clips=100, **validation):
    return Score(["a"] * clips, ["b"] * errors + ["a"] * (clips - errors), list(map(str, range(clips))), **validation)


def summaries(scores):
    runs = {Run(condition, "1", 1): result for condition, result in scores.items()}
    return summarise(list(runs), runs)


@pytest.mark.parametrize(
    ("errors", "clips", "low", "high"), [(42, 1496, 2.08, 3.77), (0, 10, 0, 27.75), (5, 5, 56.55, 100)]
)
def test_one_run_of_independent_clips_has_wilsons_interval(errors, clips, low, high):
    cer = summaries({CONDITION: score(errors, clips)})[CONDITION].cer
    assert (cer.value, cer.low, cer.high) == pytest.approx((100 * errors / clips, low, high), abs=0.01)


def test_copies_of_clips_or_of_runs_do_not_narrow_the_interval():
    wrong, groups = np.array([score(20).wrong], float), score(20).groups
    once = vars(intervals.error_rate([(wrong, groups)]))
    assert vars(intervals.error_rate([(np.tile(wrong, 3), groups * 3)])) == pytest.approx(once)
    assert vars(intervals.error_rate([(np.tile(wrong, (10, 1)), groups)])) == pytest.approx(once)


def test_uneven_folds_count_by_their_clips():
    runs = {
        Run(CONDITION, "1", 1): score(9, 11),
        Run(CONDITION, "2", 1): score(0, 4),
        Run(CONDITION, "2", 2): score(0, 4),
    }
    assert summarise(list(runs), runs)[CONDITION].cer.value == pytest.approx(100 * 9 / 15)


def test_no_errors_on_few_recordings_prove_little():
    assert intervals.error_rate([(np.zeros((1, 200)), list("abcde") * 40)]).high == pytest.approx(43.4, abs=0.1)


def test_intervals_cover_the_truth_when_recordings_and_draws_both_vary():
    rng, groups, covered = np.random.default_rng(0), np.arange(40).repeat(2), []
    for _ in range(400):
        rates, changes = [], []
        for fold in range(5):
            chance = 0.4 + rng.uniform(-0.25, 0.25, 40).repeat(2) + rng.uniform(-0.1, 0.1, (3, 1))
            one, other = (rng.random((3, 80)) < chance - gain for gain in (0, 0.05))
            rates.append((one * 1.0, (groups + 100 * fold).astype(str)))
            changes.append((other * 1.0 - one, rates[-1][1]))
        rate, change = intervals.error_rate(rates), intervals.difference(changes)
        covered.append((rate.low < 40 < rate.high, change.low < -5 < change.high))
    assert (np.mean(covered, 0) > 0.93).all()


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    none = replace(CONDITION, pretrain="none")
    found = summaries({none: score(50), CONDITION: score(42)})
    change = change_from(none, found[CONDITION], found)
    assert found[CONDITION].cer.high > found[none].cer.value
    assert change.value == pytest.approx(-8)
    assert change.high < 0
    assert change_from(none, found[none], found) is None


def test_table_3_chooses_on_validation_and_labels_the_oracle():
    wsj = replace(CONDITION, pretrain="wsj")
    found = summaries(
        {
            CONDITION: score(10),
            wsj: score(8, valid_clips=9, valid_errors=1, valid_loss=2.0),
            replace(wsj, freeze=1): score(7, valid_clips=9, valid_errors=1, valid_loss=3.0),
            replace(wsj, freeze=2): score(5, valid_clips=9, valid_errors=2),
        }
    )
    (row,) = papers.transfer(found, PUBLISHED["rwcp"]).rows
    assert row == ["6x2048", "wsj", "10.00 (5.68)", "8.00", "20.00", "5.00 (2.81)", "50.00 (50.53)", "2"]
    assert papers.depth_by_width(found, PUBLISHED["rwcp"]).rows == [[6, "10.00 (5.68)"]]


def test_table_1_has_the_published_values_and_marks_incomplete_cells():
    one = Condition("se-envnet2", "full", 12, 4096, "pcolor50", 0, 1)
    runs = [Run(replace(one, shots=shots), "1", repeat) for shots in (8, 1, 2) for repeat in (1, 2)]
    table = papers.few_shot(summarise(runs, {run: score(40) for run in runs[:3]}), PUBLISHED["esc10"])
    assert table.rows == [["se-envnet2 full", "pcolor50", "60.00* [1/2] (51.60)", "-* [0/2] (62.75)", "60.00 (80.45)"]]
    assert "incomplete" in table.footer


def test_labels_stay_text(tmp_path):
    label = "=<b>a|b</b>_&"
    found = summaries({CONDITION: Score([label, "x"], ["x", "x"], ["1", "2"])})
    clips = [Clip(name, f"{name}.wav", name, name, "1") for name in (label, "x")]
    diagnosis = Diagnosis(
        found[CONDITION], [], [*clips, *(replace(c, fold="train") for c in clips)], lambda _: [tone(300)]
    )
    Report(Experiment("own", "./run.sh", [label], found, {Run(CONDITION, "1", 1): [1, 2]}, {}, diagnosis)).write(
        tmp_path
    )
    assert "<b>a" not in (tmp_path / "report.html").read_text()
    assert r"| =\<b\>a\|b\</b\>\_\& | 1 of 1 |" in (tmp_path / "RESULTS.md").read_text()
    assert r"\_\& & 1 of 1" in (tmp_path / "per_class.tex").read_text()
    with (tmp_path / "confusions.csv").open() as file:
        assert list(csv.reader(file))[1][1:] == [f"'{label}", "x", "1"]


def test_a_win_on_each_of_six_speakers_is_significant():
    gains = np.array([10, 12, 14, 16, 18, 20])
    outcomes = -(np.arange(50) < gains[:, None]).reshape(1, -1).astype(float)
    change = intervals.difference([(outcomes, np.repeat(list("abcdef"), 50))])
    reference = stats.ttest_1samp(-2.0 * gains, 0).confidence_interval()
    assert (change.value, change.low, change.high) == pytest.approx((-30, *reference), abs=0.1)


@pytest.mark.parametrize("sizes", [[50] * 6, [5, 10, 20, 40, 75, 150]])
def test_intervals_cover_the_truth_with_few_speakers(sizes):
    rng, groups, covered = np.random.default_rng(0), np.repeat(list("abcdef"), sizes), []
    for _ in range(400):
        one, other = (rng.random((1, 300)) < rng.beta(a, 10 - a, 6).repeat(sizes) for a in (5, 2))
        rate = intervals.error_rate([(one * 1.0, groups)])
        change = intervals.difference([(other * 1.0 - one, groups)])
        covered.append((rate.low < 50 < rate.high, change.low < -30 < change.high))
    assert (np.mean(covered, 0) > 0.92).all()


def test_one_group_or_no_disagreement_is_not_certainty():
    assert intervals.difference([(np.array([[0.0, 1, 1]]), list("aaa"))]).low == -100
    assert intervals.difference([(np.zeros((1, 200)), list("abcde") * 40)]).high == pytest.approx(39.2, abs=0.1)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9), st.integers(0, 5)), min_size=1, max_size=12))
def test_copies_of_any_clips_never_narrow_an_interval(rows):
    def estimates(most):
        clips = [
            Clip(f"{number}-{copy}", "", str(group), "ab"[wrong], digest=str(number))
            for number, (wrong, copies, group) in enumerate(rows)
            for copy in range(min(copies, most))
        ]
        folds = [(np.array([[clip.label == "b" for clip in clips]], float), Draw([], [], clips).test_groups)]
        return intervals.error_rate(folds), intervals.difference(folds)

    for once, copied in zip(estimates(1), estimates(9), strict=True):
        assert copied.low <= once.low + 1e-9
        assert copied.high >= once.high - 1e-9


@pytest.mark.parametrize("mark", ["digest", "original", "source", "series"])
def test_a_scored_model_counts_related_files_once(mark):
    def interval(files):
        names = [(f"{sound}-{number}", sound) for sound in range(8) for number in range(files)]
        clips = [Clip(name, name, name, "a", **{"digest": name, mark: str(sound)}) for name, sound in names]
        result = evaluate(lambda tested: np.ones((len(tested), 1)), Draw([], [], clips), ["a"])
        return summaries({CONDITION: result})[CONDITION].cer

    assert interval(4) == interval(1)
    assert interval(4).high == pytest.approx(32.4, abs=0.1)
