"""Reading a user's unlabelled sound: choosing its pieces, and embedding them."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from heapq import merge
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np
import torch

from fewsound import audio
from fewsound.data.clip import Clip
from fewsound.data.findings import Finding, note
from fewsound.data.folders import audio_files, other_files
from fewsound.data.ingest import SILENT_PEAK
from fewsound.data.related import Traces
from fewsound.data.shared_sound import compact_traces
from fewsound.data.sounds import Unreadable, progress, refuse_unreadable
from fewsound.data.source import Location, Sound, SoundList, Source, checked_pair
from fewsound.encoders.base import Encoder
from fewsound.errors import FewsoundError, counted
from fewsound.heads.unlabelled import MOST_UNLABELLED
from fewsound.model.unlabelled_set import Piece, UnlabelledClip, merged
from fewsound.threads import Pool, clip_threads

UNCUT_SECONDS, UNCUT_FACTOR = 3.0, 2  # a file is cut if it is longer than this, and than so many of the longest clip
SHORTEST_PIECE = 0.05  # seconds


class UnlabelledInput:
    """Unlabelled files or arrays. They are opened at once, so that a wrong path is reported before any long work.

    Attributes:
        skipped: With `skip_bad`, why each sound that cannot be read was left out.
    """

    def __init__(self, source: Source, skip_bad: bool, remark: str = "") -> None:
        self.source, self.skip_bad, self.remark, self.skipped = source, skip_bad, remark, list[str]()
        measured, problems = source.measure()
        lengths = {location: entry[1:3] for location, entry in source.cache.items() if entry[2] > 0}
        whole = {clip.id: clip for clip in measured} | {  # a recording may be longer than the limit for a clip
            clip.id: replace(clip, digest=lengths[clip.audio][0], seconds=lengths[clip.audio][1])
            for clip in source.listed
            if clip.audio in lengths
        }
        self.recordings = {clip.digest: clip for clip in whole.values()}
        self._skip([problem for problem in problems if problem.clip_id not in whole])

    @classmethod
    def in_folder(cls, path: Path, skip_bad: bool) -> Self:
        """The audio files at any depth of a folder, or a single recording."""
        if not path.exists():
            raise FewsoundError(f"{path} does not exist")
        files, remark = (audio_files(path), other_files(path)) if path.is_dir() else ([path], "")
        if not files:
            raise FewsoundError("; ".join(filter(None, [f"no unlabelled audio files in {path}", remark])))
        clips = [Clip(str(number), audio.file_location(file), "") for number, file in enumerate(files)]
        return cls(Source(clips), skip_bad, remark)

    @classmethod
    def of(cls, given: Location | Iterable[Sound] | None, skip_bad: bool) -> Self | None:
        """A folder, a recording or a list of sounds; None if there is none, or the list is empty."""
        if isinstance(given, str | os.PathLike):
            return cls.in_folder(Path(given), skip_bad)
        source = SoundList(() if given is None else given)
        return cls(source, skip_bad) if source.listed else None

    def _skip(self, problems: Sequence[Unreadable]) -> None:
        ids = {problem.clip_id for problem in problems}
        self.recordings = {digest: clip for digest, clip in self.recordings.items() if clip.id not in ids}
        prefix = "unlabelled " if isinstance(self.source, SoundList) else ""
        self.skipped += [prefix + self.source.explain(problem) for problem in problems]
        if not self.skip_bad:
            refuse_unreadable(self.skipped, self.source.skip_option)
        if not self.recordings:
            raise FewsoundError("\n  ".join(["none of the unlabelled audio can be read:", *self.skipped]))

    def read(self, encoder: Encoder | None, labelled: Sequence[Clip]) -> tuple[list[UnlabelledClip], list[Finding]]:
        """At most MOST_UNLABELLED clips. Long recordings are cut into pieces of the median labelled clip's length.

        Without an encoder the clips are only chosen, and each that is not silent has a single zero as its values.
        """
        seconds = max(median(clip.seconds for clip in labelled), SHORTEST_PIECE)
        uncut = max(UNCUT_SECONDS, UNCUT_FACTOR * max(clip.seconds for clip in labelled))
        counts = {
            digest: round(clip.seconds / seconds) if clip.seconds > uncut else 1
            for digest, clip in self.recordings.items()
        }
        first = sorted(counts)[:MOST_UNLABELLED]
        in_turn = merge(*(_pieces(self.recordings[key], counts[key]) for key in first), key=lambda it: it.priority)
        pieces = list(islice(in_turn, MOST_UNLABELLED))
        with clip_threads() as pool:
            outcomes = list(progress(self._embedded(encoder, pieces, pool), len(pieces)))
        self._skip([outcome for outcome in outcomes if isinstance(outcome, Unreadable)])
        clips = [it for it in outcomes if isinstance(it, UnlabelledClip) and it.piece.recording in self.recordings]

        remarks = [self.remark, *(f"Skipped {problem}" for problem in self.skipped)]
        if long := sum(count > 1 for count in counts.values()):
            remarks.append(f"Cut {counted(long, 'long unlabelled recording')} into pieces of about {seconds:.2g} s")
        if (total := sum(counts.values())) > len(pieces):
            remarks.append(f"Took a sample of {len(pieces):,} from the {total:,} unlabelled clips")
        return merged([], clips), [note(remark) for remark in remarks if remark]

    def _embedded(
        self, encoder: Encoder | None, pieces: Sequence[Piece], pool: Pool
    ) -> Iterator[UnlabelledClip | Unreadable]:
        arrays = self.source.arrays if isinstance(self.source, SoundList) else {}
        in_files, in_arrays = {}, []
        for piece in pieces:
            if (clip := self.recordings[piece.recording]).id in arrays:
                in_arrays.append((clip.id, piece))
            else:
                in_files[replace(clip, segment=(piece.start, piece.end or -1))] = piece
        for outcome in self.source.analyse([*in_files], lambda c, *sound: _embed(encoder, in_files[c], *sound), pool):
            yield outcome if isinstance(outcome, Unreadable) else outcome[1]
        sounds = {key: checked_pair(*arrays[key]) for key in {key for key, _ in in_arrays}}
        yield from pool.results(partial(_embed, encoder, piece, *_cut(piece, *sounds[key])) for key, piece in in_arrays)


def _pieces(recording: Clip, count: int) -> Iterator[Piece]:
    """The equal parts of a recording, in a random order that follows from its content."""
    numbers = random.Random(recording.digest).sample(range(count), min(count, MOST_UNLABELLED))
    for turn, number in enumerate(numbers):
        start, end = (round(recording.seconds * edge / count, 3) for edge in (number, number + 1))
        yield Piece(recording.digest, start, end if number + 1 < count else None, turn)


def _cut(piece: Piece, samples: audio.Samples, rate: float) -> tuple[audio.Samples, float]:
    return samples[round(piece.start * rate) : None if piece.end is None else round(piece.end * rate)], rate


def _embed(encoder: Encoder | None, piece: Piece, samples: audio.Samples, rate: float) -> UnlabelledClip:
    silent = not len(samples) or np.ptp(samples) <= 2 * SILENT_PEAK
    values = torch.empty(0) if silent else encoder.embed(samples, rate).values if encoder else torch.zeros(1)
    return UnlabelledClip(piece, values.half(), compact_traces(Traces.of(samples, rate)))
