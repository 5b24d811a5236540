"""Stage 1: the features of a data set, in shards."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fewsound.data.clip import Clip, audio_digest
from fewsound.data.kaldi_dir import write_table
from fewsound.features import cmvn
from fewsound.features.archive import Rows, read_index, write_archive
from fewsound.features.options import FbankOptions, FrontEnd, kind_of
from fewsound.files import read_json, write_bytes, write_json
from fewsound.hashing import derive_seed
from fewsound.recipe.dataset import Dataset
from fewsound.recipe.job import Bench, Job

SHARD_SECONDS = 1200
STATS = "cmvn.json"


@dataclass(eq=False)
class Shard(Job):
    stage, kind = 1, "features/1"

    folder: Path
    clips: Sequence[Clip]
    front_end: FrontEnd

    def inputs(self) -> dict[str, Any]:
        return {"front_end": self.front_end, "clips": audio_digest(self.clips)}

    def run(self, bench: Bench) -> None:
        from fewsound.features.extract import extract_clips

        columns = self.front_end.columns
        write_archive(bench.out, columns, ((clip.id, item) for clip, item in extract_clips(self.clips, self.front_end)))
        if isinstance(self.front_end, FbankOptions):
            write_json(bench.out / STATS, {"stats": cmvn.accumulate(read_index(bench.out).values(), columns).tolist()})


@dataclass(eq=False)
class FeatureSet:
    dataset: Dataset
    front_end: FrontEnd

    @property
    def folder(self) -> Path:
        return self.dataset.folder / f"{kind_of(self.front_end)}_{self.front_end.sample_frequency:.0f}"

    @cached_property
    def shards(self) -> list[Shard]:
        """A recording's shard follows from its name alone, so that a changed clip redoes one shard."""
        count = 1 << int(sum(clip.seconds for clip in self.dataset.clips) // SHARD_SECONDS).bit_length()
        members = defaultdict(list)
        for clip in self.dataset.clips:
            members[derive_seed(clip.recording or clip.id) % count + 1].append(clip)
        return [Shard(self.folder / str(number), members[number], self.front_end) for number in sorted(members)]

    @cached_property
    def index(self) -> dict[str, Rows]:
        return {key: rows for shard in self.shards for key, rows in read_index(shard.folder).items()}

    def rows(self, clips: Iterable[Clip]) -> list[Rows]:
        return [self.index[clip.id] for clip in clips]

    def stats(self, clips: Sequence[Clip] | None = None) -> cmvn.Stats:
        """CMVN statistics of `clips`, or of the whole set."""
        if clips is None:
            return np.sum([read_json(shard.folder / STATS)["stats"] for shard in self.shards], axis=0)
        return cmvn.accumulate(self.rows(clips), self.front_end.columns)

    def publish(self) -> None:
        """Write the files that Kaldi's programs read."""
        if isinstance(self.front_end, FbankOptions):
            folder, index = self.dataset.folder, self.index
            write_table(folder / "feats.scp", {key: f"{rows.ark}:{rows.offset}" for key, rows in index.items()})
            write_table(folder / "utt2num_frames", {key: rows.height for key, rows in index.items()})
            write_bytes(folder / "cmvn.mat", cmvn.as_kaldi_matrix(self.stats()))
