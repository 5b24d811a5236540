"""Loading and checking clips, for the recipes, the commands and the Python interface.

Clips are measured and then screened: each is decoded once, to find those that are unreadable, silent, copies of
another, or cut from one recording. A caller that needs more of the samples, such as embeddings, analyses them in the
same pass.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic

import numpy as np

from fewsound import audio
from fewsound.data import copies
from fewsound.data.audio_cache import AudioCache
from fewsound.data.caveats import label_doubts
from fewsound.data.clip import MARKS, Clip, classes_of
from fewsound.data.findings import Finding, note, warning
from fewsound.data.related import Traces, mark_related
from fewsound.data.sounds import Analyse, Result, Unreadable, progress, refuse_unreadable
from fewsound.data.source import Source
from fewsound.errors import counted
from fewsound.hashing import fingerprint
from fewsound.threads import Pool, cores

SILENT_PEAK = 1e-4  # -80 dB


@dataclass
class Screening:
    """The results of decoding every clip. Clips are named by their ids."""

    problems: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)
    marks: dict[str, dict[str, str]] = field(default_factory=dict)  # the MARKS of each clip that has any
    in_reference: list[str] = field(default_factory=list)  # copies of a clip of the reference set


@dataclass(frozen=True)
class Ingested(Generic[Result]):
    """The readable clips, with notes and warnings about them. `results` and `traces` are by clip id."""

    clips: list[Clip]
    findings: list[Finding]
    screening: Screening
    results: dict[str, Result]
    traces: dict[str, Traces]


def ingest(
    source: Source,
    analyse: Analyse[Result] | None = None,
    *,
    skip_bad: bool = False,
    pool: Pool | None = None,
    trusted: bool = False,
    reference: Sequence[Clip] | None = None,
    cache: AudioCache | None = None,
) -> Ingested[Result]:
    """Measure and screen the clips of a source.

    Args:
        analyse: called with each clip, its samples and their rate, in the threads of `pool`.
        skip_bad: leave out unreadable clips. Otherwise they are all named in one error.
        trusted: the clips are a published or generated set, which is not searched for related clips, nor decoded
            unless some clip is to be skipped.
        reference: look for copies of these clips, rather than for copies within the source.
        cache: reuse an earlier screening of the same clips, which gives no `results` or `traces`.
    """
    clips, unopened = source.measure()
    screener = Screener(source, None if unopened and not skip_bad else analyse, [] if trusted else reference, skip_bad)
    screening = Screening()
    if unopened or skip_bad or not trusted:
        with nullcontext(pool) if pool else Pool(cores()) as threads:
            screening = screener.cached(clips, threads, cache) if cache else screener.screen(clips, threads)
    screening.problems = [*map(source.explain, unopened), *screening.problems]
    unreadable = set(screening.unreadable)
    clips = [_marked(clip, screening) for clip in clips if clip.id not in unreadable]
    if not (skip_bad and clips):
        refuse_unreadable(screening.problems, source.skip_option)
    findings = list(_findings(source.listed, clips, screening))
    return Ingested(clips, findings, screening, screener.results, screener.traces)


def _marked(clip: Clip, screening: Screening) -> Clip:
    marks: dict[str, Any] = screening.marks.get(clip.id, {})
    return replace(clip.without_relations, **marks)


class Screener(Generic[Result]):
    """Decodes clips, and keeps the results of `analyse` and, without a reference set, each clip's traces."""

    def __init__(
        self, source: Source, analyse: Analyse[Result] | None, reference: Sequence[Clip] | None, skip_bad: bool
    ) -> None:
        self.source, self.analyse, self.reference, self.skip_bad = source, analyse, reference, skip_bad
        self.results: dict[str, Result] = {}
        self.traces: dict[str, Traces] = {}

    def cached(self, clips: Sequence[Clip], pool: Pool, cache: AudioCache) -> Screening:
        """`screen`, through the cache. Unreadable clips are retried, as a pipe or a disk may have failed only once."""
        reference = None if self.reference is None else [clip.digest for clip in self.reference]
        listed = [(clip.id, clip.audio, clip.digest, clip.label, clip.group, clip.fold) for clip in clips]
        key = fingerprint(listed, reference, list(asdict(Screening())))
        known = cache.screening(key)
        bad = set(known["unreadable"] if known else ())
        if not known or self._excerpts([clip for clip in clips if clip.id in bad], pool):
            known = asdict(self.screen(clips, pool))
        cache.keep_screening(key, known)
        return Screening(**known)

    def screen(self, clips: Sequence[Clip], pool: Pool) -> Screening:
        found, decoded = Screening(), set()
        reference = None if self.reference is None else copies.Excerpts(self._excerpts(self.reference, pool))

        def inspect(clip: Clip, samples: audio.Samples, rate: float) -> tuple[bool, bool]:
            if self.analyse and (self.skip_bad or not found.problems):  # skipped once ingest is sure to fail
                self.results[clip.id] = self.analyse(clip, samples, rate)
            if reference is None:
                self.traces[clip.id] = Traces.of(samples, rate)
            silent = not len(samples) or bool(np.ptp(samples) <= 2 * SILENT_PEAK)
            return silent, reference is not None and reference.has_copy_of(copies.excerpt(samples, rate))

        for outcome in progress(self.source.analyse(clips, inspect, pool), len(clips)):
            if isinstance(outcome, Unreadable):
                found.problems.append(self.source.explain(outcome))
                continue
            clip, (silent, is_copy) = outcome
            decoded.add(clip.id)
            found.silent += [clip.id] * silent
            found.in_reference += [clip.id] * is_copy
        found.unreadable = [clip.id for clip in clips if clip.id not in decoded]
        for clip in mark_related([clip for clip in clips if clip.id in self.traces], self.traces):
            if marks := {mark: value for mark in MARKS if (value := getattr(clip, mark))}:
                found.marks[clip.id] = marks
        return found

    def _excerpts(self, clips: Sequence[Clip], pool: Pool) -> list[audio.Samples]:
        """The excerpts of the clips that can be read."""
        outcomes = self.source.analyse(clips, lambda _, samples, rate: copies.excerpt(samples, rate), pool)
        return [outcome[1] for outcome in outcomes if not isinstance(outcome, Unreadable)]


def _findings(listed: Sequence[Clip], kept: Sequence[Clip], screening: Screening) -> Iterator[Finding]:
    yield from (note(f"Skipped {problem}") for problem in screening.problems)
    if lost := sorted(set(classes_of(listed)) - set(classes_of(kept))):
        yield warning(f"no clip is left of these classes: {', '.join(lost)}")
    if screening.silent:
        first = next(clip for clip in kept if clip.id == screening.silent[0])
        yield warning(f"{counted(len(screening.silent), 'silent clip')}, such as {first.name}")
    if any(clip.label for clip in kept):
        yield from label_doubts(kept)
