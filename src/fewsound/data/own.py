"""The three forms that a user's own recordings can take."""

from pathlib import Path

from fewsound.data.clip import Clip
from fewsound.data.folders import class_folders
from fewsound.data.kaldi_dir import read_users_dir
from fewsound.data.label_table import labelled_csv
from fewsound.errors import FewsoundError


def labelled_clips(path: Path) -> list[Clip]:
    """The clips of a CSV, a Kaldi data directory, or a folder of class folders."""
    if path.is_file():
        return labelled_csv(path)
    if not (path / "wav.scp").exists():
        return class_folders(path)
    clips = read_users_dir(path)
    if not clips[0].label:
        raise FewsoundError(f"{path} needs an utt2label file: on each line, an utterance id and its class")
    return clips
