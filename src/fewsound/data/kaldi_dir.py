"""Reading, checking and writing Kaldi data directories."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from math import inf
from pathlib import Path

from fewsound import audio
from fewsound.data.clip import MARKS, Clip, as_label, grouped, is_sorted_by_speaker
from fewsound.errors import FewsoundError, refuse_all
from fewsound.files import read_text, write_text

UTTERANCE_TABLES = ("utt2spk", "utt2label", "utt2fold", "utt2dur", "utt2digest")
# Kaldi's validator rejects a segment that ends at -1, the end of its recording, so the end is written out. This table
# repeats such ends. While `segments` agrees with it, the clip is read back with -1 and so keeps its digest.
OPEN_ENDS = "utt2open_end"
FEATURE_TABLES = ("feats.scp", "utt2num_frames")


def read_table(path: Path) -> dict[str, str]:
    """A table as a mapping from each line's key to the rest of it, in file order; empty if the file is missing."""
    table: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n") if path.exists() else (), 1):
        match line.strip().split(maxsplit=1):
            case [key]:
                raise FewsoundError(f"{path}, line {number}: '{key}' has no value")
            case [key, _] if key in table:
                raise FewsoundError(f"{path}, line {number}: the key '{key}' is repeated")
            case [key, value]:
                table[key] = value
    return table


def write_table(path: Path, table: Mapping[str, object]) -> None:
    """Write in C-locale order, which is code-point order. An empty table has no file."""
    if table:
        write_text(path, "".join(f"{key} {table[key]}\n" for key in sorted(table)))
    else:
        path.unlink(missing_ok=True)


def read_dir(folder: Path) -> list[Clip]:
    """The clips of a data directory, sorted by id. Only wav.scp is required, and tables may be in any order."""
    recordings = read_table(folder / "wav.scp")
    if not recordings:
        raise FewsoundError(f"{folder / 'wav.scp'} is missing or empty")
    segments = read_table(folder / "segments")
    utterances = segments or recordings
    tables = [read_table(folder / name) for name in UTTERANCE_TABLES]
    for name, table in zip(UTTERANCE_TABLES, tables, strict=True):
        if table:
            _require_same_keys(folder / name, table, utterances)
    speakers, labels, folds, seconds, digests = tables
    marks = {field: read_table(folder / f"utt2{field}") for field in MARKS}
    open_ends, clips = read_table(folder / OPEN_ENDS), []
    for key in sorted(utterances):
        recording, segment = _segment(folder, key, segments[key], recordings) if segments else ("", None)
        if segment and open_ends.get(key) == str(segment[1]):
            segment = segment[0], -1.0
        clips.append(
            Clip(
                key,
                recordings[recording or key],
                speakers.get(key, recording or key),
                as_label(labels.get(key, "")),
                folds.get(key, ""),
                recording,
                segment,
                _duration(folder, key, seconds[key]) if seconds else 0.0,
                digests.get(key, ""),
                **{field: table.get(key, "") for field, table in marks.items()},
            )
        )
    return clips


def read_users_dir(folder: Path) -> list[Clip]:
    """As `read_dir`, with relative paths found from the current folder (Kaldi's way) or from above `folder`."""

    def found(location: str) -> str:
        if audio.is_pipe(location):
            return location
        candidates = (base / location for base in (Path.cwd(), folder.resolve(), *folder.resolve().parents))
        return str(next((path for path in candidates if audio.source_file(str(path)).is_file()), location))

    return [replace(clip.without_relations, audio=found(clip.audio)) for clip in read_dir(folder)]


def _require_same_keys(path: Path, table: Mapping[str, str], utterances: Mapping[str, str]) -> None:
    missing = [f"no line for '{key}'" for key in utterances if key not in table]
    extra = [f"'{key}' has no audio" for key in table if key not in utterances]
    refuse_all(f"{path} does not match the utterances", missing + extra)


def _segment(folder: Path, key: str, line: str, recordings: Mapping[str, str]) -> tuple[str, tuple[float, float]]:
    try:
        recording, first, last = line.split()
        start, end = float(first), float(last)
    except ValueError:
        raise FewsoundError(f"{folder / 'segments'}: '{key}' needs a recording, a start and an end") from None
    if recording not in recordings:
        raise FewsoundError(f"{folder / 'segments'}: the recording '{recording}' of '{key}' is not in wav.scp")
    if not (0 <= start < end < inf or (0 <= start < inf and end == -1)):
        raise FewsoundError(f"{folder / 'segments'}: '{key}' must start at 0 or later, and end after its start")
    return recording, (start, end)


