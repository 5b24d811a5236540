"""`fewsound evaluate` with unlabelled clips: the same draws with and without them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewsound.data.clip import Clip
from fewsound.data.findings import Finding, note
from fewsound.data.ingest import Ingested
from fewsound.data.shared_sound import Stretch
from fewsound.data.source import Source
from fewsound.data.splits import Draw, shuffled
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Embedding
from fewsound.errors import counted
from fewsound.evaluation.results import Condition
from fewsound.evaluation.summary import Summary
from fewsound.heads.unlabelled import MOST_LABELLED, MOST_UNLABELLED
from fewsound.model.unlabelled_input import UnlabelledInput
from fewsound.model.unlabelled_set import UnlabelledPool
from fewsound.report.blocks import interval

Variants = Callable[[Sequence[Clip]], Embedding]


class FoldPools(NamedTuple):
    """The unlabelled clips of each draw: those of a folder, and if `transductive` the draw's test clips."""

    pool: UnlabelledPool | None
    transductive: bool
    variants: Variants

    def values(self, draw: Draw) -> Tensor:
        if not self.transductive:
            assert self.pool
            return self.pool.values(apart_from=draw.test)
        tests = self.variants(shuffled(draw.test, 0, key=lambda clip: clip.digest))[:, 0]
        others = [self.pool.values()] if self.pool else []
        return torch.cat([tests.values[tests.statistics.peak > 0], *others])[:MOST_UNLABELLED]

    def named(self, plain: Condition) -> Condition:
        """The condition for the rows that use these clips."""
        sources = ["unlabelled"] * bool(self.pool and (self.pool.clips or not self.transductive))
        return replace(plain, size=" + ".join([plain.size, *sources, *["test clips"] * self.transductive]))

    def findings(self, clips: Sequence[Clip]) -> Iterator[Finding]:
        if self.pool:
            yield from self.pool.findings()
        if self.transductive:
            yield note("The test clips of each fold were among its unlabelled clips, so its error holds only for them")
        elif self.pool and not self.pool.clips:
            yield note("To let the test clips in as unlabelled clips, add --transductive")
        elif self.pool and (related := len(self.pool.clips) - len(self.pool.values(apart_from=clips))):
            yield note(f"{related} of them share a recording with a labelled clip, and are left out where it is tested")
        if len(clips) > MOST_LABELLED:
            yield note(f"A model with more than {MOST_LABELLED:,} labelled clips does not use unlabelled ones")


def read_pool(
    unlabelled: UnlabelledInput, encoder: Encoder, ingested: Ingested[Any], source: Source
) -> tuple[UnlabelledPool, list[Finding]]:
    """The pool beside clips that were ingested from `source`."""
    clips, findings = unlabelled.read(encoder, ingested.clips)
    stretches = {c.id: Stretch(source.cache[c.audio][1], c.span, ingested.traces[c.id]) for c in ingested.clips}
    return UnlabelledPool.beside(clips, stretches), findings


def paired_changes(without: Sequence[Summary], pooled: Sequence[Summary]) -> Iterator[str]:
    """A line for each number of labelled clips a class."""
    for before, after in zip(without, pooled, strict=True):
        change, shots = after.minus(before), before.condition.shots
        assert change and before.cer and after.cer
        clips = "all labelled clips" if shots == "all" else f"{counted(shots, 'labelled clip')} a class"
        yield (
            f"Error with {clips}: {before.cer.value:.1f}% without the unlabelled clips, {after.cer.value:.1f}% with "
            f"them; paired change {change.value:+.1f} points (95% interval {interval(change, '+')})"
        )
