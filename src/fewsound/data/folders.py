"""Finding audio in folder trees."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fewsound import audio
from fewsound.data.clip import Clip, file_clip
from fewsound.errors import FewsoundError, refuse_all

IGNORED_PREFIXES = (".", "__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def walk(root: Path) -> Iterator[Path]:
    """Every file under `root`, in a fixed order, through links, without hidden files and system folders."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        folders[:] = sorted(
            name for name in folders if not name.startswith(IGNORED_PREFIXES) and not _is_link_to_ancestor(here, name)
        )
        yield from (here / name for name in sorted(files) if not name.startswith("."))


def _is_link_to_ancestor(folder: Path, name: str) -> bool:
    return (folder / name).is_symlink() and folder.resolve().is_relative_to((folder / name).resolve())


def audio_files(root: Path) -> list[Path]:
    """The files under `root` with an audio or video suffix. Named pipes are left out, as opening one could hang."""
    return [path for path in walk(root) if path.suffix.lower() in audio.SUFFIXES and not path.is_fifo()]


def other_files(root: Path) -> str:
    """A remark that counts, by suffix, the files that `audio_files` leaves out; empty if there are none."""
    kinds = Counter(f"*{path.suffix}" for path in sorted(set(walk(root)) - set(audio_files(root))))
    return f"{root}: not taken for audio: {', '.join(f'{kind} ({n})' for kind, n in kinds.items())}" if kinds else ""


def passed_over(root: Path) -> str:
    """A remark on files that were not taken for audio, and on folders without any; empty if there are none."""
    paths = [path.relative_to(root) for path in walk(root)]
    kinds = Counter(
        f"{p.parts[0]}/*{p.suffix}" for p in paths if len(p.parts) > 1 and p.suffix.lower() not in audio.SUFFIXES
    )
    folders = {path.name for path in root.iterdir() if path.is_dir() and not path.name.startswith(IGNORED_PREFIXES)}
    empty = sorted(folders - {path.parts[0] for path in paths if path.suffix.lower() in audio.SUFFIXES})
    remarks = {"not taken for audio": [f"{kind} ({n})" for kind, n in kinds.items()], "folders without audio": empty}
    return "; ".join(f"{what}: {', '.join(names)}" for what, names in remarks.items() if names)


def by_stem(root: Path) -> dict[str, Path]:
    """The audio under `root` by lower-case name without suffix, for a corpus whose names are unique."""
    return {path.stem.lower(): path for path in audio_files(root)}


def unlabelled(root: Path) -> list[Clip]:
    """A clip without a label for each audio file under `root`."""
    return [file_clip(path, path.relative_to(root).as_posix()) for path in audio_files(root)]


def _split_names(names: set[str]) -> list[str]:
    """The names that look like splits, if there are two or more. On its own, "train" may well be a class."""
    pattern = r"(fold|split)[\W_]*\d+|(train(ing)?|test(ing)?|val(id(ation)?)?|eval(uation)?|dev)([\W_]*set)?"
    named = sorted(name for name in names if re.fullmatch(pattern, name.lower()))
    return named if len(named) > 1 else []


def class_folders(root: Path) -> list[Clip]:
    """Clips labelled by the folder directly under `root` that holds them. Without such folders, `root` is one class."""
    paths = [path.relative_to(root) for path in audio_files(root)]
    if all(len(path.parts) == 1 for path in paths):
        return [file_clip(root / path, path.name, label=root.resolve().name) for path in paths]
    refuse_all(f"audio in {root} outside any class folder", [str(path) for path in paths if len(path.parts) == 1])
    if named := _split_names({path.parts[0] for path in paths}):
        raise FewsoundError(
            f"the folders {', '.join(named)} in {root} look like splits, not classes; "
            "give a CSV with path, label and fold"
        )
    return [file_clip(root / path, path.as_posix(), label=path.parts[0]) for path in paths]
