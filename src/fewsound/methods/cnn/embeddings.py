"""The cache of embeddings that all the runs of the cnn share. Each depends on one clip alone, and nothing is learnt."""

from __future__ import annotations

import json
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pydantic_core import to_json

from fewsound.data.clip import Clip
from fewsound.data.sounds import UNREADABLE, Result, analysed
from fewsound.engine.job import Job, JobContext
from fewsound.errors import FewsoundError
from fewsound.features.feature_set import FeatureSet, NoisyFeatureSet, Shard
from fewsound.features.noise import AddedNoise
from fewsound.hashing import fingerprint
from fewsound.threads import clip_threads

if TYPE_CHECKING:
    from torch import Tensor

    from fewsound import audio
    from fewsound.encoders.base import Encoder
    from fewsound.encoders.embedding import Embedding
    from fewsound.encoders.joined import JoinedEncoder

EMBEDDINGS, RATES = "embeddings.safetensors", "rates"


class Member(Protocol):
    """Parts of an encoder whose embeddings are made and kept together."""

    @property
    def cache(self) -> Path:
        """The folder for the embeddings of the clean target; those of other clips lie beside it."""

    @property
    def needs(self) -> Sequence[Job]: ...

    @property
    def identity(self) -> Any:
        """What the embeddings depend on, apart from `needs`."""

    @property
    def parts(self) -> Sequence[Encoder]: ...


def from_recordings(
    clips: Sequence[Clip], analyse: Callable[[audio.Samples, float], Result], noise: AddedNoise | None = None
) -> list[Result]:
    """`analyse(samples, rate)` for each clip, as it was recorded: stage 1's waveforms lack the higher frequencies."""
    read = noise.analysed if noise else analysed
    try:
        with clip_threads() as pool:
            results = dict(read(clips, lambda _, samples, rate: analyse(samples, rate), pool))
    except FewsoundError as error:
        if not str(error).startswith(UNREADABLE):
            raise
        problems = str(error).partition("\n")[2]
        raise FewsoundError(f"the cnn needs these recordings; if they moved, run from --stage 0:\n{problems}") from None
    return [results[clip] for clip in clips]


@dataclass(eq=False)
class Embed(Job):
    """One member's embeddings of one shard of clips. Clips that are never trained on need no augmented `variants`."""

    kind = "embed/5"

    folder: Path
    member: Member
    shard: Shard
    variants: bool

    def __post_init__(self) -> None:
        self.needs = self.member.needs

    def inputs(self) -> dict[str, Any]:
        return {"clips": self.shard.fingerprint, "encoder": self.member.identity, "variants": self.variants}

    def run(self, context: JobContext) -> None:
        import torch

        from fewsound.backend.torch_setup import full_precision
        from fewsound.backend.weights import save_weights

        parts = [part.to(context.device) for part in self.member.parts]

        def embed(samples: audio.Samples, rate: float) -> list[Tensor]:
            return [
                torch.tensor(rate),
                *(_packed(part, samples, rate, self.variants and part.augmented) for part in parts),
            ]

        with full_precision():
            columns = zip(*from_recordings(self.shard.clips, embed, self.shard.noise), strict=True)
        names = [RATES, *map(str, range(len(parts)))]
        save_weights(context.out, dict(zip(names, map(torch.stack, columns), strict=True)), EMBEDDINGS)

    def read(self) -> dict[str, dict[str, Tensor]]:
        """Under RATES and under the number of each part, a row for each clip, by id."""
        from fewsound.backend.weights import load_weights

        ids = [clip.id for clip in self.shard.clips]
        return {name: dict(zip(ids, rows, strict=True)) for name, rows in load_weights(self.folder, EMBEDDINGS).items()}


