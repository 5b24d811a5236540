"""Notes and warnings on what an estimate covers, and on splits and labels that may make it misleading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from fewsound.data.clip import Clip, classes_of, grouped, has_groups
from fewsound.data.findings import Finding, note, warning
from fewsound.data.leaks import leaks
from fewsound.data.splits import (
    SEPARATE_RECORDINGS,
    TRAIN_ONLY,
    merge_related_groups,
    one_recording_each,
    single_recording_classes,
    tested_folds,
)
from fewsound.errors import counted


def class_counts(clips: Sequence[Clip]) -> str:
    """A line with the number of clips in each class."""
    counts = Counter(clip.label for clip in clips)
    if len(sizes := set(counts.values())) == 1:
        return f"{counted(len(counts), 'class')} of {counted(sizes.pop(), 'clip')}"
    return f"{len(counts)} classes: " + ", ".join(f"{label} {count}" for label, count in sorted(counts.items()))


def scope(clips: Sequence[Clip]) -> Finding:
    """What was held out to estimate the error, and so what the estimate covers. The clips must have folds."""
    tested = merge_related_groups([clip for clip in clips if clip.fold != TRAIN_ONLY])
    units = grouped(tested, "group")
    held = f"Held out: {counted(len(tested), 'clip')}"
    if any(len(grouped(members, "fold")) > 1 for members in grouped(clips, "audio").values() if members[0].segment):
        return note(f"{held}, some from files that were also trained on. The estimate covers more of these recordings.")
    if has_groups(clips):
        return note(f"{held} in {counted(len(units), 'given group')}. The estimate covers new groups like these.")
    if shared := [members for members in units.values() if len(grouped(members, "audio")) > 1]:
        one, other, *_ = (same[0].name for same in grouped(shared[0], "audio").values())
        held += f" from about {counted(len(units), 'recording')} (such as {one} and {other}, which seem to share one)"
    else:
        held += f" from {counted(len(units), 'file')}, each taken as a separate recording"
    return note(f"{held}. The estimate covers new recordings made like these, not other places, devices or sources.")


def caveats(clips: Sequence[Clip]) -> Iterator[Finding]:
    """Reasons why the scores on this split may be incomplete or optimistic. The clips must have folds."""
    folds = {label: {clip.fold for clip in members} for label, members in sorted(grouped(clips, "label").items())}
    if single := [label for label in single_recording_classes(clips) if folds[label] == {TRAIN_ONLY}]:
        never = "never tested" if tested_folds(clips) else "the error cannot be estimated"
        yield warning(f"{never}, because {one_recording_each(single)}. {SEPARATE_RECORDINGS}")
    untested = [label for label, used in folds.items() if used == {TRAIN_ONLY} and label not in single]
    if untested and (tested_folds(clips) or not single):
        yield warning(f"trained on but never tested, as a class needs two groups for that: {', '.join(untested)}")
    if untrained := [label for label, used in folds.items() if len(used) == 1 and TRAIN_ONLY not in used]:
        yield warning(f"all in one fold, so never trained on when tested, and always wrong: {', '.join(untrained)}")
    yield from _large_found_groups(clips)
    tested = tested_folds(clips)
    if len(tested) > 1 and "test" in map(str.lower, tested):
        advice = f"to test only one, call the rest {TRAIN_ONLY}"
        yield warning(f"{' and '.join(tested)} are each tested after training on the other; {advice}")
    if found := list(leaks(clips)):
        yield warning(f"scores are optimistic, with {counted(len(found), 'leak')} between folds: {found[0]}")
    elif mixed := [name for name, members in grouped(clips, "group").items() if len(grouped(members, "fold")) > 1]:
        yield note(
            f"Note: {counted(len(mixed), 'group')} in several folds, but under different classes, such as {mixed[0]}"
        )
    files = grouped((clip for clip in clips if clip.segment), "audio").values()
    if spread := [parts for parts in files if len(grouped(parts, "fold")) > 1]:
        yield warning(f"scores may be optimistic, as parts of one file lie in different folds ({spread[0][0].name})")
    series = (grouped(same, "fold") for name, same in grouped(clips, "series").items() if name)
    if sides := next((list(by_fold.values()) for by_fold in series if len(by_fold) > 1), None):
        pair = f"{sides[0][0].name} and {sides[1][0].name}"
        yield warning(f"scores may be optimistic, as different folds seem to share a recording ({pair})")


def _large_found_groups(clips: Sequence[Clip]) -> Iterator[Finding]:
    """A note for each class in which half or more of the clips seem to share a recording, and so share a fold."""
    if has_groups(clips):
        return
    tested = [clip for clip in merge_related_groups(clips) if clip.fold != TRAIN_ONLY]
    for label, members in sorted(grouped(tested, "label").items()):
        together = (same for same in grouped(members, "group").values() if len(grouped(same, "fold")) == 1)
        largest = max(map(len, together), default=0)
        if len(members) >= 6 and 2 * largest >= len(members):
            yield note(
                f"Note: {largest} of the {len(members)} clips of {label} seem to share a recording. They are tested "
                "together, on a model with few clips of that class, so the error may be too high. Add other recordings"
            )


def label_doubts(clips: Sequence[Clip]) -> Iterator[Finding]:
    """Duplicates, and labels that are probably mistakes."""
    sounds = grouped(clips, "sound").values()
    if len(sounds) < len(clips):
        yield note(f"Found {counted(len(clips) - len(sounds), 'duplicate')}; `fewsound check` lists them")
    for copies in sounds:
        if len(by_label := grouped(copies, "label")) > 1:
            yield warning("duplicates with different labels: " + " and ".join(c[0].name for c in by_label.values()))
    for _, spellings in groupby(sorted(classes_of(clips), key=str.casefold), str.casefold):
        if len(alike := list(spellings)) > 1:
            yield warning(f"these are separate classes, though they differ only in case: {', '.join(alike)}")
