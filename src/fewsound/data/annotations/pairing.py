"""Finding annotation files, and the recording that each belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path

from fewsound import audio
from fewsound.data import label_table
from fewsound.data.annotations import tables
from fewsound.data.annotations.recordings import Annotations
from fewsound.data.annotations.scan_record import ScanRecord, is_unedited
from fewsound.data.annotations.tables import Annotation
from fewsound.data.folders import walk
from fewsound.errors import FewsoundError, counted, refuse_all

# What may stand between a recording's name and the suffix of its annotation file, as in a.Table.1.selections.txt.
_ADDITION = re.compile(
    r"(\.[a-z][^.]*(\.[^.]+)*)?\.selections?(\.table)?([._ -]\w+)?"
    r"|([._ -]+(labels?|label track|annotations?|annotated|events|detections"
    r"|audacity|raven|corrected|reviewed|checked))*"
)


def read_annotations(source: Path) -> Annotations | None:
    """The annotated recordings of a folder, an annotation file or one recording; None if `source` is other data.

    Other data are class folders, a Kaldi data directory, a CSV without times, and a recording without annotations.
    """
    if source.is_dir():
        return None if (source / "wav.scp").exists() else _of_folder(source)
    if not source.is_file():
        return None
    if _is_audio(source):
        return _of_recording(source)
    if tables.layout_of(source) in (None, "empty"):
        return None
    pairs = list(_Recordings(source.parent).pair(source))
    spans = {(annotation.start, annotation.end) for pair in pairs for annotation in pair.annotations}
    return None if spans == {(0, inf)} else _collect(pairs, source.parent, [])


@dataclass(frozen=True)
class _Pair:
    """The annotations that one file holds for one recording."""

    file: Path
    recording: Path
    annotations: Sequence[Annotation]
    by_name: bool  # whether the file is named after the recording
    remark: str


def _is_audio(path: Path) -> bool:
    return path.suffix.lower() in audio.SUFFIXES


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in tables.SUFFIXES and not path.name.startswith(".") and path.is_file()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _by_name(recordings: Iterable[Path]) -> dict[str, list[Path]]:
    """Recordings under their names, with and without the suffix."""
    index = defaultdict(list)
    for path in dict.fromkeys(recordings):
        for name in {_folded(path.name), _folded(path.stem)}:
            index[name].append(path)
    return index


class _Recordings:
    """Looks up recordings under a root folder, and those that `detect --out` has recorded there."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    @cached_property
    def anywhere(self) -> dict[str, list[Path]]:
        return _by_name(filter(_is_audio, walk(self.root)))

    def beside(self, file: Path) -> dict[str, list[Path]]:
        folder = file.parent
        if folder not in self._folders:
            here = sorted(path for path in folder.iterdir() if _is_audio(path) and not path.name.startswith("."))
            scanned = (record.find_recording(output) for output, record in ScanRecord.all_in(folder))
            self._folders[folder] = _by_name(scanned) | _by_name(here)
        return self._folders[folder]

    def namesakes(self, file: Path, index: dict[str, list[Path]]) -> list[Path]:
        """The recordings with the longest name that `file` is named after."""
        stem = _folded(file.stem)
        lengths = (n for n in range(len(stem), 0, -1) if stem[:n] in index and _ADDITION.fullmatch(stem[n:]))
        found = index[stem[:length]] if (length := next(lengths, 0)) else []
        return [path for path in found if file.name.startswith(path.stem)] or found

    def pair(self, file: Path) -> Iterator[_Pair]:
        """Read an annotation file, and find each of its recordings."""
        table, namesakes = tables.read_annotation_file(file), self.namesakes(file, self.beside(file))
        names = table.by_recording.keys() - {""}
        found = {name: self._listed(file, name, namesakes if len(names) == 1 else []) for name in sorted(names)}
        if len(set(found.values())) < len({Path(name) for name in names}):
            raise FewsoundError(f"{file} lists recordings of the same name in several folders, and some are missing")
        if "" in table.by_recording:
            found[""] = next(iter(found.values())) if found else self._unlisted(file, namesakes)
        for name, recording in found.items():
            yield _Pair(file, recording, table.by_recording[name], recording in namesakes, table.remark)

    def _listed(self, file: Path, name: str, namesakes: list[Path]) -> Path:
        """The recording that a table names. Its path may be that of another computer, or of before a move."""
        base = _folded(Path(name).name)
        if same := [path for path in namesakes if _folded(path.name) == base]:
            return _only(file, same)
        if (listed := label_table.as_stored(file.parent, name)).is_file():
            return listed
        if not (candidates := self.beside(file).get(base) or self.anywhere.get(base) or namesakes):
            return listed  # reported with the other unreadable audio, so that --skip-bad applies
        return _only(file, _nearest(Path(name), candidates))

    def _unlisted(self, file: Path, namesakes: list[Path]) -> Path:
        """The recording of a file that does not name one inside."""
        if (record := ScanRecord.of(file)) and (scanned := record.find_recording(file)).exists():
            return next(
                (path for path in namesakes if path.parent == file.parent and path.name == scanned.name), scanned
            )
        if candidates := namesakes or self.namesakes(file, self.anywhere):
            return _only(file, _nearest(file, candidates))
        neighbours = {path for paths in self.beside(file).values() for path in paths}
        if len(neighbours) == 1 and re.fullmatch(
            r"(labels?|label track|annotations?|events)\W*\d*", _folded(file.stem)
        ):
            return neighbours.pop()  # Audacity names an exported file after its label track
        raise FewsoundError(
            f"{file}: found no recording for these annotations; "
            "put the file beside its recording and give it the same name, as in night1.wav and night1.txt"
        )


