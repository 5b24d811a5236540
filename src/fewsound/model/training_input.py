"""Reading labelled clips and annotated recordings into a training set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from torch import Tensor

from fewsound import audio, limits
from fewsound.data.annotations import AnnotatedRecording
from fewsound.data.clip import Clip, classes_of, file_clip
from fewsound.data.ingest import Ingested, ingest
from fewsound.data.inventory import measure
from fewsound.data.sounds import Analyse, Result, Unreadable, analyse_each, refuse_unreadable
from fewsound.data.source import Source
from fewsound.detection.examples import CONTEXT_SECONDS, make_example
from fewsound.detection.normal import ClipSummary, summarise_clip
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.joined import JoinedEncoder
from fewsound.errors import FewsoundError
from fewsound.model.training_set import EmbeddedClip, TrainingSet, detector_clips
from fewsound.threads import clip_threads

SHORTEST_UNMARKED, LONGEST_UNMARKED = 0.25, 4.0  # seconds in a piece of an unmarked stretch
MOST_WINDOWED_CLASSES = 2  # only data with so few classes is likely to become a model of normal sound


def ingest_with_torch(source: Source, analyse: Analyse[Result], skip_bad: bool) -> Ingested[Result]:
    """`ingest`, for an analysis that runs in torch."""
    with clip_threads() as pool:
        return ingest(source, analyse, skip_bad=skip_bad, pool=pool)


def read_training_set(
    encoder: JoinedEncoder, source: Source, skip_bad: bool, recordings: Sequence[AnnotatedRecording] = ()
) -> tuple[TrainingSet, Ingested[Any]]:
    """The training set, and what was found in reading it. If the clips are marked events, give their `recordings`."""
    limits.require_cnn_clips(len(source.listed))
    windows = len(classes_of(source.listed)) <= MOST_WINDOWED_CLASSES
    for_detector = set() if recordings else {clip.digest for clip in detector_clips(source.measure()[0])}
    examples: dict[str, Tensor] = {}
    of_alarm = encoder.for_alarm()

    def analyse(clip: Clip, samples: audio.Samples, rate: float) -> tuple[Embedding, ClipSummary]:
        if clip.digest in for_detector:
            examples[clip.digest] = make_example(encoder.primary, samples, rate, view=encoder.view)
        return encoder.embed_variants(samples, rate), summarise_clip(of_alarm, samples, rate, windows)

    ingested = ingest_with_torch(source, analyse, skip_bad)
    embedded = {
        clip.digest: EmbeddedClip.compact(*ingested.results.pop(clip.id), ingested.traces.pop(clip.id))
        for clip in ingested.clips
    }
    unmarked = detector_clips(measure(list(_unmarked_pieces(recordings, skip_bad)), source.cache)[0])
    if recordings:
        examples = _examples_in_context(encoder, [*detector_clips(ingested.clips), *unmarked], source, skip_bad)
    digests = {clip.audio: source.cache[clip.audio][1] for clip in (*ingested.clips, *unmarked) if clip.segment}
    annotated = frozenset(digests.values() if recordings else ())
    return TrainingSet(ingested.clips, embedded, unmarked, examples, digests, annotated), ingested


def _unmarked_pieces(recordings: Sequence[AnnotatedRecording], skip_bad: bool) -> Iterator[Clip]:
    for recording in recordings:
        try:
            stretches = [(start, end) for start, end in recording.unmarked if end - start >= SHORTEST_UNMARKED]
        except FewsoundError as error:
            refuse_unreadable([] if skip_bad else [str(error)])
            continue
        for start, end in stretches:
            edges = np.linspace(start, end, 1 + ceil((end - start) / LONGEST_UNMARKED)).round(3).tolist()
            yield from (file_clip(recording.path, recording.name, segment=piece) for piece in pairwise(edges))


def _examples_in_context(
    encoder: JoinedEncoder, clips: Sequence[Clip], source: Source, skip_bad: bool
) -> dict[str, Tensor]:
    """The detector's examples of segments, by digest. A marked event is read with the sound around it."""
    widened = {}
    for clip in clips:
        start, context = clip.span[0], CONTEXT_SECONDS / encoder.view.slowdown if clip.label else 0
        first, last = max(0, start - context), start + clip.seconds + context
        segment = first, last if last < source.cache[clip.audio][2] else -1.0
        widened[replace(clip, segment=segment)] = start - first, start - first + clip.seconds

    def example(clip: Clip, samples: audio.Samples, rate: float) -> Tensor:
        return make_example(encoder.primary, samples, rate, widened[clip], encoder.view)

    with clip_threads() as pool:
        outcomes = list(analyse_each(widened, example, pool))
    refuse_unreadable([] if skip_bad else [it.message for it in outcomes if isinstance(it, Unreadable)])
    return {outcome[0].digest: outcome[1] for outcome in outcomes if not isinstance(outcome, Unreadable)}
