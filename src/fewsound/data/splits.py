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
TOUCHING = 0.01  # seconds by which segments may overlap and still be apart


@dataclass(frozen=True)
class Draw:
    """The clips of one run. `valid` is the part of `train` that a schedule may hold out."""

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
    def digests(self) -> dict[str, str]:
        """Fingerprints of the parts that different jobs depend on."""
        return {
            "train_audio": audio_digest(self.train),
            "train_labels": fingerprint([clip.label for clip in self.train], [clip.id for clip in self.valid]),
            "test_audio": audio_digest(self.test),
            "test_labels": fingerprint([(clip.label, clip.group) for clip in self.test]),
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
    """Keep the clips' own folds; or test `test_share` of each class; or else deal the groups into five folds."""
    if any(clip.fold for clip in clips):
        refuse_all("clips without a fold, where others have one", [clip.id for clip in clips if not clip.fold])
        return [replace(c, fold=TRAIN_ONLY) if c.fold.lower() in (TRAIN_ONLY, "training") else c for c in clips]
    joined = _with_copies_joined(clips)
    if test_share is not None:
        tested = {clip.id for clip in hold_out(joined, lambda n: min(round(test_share * n), n - 1), seed, "test")}
        return [replace(clip, fold="1" if clip.id in tested else TRAIN_ONLY) for clip in clips]
    folds = _deal(joined, seed)
    return [replace(clip, fold=folds[twin.group]) for clip, twin in zip(clips, joined, strict=True)]


def inner_folds(clips: Sequence[Clip]) -> list[int]:
    """Folds within training clips, from 0; -1 for never held out. They follow from content, not from names."""
    joined = _with_copies_joined(clips)
    names = {name: min(clip.digest for clip in members) for name, members in grouped(joined, "group").items()}
    renamed = [replace(clip, group=names[clip.group]) for clip in joined]
    most = max(len(grouped(members, "group")) for members in grouped(renamed, "label").values())
    folds = _deal(renamed, 0, min(most, OWN_FOLDS))
    return [-1 if folds[clip.group] == TRAIN_ONLY else int(folds[clip.group]) - 1 for clip in renamed]


def sharing_sound(clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Copies of one recording, and pairs of segments that overlap; enough of those to link all that do."""
    yield from (same for sound, same in grouped(clips, "sound").items() if sound and len(same) > 1)
    for parts in grouped((clip for clip in clips if clip.segment), "audio").values():
        furthest, reached = parts[0], 0.0
        for clip in sorted(parts, key=lambda clip: clip.span):
            if clip.span[0] < reached - TOUCHING:
                yield [furthest, clip]
            if clip.span[1] > reached:
                furthest, reached = clip, clip.span[1]


def _with_copies_joined(clips: Sequence[Clip]) -> list[Clip]:
    """Groups that share sound, through copies or overlapping segments, become one."""
    roots = connected_components((clip.group for clip in same) for same in sharing_sound(clips))
    return [replace(clip, group=roots.get(clip.group, clip.group)) for clip in clips]


def _deal(clips: Sequence[Clip], seed: int, count: int = OWN_FOLDS) -> dict[str, str]:
    """Give each group, largest first, to the fold that has fewest clips of its classes.

    The only group of a class is never tested: no run could learn the class without it.
    """
    by_class = grouped(clips, "label").values()
    folds = {members[0].group: TRAIN_ONLY for members in by_class if len(grouped(members, "group")) == 1}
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
    return sorted({clip.fold for clip in clips} - {TRAIN_ONLY}, key=natural_order)


def require_folds(clips: Sequence[Clip]) -> list[str]:
    """The tested folds, or an error that says why there are none."""
    if folds := tested_folds(clips):
        return folds
    if any(len(grouped(members, "group")) > 1 for members in grouped(_with_copies_joined(clips), "label").values()):
        raise FewsoundError(
            f"no clips can be held out for testing: every fold is '{TRAIN_ONLY}', or groups span classes"
        )
    raise FewsoundError(
        "no clips can be held out for testing: a class needs two different recordings or groups. Copies and "
        "overlapping segments count as one, and so do the parts of a file unless they are given groups of their own"
    )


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

    A class with fewer is refused, unless `at_most`.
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
        valid = []  # too few classes are represented to steer a schedule
    return Draw(train, valid, [clip for clip in clips if clip.fold == fold])
