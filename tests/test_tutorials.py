"""The tutorials' commands run, and print what the pages show.

On a page, a `sh` block is run, a `text` block is the output of the one before it, and a `python` block is saved under
the name in its first line. Words must match. Numbers may differ between processors, so each test gives their limits,
and applies them both to the output and to the page.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, results

NUMBER = r"(?<![\w/.])[-+]?\d+(?:\.\d+)?(?![\w/])"  # but not a part of a name, such as fold1 or bar/000.wav


def masked(text):
    """Without numbers, or the padding that depends on their width."""
    return "".join(" ".join(re.sub(NUMBER, "#", line).split()) + "\n" for line in text.splitlines() if line.strip())


def shows(shown, printed):
    lines = masked(shown).splitlines(keepends=True)
    return re.fullmatch("".join(r"(?:.*\n)*?" if it == "...\n" else re.escape(it) for it in lines), masked(printed))


def follow(page, folder):
    """Do what a page says, up to the part on the reader's own data. Returns the output, and the page's copy of it."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").partition("\n## Use your own")[0]
    programs = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "FEWSOUND_VENV": sys.prefix}
    printed, pairs = "", []
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if language == "python":
            (folder / re.match(r"# (\w+\.py)\n", block)[1]).write_text(block)
        elif language == "sh":
            command = ["bash", "-e", "-o", "pipefail", "-c", block.replace("/path/to/clone", shlex.quote(str(ROOT)))]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{block}\n{done.stderr}"
            printed = done.stdout
        else:
            assert shows(block, printed), f"{page} shows\n{block}\nbut the output is\n{printed}"
            pairs.append((printed, block))
    return ["".join(version) for version in zip(*pairs, strict=True)]


def numbers(start, text):
    """The numbers in the rest of each line that begins with the pattern `start`."""
    return [list(map(float, re.findall(NUMBER, rest))) for rest in re.findall(f"(?m)^{start}(.*)", text)]


def test_shown_output_may_differ_only_in_its_numbers():
    shown = "...\nbar/000.wav  bar  0.9\n"
    assert shows(shown, "first\nbar/000.wav\tbar\t-12\n")
    for wrong in ("bar/000.wav bowl 0.9\n", "bar/001.wav bar 0.9\n", "bar/000.wav bar 0.9\nmore\n", ""):
        assert not shows(shown, wrong)


@pytest.mark.slow
def test_classify(tmp_path):
    for output in follow("tutorials/classify.md", tmp_path):
        [[error, _, low, high, _, clips, folds]] = numbers("Cross-validated error", output)
        assert low < error < min(high, 25) and (clips, folds) == (32, 5)
        assert numbers("cnn shipped", output)[0][0] == pytest.approx(error, abs=0.1)
        assert numbers("forest mfcc", output)[0][0] > error
        assert min(confidence for [confidence] in numbers("new/struck", output)) > 0.5
    assert "<audio" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_detect(tmp_path):
    bowls = [pytest.approx([start, start + 0.5], abs=0.2) for start in (1, 9, 17, 25)]
    for output in follow("tutorials/detect.md", tmp_path):
        assert [event[:2] for event in numbers("checked/tuesday.wav,", output)] == bowls
        assert numbers(r"(?=.*\tbowl$)", output) == 2 * bowls  # the marked label track, and the detected one
        assert numbers("bowl ", output) == [[4, 0, 0, 100, 100, 100, 0]]


@pytest.mark.slow
def test_alarm(tmp_path):
    for output in follow("tutorials/alarm.md", tmp_path):
        assert numbers("Expect false alarms", output)[0][0] < 20
        assert numbers("good.wav", output)[0][1] < 0.975 < numbers("bad.wav", output)[0][1]
        whole, first, second = (alarm[:2] for alarm in numbers(r"(?=[\d.]+\t)", output))
        assert 8 <= whole[0] <= 10 and 16 <= whole[1] <= 18
        assert [*first, *second] == [whole[0], first[1], first[1], whole[1]]
        assert [int(low) < 3000 < int(high) for low, high in re.findall(r"(\d+)-(\d+) Hz", output)] == 4 * [True]


@pytest.mark.slow
def test_compare_and_then_another_system_on_the_saved_draws(tmp_path):
    for output in follow("tutorials/compare.md", tmp_path):
        one, eight = numbers("cnn shipped +procedural", output)
        _, error, _, _, from_none, _, from_none_high, _, from_forest_low, from_forest_high = eight
        assert error < 20 < one[1]
        assert from_none < -20 and from_none_high < 0
        assert from_forest_low < 0 and from_forest_high > -3  # the page reads this interval as undecided
    runs = results(tmp_path / "work")
    assert len(runs) == 40
    tested = sum(int(run["clips"]) for run in runs if (run["pretrain"], run["shots"]) == ("procedural", "8"))

    for output in follow("draws.md", tmp_path):
        [[error, _, clips]] = numbers("%CER", output)
        assert error < 65 and clips == tested  # guessing gives 75
        assert numbers("fold1/train", output) == [[4 * 8]]
