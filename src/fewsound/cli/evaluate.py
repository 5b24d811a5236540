"""fewsound evaluate"""

from pathlib import Path

from fewsound.cli.experiment import cross_validation
from fewsound.files import require_replaceable, write_text
from fewsound.report.build import Report


def run(data: Path, report: Path | None, seed: int, encoder: Path | None, skip_bad: bool, allow_leaks: bool) -> None:
    if report:
        require_replaceable(report, ".html", ".htm")
    built = Report(cross_validation(data, encoder, seed, skip_bad, allow_leaks))
    print(built.text(), built.recall.text(), built.learning_curve.note, sep="\n")
    if report:
        write_text(report, built.html())
        print(f"Report: {report}")
