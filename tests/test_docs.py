"""The manual."""

import re

from helpers import ROOT


def test_the_manuals_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("egs/*/*.md"), *ROOT.glob("src/**/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            broken += (
                [f"{page.name}: {name}#{anchor}"] if not target.exists() or (anchor and anchor not in anchors) else []
            )
    assert broken == []
