#!/usr/bin/env python3
"""ESC-50, in today's layout (audio/ and meta/esc50.csv) or the original one (a numbered folder per class)."""

import re
from pathlib import Path

from fewsound.data.clip import Clip, file_clip
from fewsound.data.download import Archive, file_checksum
from fewsound.data.folders import audio_files, by_stem
from fewsound.data.label_table import find_rows
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

COMMIT = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6"
TABLE_SHA256 = "ca660da60191a97de289983a05821c9382d852a38a2ba8428980816b68cf6246"  # of meta/esc50.csv at that commit
LAYOUT = "meta/esc50.csv with audio/, or class folders such as '001 - Dog bark'"
ORIGINAL = re.compile(r"/(?P<number>\d{3}) - (?P<label>[^/]+)/[1-5]-\d+-[A-Za-z]\.\w+$")
# The original ESC-10 numbers its folders from 001; the original ESC-50 has these ten among its own.
ESC10_FOLDERS = {"101", "102", "201", "202", "203", "301", "302", "409", "501", "502"}


def esc_clips(root: Path, esc10: bool) -> list[Clip]:
    if rows := find_rows(root, "esc50.csv", ("filename", "fold", "category", "esc10")):
        files = by_stem(root)
        wanted = [
            (Path(row["filename"]).stem.lower(), row) for row in rows if not esc10 or row["esc10"].lower() == "true"
        ]
        return [_clip(files[stem], row["category"], row["fold"]) for stem, row in wanted if stem in files]
    return [
        _clip(path, match["label"], path.name[0])
        for path in audio_files(root)
        if (match := ORIGINAL.search(path.as_posix()))
        and (esc10 if match["number"] < "100" else not esc10 or match["number"] in ESC10_FOLDERS)
    ]


def _clip(path: Path, label: str, fold: str) -> Clip:
    """A name begins <fold>-<source recording>-, and takes of one source form a group."""
    return file_clip(path, path.stem, "-".join(path.stem.split("-")[:2]), label, fold)


def find(root: Path, settings: CorpusSettings) -> Listing:
    return Listing("ESC-50", esc_clips(root, esc10=False), 2000)


def check_download(root: Path) -> str | None:
    """GitHub regenerates the zip of a commit with other bytes, so the table and its clips are checked instead."""
    table = next(root.glob("*/meta/esc50.csv"), None)
    if table is None:
        return "it has no meta/esc50.csv"
    if (found := file_checksum(table, "sha256")) != TABLE_SHA256:
        return f"meta/esc50.csv has the SHA-256 checksum {found}, not {TABLE_SHA256}"
    names = [row["filename"] for row in find_rows(root, "esc50.csv", ("filename",))]
    missing = [name for name in names if not (table.parents[1] / "audio" / name).is_file()]
    return f"{len(missing):,} of its {len(names):,} clips are missing, such as {missing[0]}" if missing else None


ARCHIVE = Archive("esc50", f"https://github.com/karolpiczak/ESC-50/archive/{COMMIT}.zip", check=check_download)
CORPUS = Corpus("esc50", LAYOUT, find, lambda settings: ARCHIVE, trusted=True)

if __name__ == "__main__":
    CORPUS.main()
