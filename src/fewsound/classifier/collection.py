"""Labelled clips that have been listened to: their embeddings, and which are copies of each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fewsound import audio
from fewsound.classifier.threads import clip_threads
from fewsound.data.clip import Clip, classes_of
from fewsound.data.copies import excerpt, with_copies_marked
from fewsound.data.inventory import measure, progress
from fewsound.data.own import labelled_clips
from fewsound.data.sounds import UNREADABLE, analysed
from fewsound.errors import FewsoundError, refuse_all
from fewsound.models.cnn import Cnn
from fewsound.models.embedding import Embedder, Measures
from fewsound.models.encoder import Encoder
from fewsound.models.settings import CNN_FRONT_END, CNN_RATE, SHIPPED_ENCODER
from fewsound.models.store import Model
from fewsound.training.ridge import Ridge
from fewsound.training.variants import embed_variants

SUSPECTS = 3  # each clip is compared with this many of its nearest


@dataclass(frozen=True)
class Heard:
    embeddings: Tensor  # [variants, values]
    excerpt: audio.Samples
    extra: Any = None


def load_embedder(encoder: Path | None) -> Embedder:
    return Embedder(Encoder.load(encoder or SHIPPED_ENCODER))


def hear(embedder: Embedder, samples: audio.Samples, rate: float, extra: Any = None) -> Heard:
    sound = audio.resample(samples, rate, CNN_RATE)
    return Heard(embed_variants(embedder, sound), excerpt(sound, CNN_RATE), extra)


class Collection:
    def __init__(self, embedder: Embedder, clips: Sequence[Clip], heard: Sequence[Heard]) -> None:
        self.embedder, self.heard = embedder, {clip.id: item for clip, item in zip(clips, heard, strict=True)}
        self._listed, self.shape = clips, embedder.encoder.shape

    @classmethod
    def read(
        cls,
        data: Path,
        encoder: Path | None = None,
        problems: list[str] | None = None,
        extra: Callable[[audio.Samples, int], Any] = lambda samples, rate: None,
    ) -> "Collection":
        """Unreadable clips are all named in one error or, if `problems` is given, left out and named there."""
        found: list[str] = [] if problems is None else problems
        clips, embedder = measure(labelled_clips(data), {}, found), load_embedder(encoder)

        def listen(clip: Clip, samples: audio.Samples, rate: int) -> Heard:
            return hear(embedder, samples, rate, extra(samples, rate))

        with clip_threads() as pool:
            heard = dict(progress(analysed(clips, listen, found, pool.map), len(clips)))
        if problems is None:
            refuse_all(UNREADABLE, found)
        clips = [clip for clip in clips if clip in heard]
        return cls(embedder, clips, [heard[clip] for clip in clips])

    @cached_property
    def clips(self) -> list[Clip]:
        """Copies of one recording share a digest, whatever their format."""
        excerpts = [self.heard[clip.id].excerpt for clip in self._listed]
        return with_copies_marked(self._listed, excerpts, self._suspects() if len(excerpts) > 1 else [])

    def _suspects(self) -> Iterator[tuple[int, int]]:
        vectors = self.embeddings(self._listed)[:, 0, : -len(Measures._fields)]
        distances = torch.cdist(vectors, vectors).fill_diagonal_(torch.inf)
        nearest = distances.topk(min(SUSPECTS, len(vectors) - 1), largest=False).indices.tolist()
        yield from sorted({(min(one, other), max(one, other)) for one, row in enumerate(nearest) for other in row})

    def embeddings(self, clips: Sequence[Clip]) -> Tensor:
        return torch.stack([self.heard[clip.id].embeddings for clip in clips])

    def model(self) -> Model:
        """The classifier of all the clips."""
        classes = self.classes
        head = Ridge(self.embeddings(self.clips), self.clips, self.shape).fit()
        return Model(Cnn(self.embedder, head), CNN_FRONT_END, classes)

    @property
    def classes(self) -> list[str]:
        classes = classes_of(self._listed)
        if len(classes) < 2:
            raise FewsoundError(f"a classifier needs two classes or more, and these clips have {len(classes)}")
        return classes