def _nearest(path: Path, candidates: Sequence[Path]) -> list[Path]:
    """The candidates whose folders have most names in common with those of `path`."""
    shared = [len(set(path.parent.parts) & set(candidate.parent.parts)) for candidate in candidates]
    return [candidate for candidate, count in zip(candidates, shared, strict=True) if count == max(shared)]


def _only(file: Path, candidates: Sequence[Path]) -> Path:
    if len(candidates) > 1:
        raise FewsoundError(
            f"{file} could belong to {' or '.join(map(str, candidates))}; "
            f"put it beside its recording, under a name such as {candidates[0].name}{file.suffix}"
        )
    return candidates[0]


def _of_recording(recording: Path) -> Annotations | None:
    index, pairs = _Recordings(recording.parent), list[_Pair]()
    for file in filter(_is_text, sorted(recording.parent.iterdir())):
        namesakes = index.namesakes(file, index.beside(file))
        try:
            if tables.layout_of(file) is not None and (not namesakes or recording in namesakes):
                pairs += [pair for pair in index.pair(file) if pair.recording.resolve() == recording.resolve()]
        except FewsoundError:
            if namesakes:  # otherwise the file is probably about other recordings
                raise
    if not pairs:
        if (text := recording.with_suffix(".txt")).is_file():
            tables.read_annotation_file(text)  # raises the reason why it was not recognised
        return None
    return _collect(pairs, recording.parent, [])


def _of_folder(root: Path) -> Annotations | None:
    paths, index = list(walk(root)), _Recordings(root)
    recordings = list(filter(_is_audio, paths))
    layouts = {file: tables.layout_of(file) for file in filter(_is_text, paths)}
    named = {file for file in layouts if index.namesakes(file, index.beside(file))}
    subfolders = {path.relative_to(root).parts[0] for path in recordings}
    maybe_classes = len(subfolders) > 1 and all(path.parent != root for path in recordings)
    files = [file for file, layout in layouts.items() if layout and (file in named or layout != "empty")]
    if maybe_classes:  # a CSV beside class folders usually describes their clips
        files = [file for file in files if file in named or file.suffix.lower() == ".txt"]
    unread = sorted(named.difference(files))
    if not files:
        if unread and any(path.parent == root for path in recordings):
            tables.read_annotation_file(unread[0])  # raises the reason why it was not recognised
        return None
    pairs, problems = list[_Pair](), list[str]()
    for file in files:
        try:
            pairs += index.pair(file)
        except FewsoundError as error:
            problems.append(str(error))
    annotated = {pair.recording.resolve() for pair in pairs}
    others = [path for path in recordings if path.resolve() not in annotated]
    if maybe_classes and sum(len(pair.annotations) for pair in pairs) + len(problems) < len(others):
        return None
    refuse_all("annotation files that cannot be used", problems)
    remarks = [
        f"{what}: {len(found)}, such as {found[0].relative_to(root)}"
        for what, found in (("recordings without annotations, left out", others), ("not read as annotations", unread))
        if found
    ]
    return _collect(pairs, root, remarks)


def _collect(pairs: Sequence[_Pair], root: Path, remarks: list[str]) -> Annotations:
    by_recording, problems = defaultdict(list), []
    for pair in pairs:
        by_recording[pair.recording.resolve()].append(pair)
    unedited = {file for file in {pair.file for pair in pairs} if is_unedited(file)}
    marked, unreviewed, any_reviewed = {}, [], any(pair.file not in unedited for pair in pairs)
    for found in by_recording.values():
        edited = [pair for pair in found if pair.file not in unedited]  # corrections replace the detections
        used = edited or found
        unreviewed += [] if edited else [used[0].file.name]
        if any_reviewed and not edited:  # the model would learn its own mistakes, or be scored against them
            continue
        if _are_versions([pair for pair in used if pair.by_name]):
            problems.append(f"{used[0].recording}: {' and '.join(pair.file.name for pair in used)}")
        marked[used[0].recording] = [annotation for pair in used for annotation in pair.annotations]
    refuse_all("recordings with annotation files that differ; keep one for each, or join them", problems)
    if unreviewed:
        count, names = counted(len(unreviewed), "recording"), ", ".join(sorted(unreviewed)[:10])
        outcome = (
            "They were left out; to use a checked one, add _checked to its name"
            if any_reviewed
            else "They are used because there are no other annotations"
        )
        remarks.append(f"the annotations of {count} are detections that were not edited, such as {names}. {outcome}")
    return Annotations.collect(marked, root, [*remarks, *sorted({pair.remark for pair in pairs} - {""})])


def _are_versions(pairs: Sequence[_Pair]) -> bool:
    """Whether files that are named after one recording disagree. Raven's Table.1, Table.2 and so on add up instead."""
    names = {re.sub(r"\.table\.\d+\.", ".", pair.file.name.lower()) for pair in pairs}
    contents = {frozenset((round(a.start, 3), round(a.end, 3), a.label) for a in pair.annotations) for pair in pairs}
    return len(names) > 1 and len(contents) > 1
