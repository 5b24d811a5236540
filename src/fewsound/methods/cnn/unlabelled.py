"""The unlabelled clips of a run. They hold no sound of its test clips, unless those are what was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fewsound.data.clip import Clip, grouped
from fewsound.data.splits import Draw, shuffled, tested_folds
from fewsound.engine.job import Job, JobContext
from fewsound.evaluation.results import TEST_CLIPS
from fewsound.features.feature_set import ClipSet
from fewsound.files import read_json, write_json
from fewsound.hashing import fingerprint
from fewsound.methods.cnn.embeddings import from_recordings

POOLS = "pools.json"


def from_target(name: str, clips: Sequence[Clip], draw: Draw, fold: str) -> list[Clip]:
    """The test clips, or the fold's training clips that were not drawn. Copies count once."""
    from fewsound.heads.unlabelled import MOST_UNLABELLED

    drawn = {clip.sound for clip in draw.train}
    wanted = draw.test if name == TEST_CLIPS else [clip for clip in clips if clip.fold != fold]
    distinct = [same[0] for sound, same in grouped(wanted, "sound").items() if sound not in drawn]
    return shuffled(distinct, "unlabelled")[:MOST_UNLABELLED]


@dataclass(eq=False)
class ChoosePools(Job):
    """For each fold, the pieces of a folder's recordings that share no recording with a test clip."""

    kind = "unlabelled/1"

    folder: Path
    recordings: ClipSet
    target: ClipSet

    def inputs(self) -> dict[str, Any]:
        folds = fingerprint([clip.fold for clip in self.target.clips])
        return {"recordings": self.recordings.digest, "target": self.target.digest, "folds": folds}

    def uses_gpu(self) -> bool:
        return False

    def run(self, context: JobContext) -> None:
        from fewsound.data.related import Traces
        from fewsound.data.shared_sound import Stretch, compact_traces
        from fewsound.data.source import Source
        from fewsound.model.unlabelled_input import UnlabelledInput
        from fewsound.model.unlabelled_set import UnlabelledPool

        clips, given = self.target.clips, UnlabelledInput(Source(self.recordings.clips), skip_bad=False)
        traces = from_recordings(clips, lambda samples, rate: compact_traces(Traces.of(samples, rate)))
        (target := Source(clips)).measure()
        stretches = {c.id: Stretch(target.cache[c.audio][1], c.span, own) for c, own in zip(clips, traces, strict=True)}
        pools = {}
        for fold in tested_folds(clips):
            test = [clip for clip in clips if clip.fold == fold]
            pieces, _ = given.read(None, [clip for clip in clips if clip.fold != fold])
            pool = UnlabelledPool.beside(pieces, {clip.id: stretches[clip.id] for clip in test})
            kept = [(given.recordings[it.piece.recording].id, it.piece) for it in pool.apart_from(test)]
            rows = [(name, piece.recording, piece.start, piece.end) for name, piece in kept]
            pools[fold] = {"pieces": rows, "left_out": len(pieces) - len(rows)}
        write_json(context.out / POOLS, {"folds": pools})

    @cached_property
    def _pools(self) -> dict[str, dict[str, Any]]:
        return read_json(self.folder / POOLS)["folds"]

    def clips(self, fold: str, draw: Draw) -> list[Clip]:
        """The pool of a run, without the files that it has labels for."""
        by_id, drawn = {clip.id: clip for clip in self.recordings.clips}, {clip.digest for clip in draw.train}
        return [
            replace(by_id[name], id=f"{name} {start}", segment=(start, end or -1), digest=fingerprint(file, start, end))
            for name, file, start, end in self._pools[fold]["pieces"]
            if file not in drawn
        ]

    def summary(self, name: str) -> str:
        used, left_out = zip(*((len(pool["pieces"]), pool["left_out"]) for pool in self._pools.values()), strict=True)
        return (
            f"Unlabelled {name}: {_range(used)} clips a fold; {_range(left_out)} more were left out as silent, "
            "repeated, or from the recording of a test clip"
        )


def _range(counts: Sequence[int]) -> str:
    return " to ".join(map(str, dict.fromkeys([min(counts), max(counts)])))