class EmbeddingCache:
    """Gives the embeddings that runs need. A worker reads each file once.

    Stage 2 embeds the whole target as it is. What a run chooses from its own clips (another band, or pieces of
    unlabelled recordings) is embedded when it is first needed, and kept in `folder`, in a file for each clip.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._jobs: dict[Path, list[Embed]] = {}
        self._tables: dict[Path, dict[str, dict[str, Tensor]]] = {}
        self._single: dict[Path, Tensor] = {}

    def jobs(self, member: Member, features: FeatureSet) -> list[Embed]:
        if (folder := _folder(member, features)) not in self._jobs:
            variants = folder == member.cache
            self._jobs[folder] = [Embed(folder / s.folder.name, member, s, variants) for s in features.shards]
        return self._jobs[folder]

    def rates(self, member: Member, features: FeatureSet, clips: Sequence[Clip]) -> dict[Clip, float]:
        """The sample rates of the recordings."""
        table = self._table(member, features)[RATES]
        return {clip: float(table[clip.id]) for clip in clips}

    def embeddings(
        self,
        encoder: JoinedEncoder,
        members: Sequence[Member],
        features: FeatureSet | None,
        clips: Sequence[Clip],
        variants: bool = False,
    ) -> Embedding:
        """What `encoder` gives, as [clips, variants] or [clips]. The clips are of `features`, if that is given."""
        import torch

        from fewsound.encoders.embedding import Embedding
        from fewsound.encoders.view import PLAIN

        places = {_key(part): (member, number) for member in members for number, part in enumerate(member.parts)}
        noise = features.added if isinstance(features, NoisyFeatureSet) else None
        rows, wanted = {}, {}
        for number, (part, view) in enumerate(zip(encoder.parts, encoder.views, strict=True)):
            member, own_number = places.get(_key(part), (None, 0))
            if member and features and view == PLAIN:
                table = self._table(member, features)[str(own_number)]
                rows[number] = [table[clip.id][: None if variants else 1] for clip in clips]
            else:
                assert member or not part.weights(), "the name below would not depend on the part's weights"
                augment = variants and part.augmented
                weights = member and (member.identity, [job.fingerprint for job in member.needs])
                name = fingerprint(Embed.kind, _key(part), weights, _normalised(view), augment, noise and noise.inputs)
                wanted[number] = _Wanted(self.folder / name, encoder.viewed[number], augment)
        self._embed_missing(list(wanted.values()), clips, noise)
        rows |= {number: [self._single[one.file(clip)] for clip in clips] for number, one in wanted.items()}
        parts = [torch.stack(rows[number]) for number in sorted(rows)]
        joined = Embedding.join([Embedding.from_packed(part.expand(-1, parts[0].shape[1], -1)) for part in parts])
        return joined if variants else joined[:, 0]

    def _table(self, member: Member, features: FeatureSet) -> dict[str, dict[str, Tensor]]:
        if (folder := _folder(member, features)) not in self._tables:
            shards = [job.read() for job in self.jobs(member, features)]
            self._tables[folder] = {name: dict(ChainMap(*(shard[name] for shard in shards))) for name in shards[0]}
        return self._tables[folder]

    def _embed_missing(self, wanted: Sequence[_Wanted], clips: Sequence[Clip], noise: AddedNoise | None) -> None:
        """Each clip is decoded once, for all the parts that it lacks."""
        from fewsound.backend.weights import write_tensors

        lacking = defaultdict(list)
        for clip in clips:
            lacking[tuple(one for one in wanted if not self._load(one.file(clip)))].append(clip)
        for ones, some in lacking.items():
            found = from_recordings(some, partial(_embed_all, ones), noise) if ones else []
            for clip, rows in zip(some, found, strict=False):
                for one, row in zip(ones, rows, strict=True):
                    write_tensors(one.file(clip), {"embedding": row})
                    self._single[one.file(clip)] = row

    def _load(self, file: Path) -> bool:
        """False if the file is missing or damaged."""
        from fewsound.backend.weights import read_tensors

        if file not in self._single:
            with suppress(FewsoundError):
                self._single[file] = read_tensors(file)[0]["embedding"]
        return file in self._single


class _Wanted(NamedTuple):
    """A part's embeddings that stage 2 did not make."""

    folder: Path
    encoder: Encoder
    augment: bool

    def file(self, clip: Clip) -> Path:
        return self.folder / f"{clip.digest}.safetensors"


def _embed_all(wanted: Sequence[_Wanted], samples: audio.Samples, rate: float) -> list[Tensor]:
    return [_packed(one.encoder, samples, rate, one.augment) for one in wanted]


def _packed(encoder: Encoder, samples: audio.Samples, rate: float, augment: bool) -> Tensor:
    """[variants, values]; only the clip itself unless `augment` is set."""
    return (encoder.embed_variants(samples, rate) if augment else encoder.embed(samples, rate)[None]).packed()


def _folder(member: Member, features: FeatureSet) -> Path:
    suffix = f"_{features.level}" if isinstance(features, NoisyFeatureSet) else ""
    return member.cache.with_name(member.cache.name + suffix)


def _key(part: Encoder) -> str:
    """Tells apart the parts of one model."""
    return fingerprint(part.kind, _normalised(part.description()))


def _normalised(settings: object) -> object:
    """Storing and opening a model may turn 20 into 20.0, which must change no name."""
    return json.loads(to_json(settings), parse_int=float)
