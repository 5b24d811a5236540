"""Folds, few-shot draws and validation clips. All are functions of the clips and a seed alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median

from fewsound.data.clip import Clip, audio_digest, classes_of, connected_components, grouped, natural_order
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import derive_seed, fingerprint

TRAIN_ONLY = "train"  # the fold of clips that are never tested
OWN_FOLDS = 5
SEPARATE_RECORDINGS = "Add separate recordings or, if these are separate, list them in a CSV with a group column"
OVERLAP_TOLERANCE = 0.01  # seconds; segments that overlap by less count as separate


@dataclass(frozen=True)
class Draw:
    """The clips of one run. `valid` is the part of `train` that may be held out to set the learning rate."""

    train: Sequence[Clip]
    valid: Sequence[Clip]
    test: Sequence[Clip]

    @property
    def classes(self) -> list[str]:
        return classes_of(self.train)

    @property
    def fitted(self) -> list[Clip]:
        """`train` without `valid`."""
        held = {clip.id for clip in self.valid}
        return [clip for clip in self.train if clip.id not in held]

    @cached_property
    def test_groups(self) -> list[str]:
        """The independent unit that each test clip belongs to, for intervals; "" for a further copy of a clip."""
        first = {(clip.sound or clip.id, clip.label): clip.id for clip in reversed(self.test)}
        distinct = set(first.values())
        return [clip.group if clip.id in distinct else "" for clip in merge_related_groups(self.test)]

    @cached_property
    def digests(self) -> dict[str, str]:
        """Fingerprints of the parts that different jobs depend on."""
        sources = [(clip.id, clip.source) for clip in self.train if clip.source]  # they determine the inner folds
        return {
            "train_audio": audio_digest(self.train),
            "train_labels": fingerprint(
                [clip.label for clip in self.train], [clip.id for clip in self.valid], *sources
            ),
            "test_audio": audio_digest(self.test),
            "test_labels": fingerprint(list(zip([clip.label for clip in self.test], self.test_groups, strict=True))),
        }


def shuffled(clips: Iterable[Clip], *seed: object, key: Callable[[Clip], str] = lambda clip: clip.id) -> list[Clip]:
    """A random order in which adding or removing a clip does not move the others."""
    multiplier = derive_seed(*seed) | 1
    return sorted(clips, key=lambda clip: _number(key(clip)) * multiplier % 2**60)


@cache
def _number(name: str) -> int:
    return derive_seed(name)


def hold_out(clips: Sequence[Clip], quota: Callable[[int], int], *seed: object) -> list[Clip]:
    """Random whole groups, with at most `quota(n)` of the n clips of any class."""
    room = Counter({label: quota(count) for label, count in Counter(clip.label for clip in clips).items()})
    held = []
    for group in grouped(shuffled(clips, *seed, key=lambda clip: clip.group), "group").values():
        if all(room[label] >= count for label, count in Counter(clip.label for clip in group).items()):
            held += group
            room.subtract(clip.label for clip in group)
    return sorted(held, key=lambda clip: clip.id)


def with_folds(clips: Sequence[Clip], test_share: float | None, seed: int) -> list[Clip]:
    """Keep the clips' own folds; or test `test_share` of each class; or else assign the groups to five folds."""
    if any(clip.fold for clip in clips):
        refuse_all("clips without a fold, where others have one", [clip.id for clip in clips if not clip.fold])
        return [replace(c, fold=TRAIN_ONLY) if c.fold.lower() in (TRAIN_ONLY, "training") else c for c in clips]
    joined = merge_related_groups(clips)
    if test_share is not None:
        tested = {clip.id for clip in hold_out(joined, lambda n: min(round(test_share * n), n - 1), seed, "test")}
        return [replace(clip, fold="1" if clip.id in tested else TRAIN_ONLY) for clip in clips]
    if _mostly_single_recordings(clips):
        return [replace(clip, fold=TRAIN_ONLY) for clip in clips]
    folds = _assign_folds(joined, seed)
    return [replace(clip, fold=folds[merged.group]) for clip, merged in zip(clips, joined, strict=True)]


def _mostly_single_recordings(clips: Sequence[Clip]) -> bool:
    """Whether most classes have one recording. The error on the remaining classes would then be misleading."""
    return 2 * len(single_recording_classes(clips)) > len(classes_of(clips))


def inner_folds(clips: Sequence[Clip]) -> list[int]:
    """The fold of each training clip, from 0, or -1 if it is never held out. Folds depend on content, not names."""
    joined = merge_related_groups(clips, ["source"])
    if 2 * len(single_group_classes(joined)) > len(classes_of(clips)):
        joined = merge_related_groups(clips, [])  # calibrating within recordings is better than not calibrating
    names = {name: min(clip.digest for clip in members) for name, members in grouped(joined, "group").items()}
    renamed = [replace(clip, group=names[clip.group]) for clip in joined]
    most = max(len(grouped(members, "group")) for members in grouped(renamed, "label").values())
    folds = _assign_folds(renamed, 0, min(most, OWN_FOLDS))
    return [-1 if folds[clip.group] == TRAIN_ONLY else int(folds[clip.group]) - 1 for clip in renamed]


