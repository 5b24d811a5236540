"""Labelled clips that have been listened to: their embeddings, and which are copies of each other."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fewsound import audio
from fewsound.classifier.hearing import Heard, hear, load_embedder
from fewsound.classifier.threads import clip_threads
from fewsound.data.caveats import label_doubts
from fewsound.data.clip import Clip, grouped, require_classes
from fewsound.data.copies import with_copies_marked
from fewsound.data.inventory import measure, progress
from fewsound.data.own import labelled_clips
from fewsound.data.sounds import UNREADABLE, analysed
from fewsound.errors import counted, refuse_all
from fewsound.models.cnn import Cnn
from fewsound.models.embedding import VIEWS, Embedder, Measures
from fewsound.models.settings import CNN_FRONT_END
from fewsound.models.store import Model
from fewsound.training.ridge import Ridge

SILENT_PEAK = 1e-4  # -80 dB
SUSPECTS = 3  # each clip is compared with this many of its nearest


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
        varied: bool = True,
    ) -> "Collection":
        """Unreadable clips are all named in one error or, if `problems` is given, left out and named there."""
        found: list[str] = [] if problems is None else problems
        clips, embedder = measure(labelled_clips(data), {}, found), load_embedder(encoder)

        def listen(clip: Clip, samples: audio.Samples, rate: int) -> Heard:
            return hear(embedder, samples, rate, extra(samples, rate), varied)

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
        vectors = self.embeddings(self._listed)[:, 0, VIEWS]
        distances = torch.cdist(vectors, vectors).fill_diagonal_(torch.inf)
        nearest = distances.topk(min(SUSPECTS, len(vectors) - 1), largest=False).indices.tolist()
        yield from sorted({(min(one, other), max(one, other)) for one, row in enumerate(nearest) for other in row})

    def embeddings(self, clips: Sequence[Clip]) -> Tensor:
        return torch.stack([self.heard[clip.id].embeddings for clip in clips])

    def model(self) -> Model:
        """The classifier of all the clips."""
        classes = require_classes(self.clips)
        head = Ridge(self.embeddings(self.clips), self.clips, self.shape).fit()
        return Model(Cnn(self.embedder, head), CNN_FRONT_END, classes)

    def remarks(self) -> Iterator[str]:
        """What `train` and `evaluate` say of the clips, whatever their folds; `check` has the details."""
        if copies := len(self.clips) - len(grouped(self.clips, "digest")):
            yield f"Found {counted(copies, 'duplicate')}; copies stay on one side of each split"
        if silent := [clip.name for clip in self.clips if self.is_silent(clip)]:
            yield f"Warning: {counted(len(silent), 'silent clip')}, such as {silent[0]}"
        yield from label_doubts(self.clips)

    def is_silent(self, clip: Clip) -> bool:
        return bool(Measures.of(self.heard[clip.id].embeddings[0]).peak <= SILENT_PEAK)
