"""fewsound check"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fewsound.data import splits
from fewsound.data.caveats import caveats
from fewsound.data.clip import Clip, classes_of, grouped, require_classes
from fewsound.data.findings import Finding, warning
from fewsound.data.ingest import ingest
from fewsound.data.leaks import leaks
from fewsound.data.own import labelled_clips, passed_over_in
from fewsound.data.quality import Quality, measure_quality, quality_warnings
from fewsound.data.source import Source
from fewsound.errors import FewsoundError, counted, refuse_all
from fewsound.report.blocks import Table


def run(data: Path) -> None:
    ingested = ingest(Source(labelled_clips(data)), lambda _, *sound: measure_quality(*sound), skip_bad=True)
    clips, screening = ingested.clips, ingested.screening
    findings = [
        *map(warning, filter(None, [passed_over_in(data)])),
        *(Finding("error", f"unreadable: {problem}") for problem in screening.problems),
        *ingested.findings,
        *quality_warnings(clips, ingested.results, set(screening.silent)),
        *(_one_class_findings(data, clips) if len(classes_of(clips)) == 1 else _split_findings(clips)),
    ]
    print(_table(clips, ingested.results).text().rstrip(), end="\n\n")
    warnings = [finding.message for finding in findings if finding.severity == "warning"]
    for message in warnings:
        print(f"warning: {message}", flush=True)
    refuse_all("problems to mend", [finding.message for finding in findings if finding.severity == "error"])
    if not warnings:
        print("no problems found")


def _one_class_findings(data: Path, clips: Sequence[Clip]) -> Iterator[Finding]:
    """Fit the one-class model, because that is how clips unlike the others are found."""
    from fewsound.cli.training_data import fit_to_data  # late: other checks do not need torch

    try:
        yield from fit_to_data(data, clips, None, skip_bad=True).remarks
    except FewsoundError as error:
        yield Finding("error", str(error))


def _split_findings(clips: Sequence[Clip]) -> Iterator[Finding]:
    try:
        require_classes(clips)
        with_folds = splits.with_folds(clips, None, 0)
        yield from (Finding("error", leak) for leak in leaks(with_folds))
        yield from caveats(with_folds)
        for fold in splits.tested_folds(with_folds):
            splits.draw(with_folds, fold, None, 1, 0, 0)
    except FewsoundError as error:
        yield Finding("error", str(error))


def _table(clips: Sequence[Clip], qualities: Mapping[str, Quality]) -> Table:
    rows: list[list[str | int]] = []
    for label, members in sorted(grouped(splits.merge_related_groups(clips), "label").items()):
        lengths = [f"{seconds:.2f}" for seconds in np.quantile([clip.seconds for clip in members], [0, 0.5, 1])]
        rates = " ".join(map(str, sorted({qualities[clip.id].rate for clip in members})))
        rows.append([label, len(members), len(grouped(members, "group")), *lengths, rates])
    header = ["class", "clips", "groups", "shortest s", "median s", "longest s", "rates Hz"]
    return Table("classes", f"{counted(len(clips), 'clip')} in {counted(len(rows), 'class')}", header, rows)
