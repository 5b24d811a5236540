"""What a reader of the scores should know about a split."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fewsound.data.clip import Clip, grouped
from fewsound.data.splits import TRAIN_ONLY


def class_counts(clips: Sequence[Clip]) -> str:
    counts = Counter(clip.label for clip in clips)
    if len(sizes := set(counts.values())) == 1:
        return f"{len(counts)} classes of {sizes.pop()} clips"
    return f"{len(counts)} classes: " + ", ".join(f"{label} {count}" for label, count in sorted(counts.items()))


def caveats(clips: Sequence[Clip]) -> Iterator[str]:
    folds = {label: {clip.fold for clip in members} for label, members in sorted(grouped(clips, "label").items())}
    if untested := [label for label, used in folds.items() if used == {TRAIN_ONLY}]:
        yield f"Warning: trained on but never tested, as a class needs two groups for that: {', '.join(untested)}"
    if untrained := [label for label, used in folds.items() if len(used) == 1 and TRAIN_ONLY not in used]:
        yield f"Warning: all in one fold, so never trained on when tested, and always wrong: {', '.join(untrained)}"
    if copies := [same for same in grouped(clips, "digest").values() if len(grouped(same, "fold")) > 1]:
        example = " and ".join(members[0].id for members in grouped(copies[0], "fold").values())
        yield f"Warning: scores are optimistic, as {len(copies)} recordings have copies in other folds ({example})"
