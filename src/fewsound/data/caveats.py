"""What a reader of the scores should know about a split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.data.findings import Finding, note, warning
from fewsound.data.leaks import leaks
from fewsound.data.splits import TRAIN_ONLY, tested_folds
from fewsound.errors import counted


def class_counts(clips: Sequence[Clip]) -> str:
    counts = Counter(clip.label for clip in clips)
    if len(sizes := set(counts.values())) == 1:
        return f"{len(counts)} classes of {counted(sizes.pop(), 'clip')}"
    return f"{len(counts)} classes: " + ", ".join(f"{label} {count}" for label, count in sorted(counts.items()))


def caveats(clips: Sequence[Clip]) -> Iterator[Finding]:
    folds = {label: {clip.fold for clip in members} for label, members in sorted(grouped(clips, "label").items())}
    if untested := [label for label, used in folds.items() if used == {TRAIN_ONLY}]:
        yield warning(f"trained on but never tested, as a class needs two groups for that: {', '.join(untested)}")
    if untrained := [label for label, used in folds.items() if len(used) == 1 and TRAIN_ONLY not in used]:
        yield warning(f"all in one fold, so never trained on when tested, and always wrong: {', '.join(untrained)}")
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


def label_doubts(clips: Sequence[Clip]) -> Iterator[Finding]:
    sounds = grouped(clips, "sound").values()
    if len(sounds) < len(clips):
        yield note(f"Found {counted(len(clips) - len(sounds), 'duplicate')}; `fewsound check` lists them")
    for copies in sounds:
        if len(by_label := grouped(copies, "label")) > 1:
            yield warning("duplicates with different labels: " + " and ".join(c[0].name for c in by_label.values()))
    for _, spellings in groupby(sorted(classes_of(clips), key=str.casefold), str.casefold):
        if len(alike := list(spellings)) > 1:
            yield warning(f"these are separate classes, though they differ only in case: {', '.join(alike)}")