def sharing_sound(clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Sets of copies, and pairs of overlapping segments (enough pairs to connect all segments that overlap)."""
    yield from (same for sound, same in grouped(clips, "sound").items() if sound and len(same) > 1)
    for parts in grouped((clip for clip in clips if clip.segment), "audio").values():
        furthest, reached = parts[0], 0.0
        for clip in sorted(parts, key=lambda clip: clip.span):
            if clip.span[0] < reached - OVERLAP_TOLERANCE:
                yield [furthest, clip]
            if clip.span[1] > reached:
                furthest, reached = clip, clip.span[1]


def merge_related_groups(clips: Sequence[Clip], marks: Sequence[str] = ("source", "series")) -> list[Clip]:
    """The clips, with one group for all that are linked by copies, overlapping segments or one of the `marks`."""
    related = [*sharing_sound(clips), *(same for mark in marks for name, same in grouped(clips, mark).items() if name)]
    roots = connected_components((clip.group for clip in same) for same in related)
    return [replace(clip, group=roots.get(clip.group, clip.group)) for clip in clips]


def single_group_classes(clips: Iterable[Clip]) -> list[str]:
    """The classes whose clips all belong to one group."""
    return sorted(label for label, members in grouped(clips, "label").items() if len(grouped(members, "group")) == 1)


def single_recording_classes(clips: Sequence[Clip]) -> list[str]:
    """The classes that have a single group only because their files were found to share a recording."""
    if not any(clip.source or clip.series for clip in clips):
        return []
    given = set(single_group_classes(merge_related_groups(clips, [])))
    return [label for label in single_group_classes(merge_related_groups(clips)) if label not in given]


def _assign_folds(clips: Sequence[Clip], seed: int, count: int = OWN_FOLDS) -> dict[str, str]:
    """Give each group, largest first, to the fold that has fewest clips of its classes.

    The only group of a class is never tested: no run could learn the class without it.
    """
    single = set(single_group_classes(clips))
    folds = {clip.group: TRAIN_ONLY for clip in clips if clip.label in single}
    free = (clip for clip in clips if clip.group not in folds)
    groups = grouped(shuffled(free, seed, "folds", key=lambda clip: clip.group), "group")
    counts: dict[str, Counter[str]] = {str(number + 1): Counter() for number in range(count)}
    for name, members in sorted(groups.items(), key=lambda item: -len(item[1])):
        labels = [clip.label for clip in members]
        loads = {fold: (sum(held[label] for label in labels), held.total()) for fold, held in counts.items()}
        folds[name] = min(loads, key=loads.__getitem__)
        counts[folds[name]].update(labels)
    return folds


def tested_folds(clips: Iterable[Clip]) -> list[str]:
    """The folds that have test clips, in natural order."""
    return sorted({clip.fold for clip in clips} - {TRAIN_ONLY}, key=natural_order)


def require_folds(clips: Sequence[Clip]) -> list[str]:
    """The tested folds, or an error that says why there are none."""
    if folds := tested_folds(clips):
        return folds
    if single := single_recording_classes(clips):
        raise FewsoundError(
            f"no clips can be held out for testing: {one_recording_each(single)}. Testing on parts of a training "
            f"recording would give too low an error. {SEPARATE_RECORDINGS}"
        )
    if any(len(grouped(members, "group")) > 1 for members in grouped(merge_related_groups(clips), "label").values()):
        raise FewsoundError(
            f"no clips can be held out for testing: every fold is '{TRAIN_ONLY}', or groups span classes"
        )
    raise FewsoundError(
        "no clips can be held out for testing: a class needs two different recordings or groups. Copies and "
        "overlapping segments count as one, and so do the parts of a file unless they are given groups of their own"
    )


def one_recording_each(labels: Sequence[str]) -> str:
    """A clause for messages that names the classes from `single_recording_classes`."""
    return f"the files of {', '.join(labels)} seem to be cut from one recording{' a class' * (len(labels) > 1)}"


def usual_training_clips(clips: Sequence[Clip]) -> float:
    """How many clips the median class trains on, on average over the folds."""
    folds, by_class = tested_folds(clips), grouped(clips, "label").values()
    return median(sum(clip.fold != fold for clip in members for fold in folds) for members in by_class) / len(folds)


def draw(
    clips: Sequence[Clip],
    fold: str,
    shots: int | None,
    repeat: int,
    valid_share: float,
    seed: int,
    at_most: bool = False,
) -> Draw:
    """Take `shots` clips a class (None: all) from outside `fold`. A larger draw contains a smaller one.

    A class with fewer clips is an error, unless `at_most` is set.
    """
    train = [clip for clip in clips if clip.fold != fold]
    if shots is not None:
        by_class = grouped(shuffled(train, seed, fold, repeat), "label")
        short = [f"{label} has {len(members)}" for label, members in sorted(by_class.items()) if len(members) < shots]
        refuse_all(f"classes with too few training clips for --shots {shots} in fold {fold}", [] if at_most else short)
        train = sorted((clip for members in by_class.values() for clip in members[:shots]), key=lambda clip: clip.id)
    classes = classes_of(train)
    if len(classes) < 2:
        raise FewsoundError(f"fold {fold} leaves fewer than two classes to train on")
    valid = hold_out(train, lambda n: int(valid_share * n + 1e-9), seed, fold, repeat, "valid")
    if 2 * len(classes_of(valid)) <= len(classes):
        valid = []  # too few classes are represented to guide the learning rate
    return Draw(train, valid, [clip for clip in clips if clip.fold == fold])
