#!/usr/bin/env python3
"""UrbanSound8K, with the folds of its CSV."""

from pathlib import Path

from fewsound.data.clip import file_clip
from fewsound.data.download import Archive
from fewsound.data.folders import by_stem
from fewsound.data.label_table import find_rows
from fewsound.recipe.corpus import Corpus, Listing
from fewsound.recipe.settings import CorpusSettings

URL = "https://zenodo.org/records/1203745/files/UrbanSound8K.tar.gz"
# By classID: copies of the CSV differ in what they call the column of names.
NAMES = """air_conditioner car_horn children_playing dog_bark drilling
engine_idling gun_shot jackhammer siren street_music"""
CLASSES = {str(number): name for number, name in enumerate(NAMES.split())}
ARCHIVE = Archive("urbansound8k", URL, "9aa69802bbf37fb986f71ec1483a196e")


def find(root: Path, settings: CorpusSettings) -> Listing:
    files, clips = by_stem(root), []
    for row in find_rows(root, "urbansound8k.csv", ("slice_file_name", "fsid", "classid", "fold")):
        if path := files.get(Path(row["slice_file_name"]).stem.lower()):
            # Five source recordings recur in other folds under another class, so the class is part of the group.
            group = f"{row['fsid']}-{row['classid']}"
            clips.append(file_clip(path, path.stem, group, CLASSES[row["classid"]], row["fold"]))
    return Listing("UrbanSound8K", clips, 8732)


CORPUS = Corpus(
    "urbansound8k", "metadata/UrbanSound8K.csv with audio/", find, lambda settings: ARCHIVE, folds=10, trusted=True
)

if __name__ == "__main__":
    CORPUS.main()
