"""Finding the test clips that a stored model has seen in training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewsound.data.clip import Clip, has_groups
from fewsound.data.related import Traces, mark_related
from fewsound.data.shared_sound import Stretch, shared_sound
from fewsound.data.source import Source
from fewsound.data.splits import merge_related_groups
from fewsound.model.training_set import TrainingSet

TRAINING = "training"


class Overlap(NamedTuple):
    trained_on: list[Clip]  # copies of a training clip in any format, or segments that overlap one
    related: list[Clip]  # other clips of a training clip's group or recording
    unlabelled: list[Clip]  # clips, not among `trained_on`, whose sound the model had without a label


def find_overlap(
    training_set: TrainingSet, clips: Sequence[Clip], traces: Mapping[str, Traces], source: Source
) -> Overlap:
    """`clips` and their `traces` have been ingested from `source`."""
    old = [replace(c, id=f"old {c.id}", audio=training_set.recording_of(c)) for c in training_set.clips]
    new = [replace(c, id=f"new {c.id}", audio=source.cache[c.audio][1]) for c in clips]  # files are named by content
    all_traces = {c.id: training_set.traces(c) for c in old} | {f"new {key}": it for key, it in traces.items()}
    marked = mark_related([clip.without_relations for clip in (*old, *new)], all_traces)

    def joined_to_training(groups: Sequence[str], marks: Sequence[str]) -> list[bool]:
        regrouped = [replace(c, group=g) for c, g in zip(marked, [*[TRAINING] * len(old), *groups], strict=True)]
        merged = merge_related_groups(regrouped, marks)
        return [clip.group == merged[0].group for clip in merged[len(old) :]]

    given = {clip.group for clip in training_set.clips} if has_groups(clips) else set()
    files = training_set.recording_digests
    groups = [TRAINING if clip.group in given or clip.audio in files else clip.id for clip in new]
    seen, related = joined_to_training([clip.id for clip in new], []), joined_to_training(groups, ["source"])
    stretches = [Stretch(clip.audio, clip.span, all_traces[clip.id]) for clip in new]
    heard, beside_heard = _in_pool(training_set, stretches)
    flags = list(zip(clips, seen, heard, np.logical_or(related, beside_heard), strict=True))
    return Overlap(
        [clip for clip, is_seen, _, _ in flags if is_seen],
        [clip for clip, is_seen, is_heard, is_related in flags if is_related and not (is_seen or is_heard)],
        [clip for clip, is_seen, is_heard, _ in flags if is_heard and not is_seen],
    )


def _in_pool(training_set: TrainingSet, stretches: Sequence[Stretch]) -> tuple[Sequence[bool], Sequence[bool]]:
    """For each stretch, whether an unlabelled clip that was used holds its sound, and whether one is from its file."""
    if not (training_set.pool and training_set.pool.clips):
        return [False] * len(stretches), [False] * len(stretches)
    shared = shared_sound([clip.stretch for clip in training_set.pool.clips], stretches)
    return [it.any() for it in shared.overlaps.T], [it.any() for it in shared.same_file.T]
