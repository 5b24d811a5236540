"""The three forms that a user's own recordings can take."""

from pathlib import Path

from fewsound import audio, limits
from fewsound.data.clip import Clip, classes_of
from fewsound.data.folders import class_folders, passed_over
from fewsound.data.kaldi_dir import read_users_dir
from fewsound.data.label_table import labelled_csv, unused_columns
from fewsound.errors import FewsoundError

FORMS = "a folder of audio for each class, a CSV with path and label, or a wav.scp"


def labelled_clips(path: Path) -> list[Clip]:
    """The clips of a CSV, a Kaldi data directory, or a folder of class folders."""
    if not path.exists():
        raise FewsoundError(f"{path} does not exist")
    if path.suffix.lower() in audio.SUFFIXES and path.is_file():
        raise FewsoundError(f"{path} is one recording; expected {FORMS}")
    if path.is_file():
        clips = labelled_csv(path)
    elif _has_class_folders(path):
        clips = class_folders(path)
    else:
        clips = read_users_dir(path)
    if not clips:
        raise FewsoundError(f"no clips in {path}: looked for {FORMS}")
    if not clips[0].label:
        raise FewsoundError(f"{path} needs an utt2label file: on each line, an utterance id and its class")
    limits.require_classes(len(classes_of(clips)))
    return clips


def passed_over_in(path: Path) -> str:
    """A remark on files, folders or columns that were not used, if there are any."""
    if path.is_file():
        return unused_columns(path)
    return passed_over(path) if _has_class_folders(path) else ""


def _has_class_folders(path: Path) -> bool:
    return path.is_dir() and not (path / "wav.scp").exists()
