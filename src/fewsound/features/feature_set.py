"""Stage 1: the features of a data set, in shards."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fewsound import audio
from fewsound.data.clip import Clip, audio_digest
from fewsound.data.kaldi_dir import write_table
from fewsound.engine.job import Job, JobContext
from fewsound.features import cmvn
from fewsound.features.archive import Rows, read_index, write_archive
from fewsound.features.options import FbankOptions, FrontEnd, kind_of
from fewsound.files import read_json, write_bytes, write_json
from fewsound.hashing import derive_seed
from fewsound.recipe.dataset import Dataset
from fewsound.threads import clip_threads

if TYPE_CHECKING:
    from fewsound.features.extract import Features

SHARD_SECONDS = 1200
STATS = "cmvn.json"
Result = TypeVar("Result")


@dataclass(eq=False)
class Shard(Job):
    kind, request = "features/1", "features"

    folder: Path
    clips: Sequence[Clip]
    front_end: FrontEnd
    decoded: "Shard | None" = None  # the same clips as waveforms at this rate, which saves decoding them again

    @property
    def follows(self) -> Sequence[Job]:
        return [self.decoded] if self.decoded else []

    def uses_gpu(self) -> bool:
        return False

    def inputs(self) -> dict[str, Any]:
        return {"front_end": self.front_end, "clips": audio_digest(self.clips)}

    def run(self, context: JobContext) -> None:
        fbank, stats = isinstance(self.front_end, FbankOptions), []

        def counted() -> Iterator[tuple[str, "Features"]]:
            for clip, features in self._features():
                stats.extend([cmvn.statistics(features.sounding)] if fbank else [])
                yield clip.id, features

        write_archive(context.out, self.front_end.columns, counted())
        if fbank:
            write_json(context.out / STATS, {"stats": np.sum(stats, 0).tolist()})

    def _features(self) -> Iterator[tuple[Clip, "Features"]]:
        from fewsound.features.extract import clip_features, extract_clips

        if not self.decoded:
            yield from extract_clips(self.clips, self.front_end)
            return
        rate = self.front_end.sample_frequency
        made = self.decoded.analysed(lambda clip, samples: clip_features(clip, samples, rate, self.front_end))
        yield from zip(self.clips, made, strict=True)

    def analysed(self, analyse: Callable[[Clip, audio.Samples], Result]) -> Iterator[Result]:
        """`analyse(clip, samples)` for each clip of a finished shard of waveforms."""
        index = read_index(self.folder)
        with clip_threads() as pool:
            yield from pool.results(partial(analyse, clip, index[clip.id].whole().read()[:, 0]) for clip in self.clips)


@dataclass(eq=False)
class FeatureSet:
    dataset: Dataset
    front_end: FrontEnd
    decoded: "FeatureSet | None" = None

    @property
    def folder(self) -> Path:
        return self.dataset.folder / f"{kind_of(self.front_end)}_{self.front_end.sample_frequency:.0f}"

    @cached_property
    def shards(self) -> list[Shard]:
        """A recording's shard follows from its name alone, so that a changed clip redoes one shard."""
        if self.decoded:
            return [
                Shard(self.folder / same.folder.name, same.clips, self.front_end, same) for same in self.decoded.shards
            ]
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
