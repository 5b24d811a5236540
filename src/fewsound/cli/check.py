"""fewsound check"""

from pathlib import Path

from fewsound.cli.diagnostics import check
from fewsound.data.own import passed_over_in
from fewsound.errors import refuse_all


def run(data: Path) -> None:
    findings = check(data)
    print(findings.table.text().rstrip(), end="\n\n")
    warnings = [*filter(None, [passed_over_in(data)]), *findings.warnings]
    for warning in warnings:
        print(f"warning: {warning}", flush=True)
    refuse_all("problems to mend", findings.errors)
    if not warnings:
        print("no problems found")
