"""The unlabelled clips as a model keeps them, and the pool that they give beside some labelled clips."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from math import inf
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewsound.data.clip import Clip
from fewsound.data.findings import Finding, note, warning
from fewsound.data.related import Traces
from fewsound.data.shared_sound import Stretch, shared_sound
from fewsound.errors import counted
from fewsound.hashing import fingerprint
from fewsound.heads.unlabelled import MOST_UNLABELLED


@dataclass(frozen=True)
class Piece:
    """A whole unlabelled file, or a part of a long one.

    Attributes:
        recording: The digest of the file.
        start, end: In seconds; the last piece of a file has no end.
        turn: Its place in a random order of the file's pieces.
    """

    recording: str
    start: float = 0.0
    end: float | None = None
    turn: int = 0

    @property
    def span(self) -> tuple[float, float]:
        return self.start, inf if self.end is None else self.end

    @property
    def priority(self) -> tuple[int, str]:
        """The smallest are kept: files take turns, and a piece that is left out now also is when more are added."""
        return self.turn, self.recording

    @property
    def key(self) -> str:
        return f"unlabelled-{fingerprint(self.recording, self.turn)}"


@dataclass(frozen=True)
class UnlabelledClip:
    """What is kept of a piece. It has the precision of the stored file, so that an update equals a fresh fit."""

    piece: Piece
    values: Tensor  # of its embedding, in 16 bits; empty if the piece is silent
    traces: Traces

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.piece.recording, self.piece.span, self.traces)

    def tensors(self) -> dict[str, Tensor]:
        traces = {name: torch.from_numpy(array) for name, array in self.traces._asdict().items()}
        return {f"{self.piece.key}.{name}": tensor for name, tensor in (traces | {"values": self.values}).items()}

    @classmethod
    def from_stored(cls, row: Mapping[str, Any], tensors: Mapping[str, Mapping[str, Tensor]]) -> Self:
        """`tensors` are by `Piece.key`, and then by name."""
        own = tensors[(piece := Piece(**row)).key]
        return cls(piece, own["values"], Traces(*(own[name].numpy() for name in Traces._fields)))


def merged(old: Iterable[UnlabelledClip], new: Sequence[UnlabelledClip]) -> list[UnlabelledClip]:
    """At most MOST_UNLABELLED of both. A file that is given again replaces its earlier pieces."""
    again = {clip.piece.recording for clip in new}
    both = [*(clip for clip in old if clip.piece.recording not in again), *new]
    return nsmallest(MOST_UNLABELLED, both, key=lambda clip: clip.piece.priority)


@dataclass(frozen=True)
class UnlabelledPool:
    """The unlabelled clips that are not silent, and repeat neither a labelled clip nor each other.

    Attributes:
        related: For the id of each labelled clip, which of `clips` are from a recording that holds it.
        left_out: How many clips were left out, by reason.
    """

    clips: Sequence[UnlabelledClip]
    related: Mapping[str, NDArray[np.bool_]]
    left_out: Mapping[str, int]

    @classmethod
    def beside(cls, unlabelled: Sequence[UnlabelledClip], labelled: Mapping[str, Stretch]) -> Self:
        """`labelled` is by clip id."""
        heard = [clip for clip in unlabelled if len(clip.values)]
        left_out = {"silent": len(unlabelled) - len(heard)}
        if not heard:
            return cls([], {key: np.zeros(0, bool) for key in labelled}, left_out)
        shared = shared_sound([clip.stretch for clip in heard], list(labelled.values()))
        copies = shared.overlaps.any(1)
        used = ~copies & ~shared.repeats
        left_out |= {"with the sound of a labelled clip": copies.sum(), "repeated": (~copies & ~used).sum()}
        files = np.unique([clip.piece.recording for clip in heard], return_inverse=True)[1]
        holding = (shared.overlaps | shared.same_file).T
        related = {key: np.isin(files[used], files[holds]) for key, holds in zip(labelled, holding, strict=True)}
        return cls([clip for clip, is_used in zip(heard, used, strict=True) if is_used], related, left_out)

    def apart_from(self, test: Iterable[Clip]) -> list[UnlabelledClip]:
        """The clips that are not from the recording of any of these test clips."""
        barred = np.any([np.zeros(len(self.clips), bool), *(self.related[clip.id] for clip in test)], 0)
        return [clip for clip, is_barred in zip(self.clips, barred, strict=True) if not is_barred]

    def values(self, apart_from: Iterable[Clip] = ()) -> Tensor:
        """The embeddings [clips, values], without any from the recording of a test clip in `apart_from`."""
        kept = [clip.values for clip in self.apart_from(apart_from)]
        return torch.stack(kept).float() if kept else torch.empty(0)

    def findings(self) -> Iterator[Finding]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.left_out.items() if count)
        if self.clips:
            yield note(f"Used {counted(len(self.clips), 'unlabelled clip')}" + f"; left out {reasons}" * bool(reasons))
        else:
            yield warning(f"no unlabelled clip was used; left out {reasons}")
