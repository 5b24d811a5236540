"""The fitted part of a detector, and its form as plain tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fewsound.detection.segments import SegmentHead
from fewsound.errors import FewsoundError
from fewsound.heads.frames import FrameHead


class Profiles(NamedTuple):
    """What the examples say about some classes. Each field is [classes]."""

    numbers: Tensor  # among the model's classes
    log_frames: Tensor  # the mean logarithm of an event's length
    log_spread: Tensor  # and its deviation
    pause: Tensor  # the most frames of quiet within one event
    level_db: Tensor  # the usual mean power of a frame
    fluctuation_db: Tensor  # from the quiet frames of an example to its loud ones
    boundary: Tensor  # the segment head's score at which the class is as likely as no event
    recall: Tensor  # the share of held-out examples that were found; -1 if none could be held out


@dataclass(frozen=True)
class ClassGroup:
    """The classes of one time scale: short events, or lasting states."""

    profiles: Profiles
    segments: SegmentHead


@dataclass(frozen=True)
class DetectorHead:
    """What `fit_detector` learns. `frames` and `events` are None if no class is short, and `states` if none lasts.

    If `merged`, all classes but the background were learnt as one, and the clip classifier must name the events.
    """

    frames: FrameHead | None
    events: ClassGroup | None
    states: ClassGroup | None
    merged: bool = False

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors to store, from which `from_state` makes the same head."""
        parts = {"frames": self.frames.state_dict()} if self.frames else {}
        parts |= {"classes": {"merged": torch.ones(())}} if self.merged else {}
        for name, group in (("events", self.events), ("states", self.states)):
            if group:
                parts[name] = group.profiles._asdict() | group.segments._asdict()
        return {f"{name}.{key}": tensor.contiguous() for name, part in parts.items() for key, tensor in part.items()}

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor]) -> Self:
        """The head whose `state_dict` this is."""

        def part(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}

        def group(stored: dict[str, Tensor]) -> ClassGroup | None:
            if not stored:
                return None
            profiles = Profiles(*(stored[name] for name in Profiles._fields))
            return ClassGroup(profiles, SegmentHead(*(stored[name] for name in SegmentHead._fields)))

        try:
            frames, events, states = None, group(part("events.")), group(part("states."))
            if events:
                inputs = part("frames.inputs.")
                widths = [inputs[f"{number}.weight"].shape[1] for number in range(len(inputs) // 2)]
                frames = FrameHead(widths, len(events.profiles.numbers)).requires_grad_(False)
                frames.load_state_dict(part("frames."))
        except (KeyError, IndexError, RuntimeError):
            raise FewsoundError("the model's detector is incomplete: train the model again") from None
        return cls(frames, events, states, "classes.merged" in tensors)
