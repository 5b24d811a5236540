"""Finding leaks: recordings or groups that the user's folds put in both training and test clips."""

from collections.abc import Iterator, Sequence

from fewsound.data.clip import Clip, grouped
from fewsound.data.splits import sharing_sound
from fewsound.errors import refuse_all


def leaks(clips: Sequence[Clip]) -> Iterator[str]:
    """Describe each recording or group that lies in several folds.

    A group may recur in another fold under another class, as five of UrbanSound8K's sources do.
    """
    suspected = [("one recording", same) for same in sharing_sound(clips)]
    for name, members in grouped(clips, "group").items():
        suspected += [(f"the group {name}", same) for same in grouped(members, "label").values()]
    for what, members in suspected:
        if len(folds := grouped(members, "fold")) > 1:
            sides = " and ".join(f"{same[0].name} (fold {fold})" for fold, same in folds.items())
            yield f"{what} is on both sides of a split: {sides}"


def refuse_leaks(clips: Sequence[Clip]) -> None:
    advice = "put these in one fold, or leave the folds out; --allow-leaks keeps published folds as they are"
    refuse_all(f"these folds would make the estimated error too low; {advice}", list(leaks(clips)))
