"""Labelled clips that have been listened to: their embeddings, and which are copies of each other."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fewsound import audio, limits
from fewsound.data import copies
from fewsound.data.caveats import label_doubts, skipped
from fewsound.data.clip import Clip, require_classes
from fewsound.data.inventory import measure
from fewsound.data.own import labelled_clips
from fewsound.data.sounds import analysed, progress, refuse_unreadable
from fewsound.encoders.procedural.encoder import Embedder, Measures
from fewsound.encoders.procedural.settings import CNN_FRONT_END
from fewsound.errors import counted
from fewsound.heads.ridge import Ridge
from fewsound.model.cnn import Cnn
from fewsound.model.embedded import EmbeddedClip, hear, load_embedder
from fewsound.model.store import Model
from fewsound.threads import clip_threads

SILENT_PEAK = 1e-4  # -80 dB


class Collection:
    """`problems` name the clips that could not be read; `skipped` says so in words for a report."""

    def __init__(self, embedder: Embedder, clips: Sequence[Clip], heard: Sequence[EmbeddedClip]) -> None:
        self.embedder, self.heard = embedder, {clip.id: item for clip, item in zip(clips, heard, strict=True)}
        found = copies.originals({clip.digest: self.heard[clip.id].excerpt for clip in clips})
        self.clips, self.shape = copies.marked(clips, found), embedder.encoder.shape
        self.problems: list[str] = []
        self.skipped: list[str] = []

    @classmethod
    def read(
        cls,
        data: Path,
        encoder: Path | None = None,
        skip_bad: bool = False,
        extra: Callable[[audio.Samples, int], Any] = lambda samples, rate: None,
        varied: bool = True,
    ) -> "Collection":
        """Unreadable clips are all named in one error, unless they are to be skipped."""
        listed, embedder, problems = labelled_clips(data), load_embedder(encoder), list[str]()
        limits.require_cnn_clips(len(listed))
        clips = measure(listed, {}, problems)

        def listen(clip: Clip, samples: audio.Samples, rate: int) -> EmbeddedClip | None:
            doomed = problems and not skip_bad  # then only the other bad clips are of interest
            return None if doomed else hear(embedder, samples, rate, extra(samples, rate), varied)

        with clip_threads() as pool:
            heard = dict(progress(analysed(clips, listen, pool, problems), len(clips)))
        if not skip_bad:
            refuse_unreadable(problems)
        kept = {clip: item for clip in clips if (item := heard.get(clip))}
        collection = cls(embedder, list(kept), list(kept.values()))
        collection.problems, collection.skipped = problems, list(skipped(problems, listed, collection.clips))
        return collection

    def embeddings(self, clips: Sequence[Clip]) -> Tensor:
        return torch.stack([self.heard[clip.id].embeddings for clip in clips])

    def model(self) -> Model:
        """The classifier of all the clips."""
        classes = require_classes(self.clips)
        head = Ridge(self.embeddings(self.clips), self.clips, self.shape).fit()
        return Model(Cnn(self.embedder, head), CNN_FRONT_END, classes)

    def remarks(self) -> Iterator[str]:
        """What `train` and `evaluate` say of the clips, whatever their folds; `check` has the details."""
        yield from self.skipped
        if silent := [clip.name for clip in self.clips if self.is_silent(clip)]:
            yield f"Warning: {counted(len(silent), 'silent clip')}, such as {silent[0]}"
        yield from label_doubts(self.clips)

    def is_silent(self, clip: Clip) -> bool:
        return bool(Measures.of(self.heard[clip.id].embeddings[0]).peak <= SILENT_PEAK)
