"""The cache of embeddings that all the runs of the cnn share. Each depends on one clip alone, and nothing is learnt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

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

EMBEDDINGS = "embeddings.safetensors"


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

    kind = "embed/4"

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
                (
                    part.embed_variants(samples, rate)
                    if self.variants and part.augmented
                    else part.embed(samples, rate)[None]
                ).packed()
                for part in parts
            ]

        with full_precision():
            by_part = zip(*from_recordings(self.shard.clips, embed, self.shard.noise), strict=True)
        save_weights(context.out, {str(number): torch.stack(rows) for number, rows in enumerate(by_part)}, EMBEDDINGS)

    def read(self, part: int) -> dict[str, Tensor]:
        """The packed embeddings [variants, values] of each clip, by id."""
        from fewsound.backend.weights import load_weights

        rows = load_weights(self.folder, EMBEDDINGS)[str(part)]
        return {clip.id: row for clip, row in zip(self.shard.clips, rows, strict=True)}


class EmbeddingCache:
    """Makes the Embed jobs, and reads their output. A worker reads each file once."""

    def __init__(self) -> None:
        self._jobs: dict[Path, list[Embed]] = {}
        self._rows: dict[tuple[Path, int], dict[str, Tensor]] = {}

    def jobs(self, member: Member, features: FeatureSet) -> list[Embed]:
        if (folder := _folder(member, features)) not in self._jobs:
            variants = folder == member.cache
            self._jobs[folder] = [Embed(folder / s.folder.name, member, s, variants) for s in features.shards]
        return self._jobs[folder]

    def embeddings(
        self, encoder: JoinedEncoder, members: Sequence[Member], features: FeatureSet, clips: Sequence[Clip]
    ) -> Embedding:
        """What `encoder` gives, as [clips, variants]. Its parts are among those of `members`."""
        import torch

        from fewsound.encoders.embedding import Embedding

        places = {_key(part): (member, number) for member in members for number, part in enumerate(member.parts)}
        found = [self._read(*places[_key(part)], features) for part in encoder.parts]
        parts = [torch.stack([rows[clip.id] for clip in clips]) for rows in found]
        return Embedding.join([Embedding.from_packed(part.expand(-1, parts[0].shape[1], -1)) for part in parts])

    def _read(self, member: Member, part: int, features: FeatureSet) -> dict[str, Tensor]:
        if (key := (_folder(member, features), part)) not in self._rows:
            self._rows[key] = {name: row for job in self.jobs(member, features) for name, row in job.read(part).items()}
        return self._rows[key]


def _folder(member: Member, features: FeatureSet) -> Path:
    suffix = f"_{features.level}" if isinstance(features, NoisyFeatureSet) else ""
    return member.cache.with_name(member.cache.name + suffix)


def _key(part: Encoder) -> str:
    """Tells apart the parts of one model."""
    return fingerprint(part.kind, part.description())
