"""The forms that a user's own recordings can take."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fewsound import audio, limits
from fewsound.data.annotations import AnnotatedRecording, read_annotations
from fewsound.data.annotations.tables import layout_of
from fewsound.data.clip import Clip, classes_of, file_clip
from fewsound.data.folders import class_folders, other_files, passed_over
from fewsound.data.kaldi_dir import read_users_dir
from fewsound.data.label_table import labelled_csv, unused_columns
from fewsound.errors import FewsoundError

NORMAL = "normal"  # the class of a lone recording without annotations
FORMS = (
    "a folder of audio for each class, recordings with Audacity labels or Raven tables, "
    "a CSV with path and label, or a wav.scp"
)


def labelled_clips(path: Path) -> list[Clip]:
    """The clips of class folders, a CSV or a Kaldi data directory, or the events of annotated recordings."""
    if not path.exists():
        raise FewsoundError(f"{path} does not exist")
    if _is_clip_list(path):
        clips = labelled_csv(path)
    elif annotations := read_annotations(path):
        clips = annotations.clips()
        if not clips:
            raise FewsoundError(f"no clips in {path}: its annotation files mark no events")
    elif _has_class_folders(path):
        clips = class_folders(path)
    elif _is_recording(path):
        clips = [file_clip(path, path.name, label=NORMAL)]
    else:
        clips = read_users_dir(path) if path.is_dir() else labelled_csv(path)
    if not clips:
        raise FewsoundError(f"no clips in {path}: looked for {FORMS}")
    if not clips[0].label:
        raise FewsoundError(f"{path} needs an utt2label file: on each line, an utterance id and its class")
    limits.require_classes(len(classes_of(clips)))
    return clips


def clips_for_model(path: Path, classes: Sequence[str], normal_class: str | None) -> list[Clip]:
    """As `labelled_clips`, for a model with these classes. For an alarm, "normal" names its `normal_class`."""
    if (recordings := annotated_recordings(path)) and not any(recording.events for recording in recordings):
        return []  # recordings in which nothing is to be found
    clips = labelled_clips(path)
    if normal_class and NORMAL not in classes:
        clips = [replace(clip, label=normal_class) if clip.label.lower() == NORMAL else clip for clip in clips]
    if recordings:
        return clips
    if _is_recording(path):
        if not normal_class and len(classes) > 1:
            raise FewsoundError(f"{path} does not say which class it is of; put it in a folder named after its class")
        return [replace(clips[0], label=normal_class or classes[0])]
    if normal_class and _is_one_class_folder(path) and clips[0].label not in classes:
        raise FewsoundError(
            f"{path} could be more normal sound, or a fault. If it is normal, rename it to {NORMAL}. If it is a fault, "
            f"put it inside another folder, as DATA/{clips[0].label}, and give DATA"
        )
    return clips


def annotated_recordings(path: Path) -> list[AnnotatedRecording]:
    """The recordings behind `labelled_clips`, with their events and unmarked stretches; none if `path` has no times."""
    annotations = read_annotations(path)
    return list(annotations.recordings) if annotations else []


def passed_over_in(path: Path) -> str:
    """A remark on files, folders, columns or annotations that were not used, if there are any."""
    if not _is_clip_list(path) and (annotations := read_annotations(path)):
        return "; ".join(annotations.remarks)
    if path.is_file() and not _is_recording(path):
        return unused_columns(path)
    if not _has_class_folders(path):
        return ""
    # Beside loose recordings, another file may be a label file that was not recognised, so all are counted.
    return other_files(path) if _is_one_class_folder(path) else passed_over(path)


def _is_clip_list(path: Path) -> bool:
    """Whether this is a CSV whose rows are taken as clips just as they stand."""
    return path.is_file() and path.suffix.lower() not in audio.SUFFIXES and layout_of(path) in ("clip list", None)


def _is_recording(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in audio.SUFFIXES


def _is_one_class_folder(path: Path) -> bool:
    return _has_class_folders(path) and any(map(_is_recording, path.iterdir()))


def _has_class_folders(path: Path) -> bool:
    return path.is_dir() and not (path / "wav.scp").exists()
