"""Stage 1: the features of a data set, in shards."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from fewsound import audio
from fewsound.data.clip import Clip, audio_digest
from fewsound.data.kaldi_dir import FEATURE_TABLES, write_table
from fewsound.data.splits import TRAIN_ONLY
from fewsound.engine.job import Job, JobContext
from fewsound.features import cmvn
from fewsound.features.archive import Rows, read_index, write_archive
from fewsound.features.noise import AddedNoise
from fewsound.features.options import FbankOptions, FrontEnd, kind_of
from fewsound.files import read_json, write_bytes, write_json
from fewsound.hashing import derive_seed
from fewsound.threads import clip_threads

if TYPE_CHECKING:
    from fewsound.features.extract import Features

SHARD_SECONDS = 1200
STATS, KALDI_STATS = "cmvn.json", "cmvn.mat"
Result = TypeVar("Result")


class ClipSet(Protocol):
    """A prepared data set. A FeatureSet reads `clips` only when its shards are asked for."""

    @property
    def folder(self) -> Path: ...

    @property
    def clips(self) -> Sequence[Clip]: ...

    @property
    def digest(self) -> str:
        """The `audio_digest` of the clips."""


@dataclass(eq=False)
class Shard(Job):
    """An archive of the features of some clips, with their CMVN statistics if they are filterbanks."""

    kind, request = "features/1", "features"

    folder: Path
    clips: Sequence[Clip]
    front_end: FrontEnd
    decoded: "Shard | None" = None  # the same clips as waveforms at this rate, which saves decoding them again
    noise: AddedNoise | None = None

    @property
    def follows(self) -> Sequence[Job]:
        return [self.decoded] if self.decoded else []

    def uses_gpu(self) -> bool:
        return False

    def inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {"front_end": self.front_end, "clips": audio_digest(self.clips)}
        if not isinstance(self.front_end, FbankOptions):
            inputs["resampling"] = "without offset"  # waveforms resampled with it have a click at each end
        return inputs | {"noise": self.noise.inputs} if self.noise else inputs

    def run(self, context: JobContext) -> None:
        fbank, stats = isinstance(self.front_end, FbankOptions), []

        def with_statistics() -> Iterator[tuple[str, "Features"]]:
            for clip, features in self._features():
                stats.extend([cmvn.statistics(features.sounding)] if fbank else [])
                yield clip.id, features

        write_archive(context.out, self.front_end.columns, with_statistics())
        if fbank:
            write_json(context.out / STATS, {"stats": np.sum(stats, 0).tolist()})

    def _features(self) -> Iterator[tuple[Clip, "Features"]]:
        from fewsound.features.extract import clip_features, extract_clips

        if not self.decoded:
            yield from extract_clips(self.clips, self.front_end, self.noise)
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
    """The features of all the clips of a data set, under one front end."""

    dataset: ClipSet
    front_end: FrontEnd
    decoded: "FeatureSet | None" = None  # as for a Shard

    @property
    def folder(self) -> Path:
        return self.dataset.folder / self._name

    @property
    def _name(self) -> str:
        return f"{kind_of(self.front_end)}_{self.front_end.sample_frequency:.0f}"

    @cached_property
    def shards(self) -> list[Shard]:
        if self.decoded:
            return [
                replace(s, folder=self.folder / s.folder.name, front_end=self.front_end, decoded=s)
                for s in self.decoded.shards
            ]
        return self._new_shards()

    def _new_shards(self) -> list[Shard]:
        return _sharded(self.folder, self.dataset.clips, self.front_end)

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
        """For filterbanks, write the files that Kaldi's programs read into the data directory."""
        if isinstance(self.front_end, FbankOptions):
            folder, index = self.dataset.folder, self.index
            write_table(folder / "feats.scp", {key: f"{rows.ark}:{rows.offset}" for key, rows in index.items()})
            write_table(folder / "utt2num_frames", {key: rows.height for key, rows in index.items()})
            write_bytes(folder / KALDI_STATS, cmvn.as_kaldi_matrix(self.stats()))


@dataclass(eq=False, kw_only=True)
class NoisyFeatureSet(FeatureSet):
    """The features of those clips of `dataset` that are ever tested, with noise added, in the noise's folder."""

    noise: ClipSet
    snr: float
    seed: int

    @property
    def level(self) -> str:
        """The SNR as part of a folder's name."""
        return f"snr{self.snr:g}"

    @property
    def folder(self) -> Path:
        return self.noise.folder / self.level / self._name

    @cached_property
    def added(self) -> AddedNoise:
        return AddedNoise(self.noise.clips, self.snr, self.seed)

    def _new_shards(self) -> list[Shard]:
        tested = [clip for clip in self.dataset.clips if clip.fold != TRAIN_ONLY]
        return _sharded(self.folder, tested, self.front_end, self.added)

    def publish(self) -> None:
        """The data directory's feats.scp is for clean clips only."""


def unpublish(folder: Path) -> None:
    """Remove what `FeatureSet.publish` wrote into a data directory whose clips have changed."""
    for name in (*FEATURE_TABLES, KALDI_STATS):
        (folder / name).unlink(missing_ok=True)


def _sharded(folder: Path, clips: Sequence[Clip], front_end: FrontEnd, noise: AddedNoise | None = None) -> list[Shard]:
    """A recording's shard follows from its name alone, so that a changed clip redoes one shard."""
    count = 1 << int(sum(clip.seconds for clip in clips) // SHARD_SECONDS).bit_length()
    members = defaultdict(list)
    for clip in clips:
        members[derive_seed(clip.recording or clip.id) % count + 1].append(clip)
    return [Shard(folder / str(number), members[number], front_end, noise=noise) for number in sorted(members)]