def _duration(folder: Path, key: str, text: str) -> float:
    try:
        if 0 < float(text) < inf:
            return float(text)
    except ValueError:
        pass
    raise FewsoundError(f"{folder / 'utt2dur'}: '{key}' needs a duration above 0, not '{text}'")


def write_dir(folder: Path, clips: Sequence[Clip]) -> list[str]:
    """Write the tables that the clips have values for, and return their names."""
    open_ends = {c.id: str(round(c.span[0] + c.seconds, 6)) for c in clips if _is_open(c) and c.seconds}
    tables: dict[str, dict[str, str]] = {
        "wav.scp": {clip.recording or clip.id: clip.audio for clip in clips},
        "segments": {
            c.id: f"{c.recording} {c.segment[0]} {open_ends.get(c.id, c.segment[1])}" for c in clips if c.segment
        },
        "spk2utt": _spk2utt(clips),
        OPEN_ENDS: open_ends,
    }
    columns = dict(zip(UTTERANCE_TABLES, ("group", "label", "fold", "seconds", "digest"), strict=True))
    for name, field in (columns | {f"utt2{field}": field for field in MARKS}).items():
        tables[name] = {clip.id: str(getattr(clip, field)) for clip in clips if getattr(clip, field)}
    for name, table in tables.items():
        write_table(folder / name, table)
    return [name for name, table in tables.items() if table]


def _is_open(clip: Clip) -> bool:
    return clip.segment is not None and clip.segment[1] == -1


def segments_without_end(folder: Path) -> list[str]:
    """The segments whose end is written as -1, which Kaldi's programs accept but its validator does not."""
    return [key for key, line in read_table(folder / "segments").items() if float(line.split()[-1]) == -1]


def write_subset(source: Path, keys: Set[str], destination: Path) -> None:
    """Copy the utterances `keys` of a data directory, with their feature tables, to an empty folder."""
    clips = read_users_dir(source)
    refuse_all(f"utterances that are not in {source}", sorted(keys - {clip.id for clip in clips}))
    if not keys or (destination.exists() and any(destination.iterdir())):
        raise FewsoundError(f"{destination} is not empty" if keys else "the list names no utterances")
    write_dir(destination, [clip for clip in clips if clip.id in keys])
    for name in FEATURE_TABLES:
        write_table(destination / name, {key: value for key, value in read_table(source / name).items() if key in keys})


def _spk2utt(clips: Iterable[Clip]) -> dict[str, str]:
    return {group: " ".join(sorted(clip.id for clip in members)) for group, members in grouped(clips, "group").items()}


def validate(folder: Path) -> list[Clip]:
    """The clips of a directory that meets Kaldi's stricter rules; otherwise an error that lists every violation."""
    clips = read_dir(folder)
    problems = []
    for name in ("wav.scp", "segments", "spk2utt", *UTTERANCE_TABLES, *FEATURE_TABLES):
        table = read_table(folder / name)
        if not table:
            problems += [f"{name} is missing or empty"] if name in ("utt2spk", "spk2utt") else []
            continue
        if list(table) != sorted(table):
            problems.append(f"{name} is not sorted in the C locale")
        if not read_text(folder / name).endswith("\n"):
            problems.append(f"{name} does not end in a newline")
        if name in FEATURE_TABLES and table.keys() != {clip.id for clip in clips}:
            problems.append(f"{name} does not match the utterances")
        if name == "spk2utt" and {key: " ".join(line.split()) for key, line in table.items()} != _spk2utt(clips):
            problems.append("spk2utt is not the inverse of utt2spk")
    if not is_sorted_by_speaker(clips):
        problems.append("utt2spk is not sorted by speaker: begin each utterance id with its speaker and a dash")
    problems += [f"wav.scp: '{clip.audio}' begins with ~" for clip in clips if clip.audio.startswith("~")]
    refuse_all(f"{folder} is not a valid data directory", problems)
    return clips
