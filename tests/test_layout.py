"""The structure that docs/development.md describes."""

import ast
import re

from helpers import ROOT

LAYERS = [
    "errors limits files hashing config threads program",
    "audio",
    "data",
    "features synthesis",
    "models",
    "training",
    "scoring",
    "report",
    "classifier",
    "recipe commands",
    "cli",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def test_imports_run_one_way():
    package, upwards = ROOT / "src/fewsound", []
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = HEIGHTS[path.relative_to(package).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fewsound"):
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upwards += [f"{path.name}: {name}" for name in names if HEIGHTS.get(name, 0) > own]
    assert upwards == []


def test_the_manuals_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/*.md"), *ROOT.glob("src/*/*/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            broken += (
                [f"{page.name}: {name}#{anchor}"] if not target.exists() or (anchor and anchor not in anchors) else []
            )
    assert broken == []
