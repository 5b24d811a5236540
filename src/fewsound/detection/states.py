"""Following lasting states through a series of chunks, with Page's cumulative sum test for each change."""

from collections import deque

import numpy as np

from fewsound.detection import confidence
from fewsound.detection.chunks import HOP, Chunk
from fewsound.detection.confidence import Values
from fewsound.detection.head import Profiles
from fewsound.detection.scorers import Scorer
from fewsound.detection.short_events import Found
from fewsound.encoders.procedural.frames import SILENCE

NO_STATE = -1
MOST_ODDS = 3.0  # that one window contributes, so that a bang does not end a state
BEGIN_ODDS, END_ODDS, SWITCH_ODDS = 3.5, 5.0, 10.0  # the evidence that each kind of change needs
LOOK_BACK = 7 * HOP  # frames by which a change can be dated back
REFINE = 3 * HOP // 2  # frames on either side of that date in which the sound's largest change is sought
FIRST_PIECE, PIECE = HOP, 8 * HOP  # frames that are reported at a time
REMEMBERED = 64  # windows of a state whose median gives the confidence of its next piece
INAUDIBLE_ODDS = -20  # a window that is this far too quiet for every class is not scored


def change_point(levels: Values) -> int:
    """The frame that best divides [frames, bands] into two parts with a constant mean each."""
    before = np.arange(1, len(levels))
    sums = (levels - levels.mean(0)).cumsum(0)[:-1]
    return 1 + int((np.square(sums).sum(1) / (before * (len(levels) - before))).argmax())


class StateTracker:
    """Judges a window of two chunks after every chunk. One state holds at a time, or none."""

    def __init__(self, scorer: Scorer, profiles: Profiles) -> None:
        self._scorer, self._profiles = scorer, profiles
        self._window: deque[Chunk] = deque(maxlen=2)
        self._levels: deque[Values] = deque(maxlen=(LOOK_BACK + REFINE) // HOP + 3)
        self._odds: deque[tuple[int, Values]] = deque(maxlen=REMEMBERED)  # the middle frame and log-odds of windows
        self._state, self._now = NO_STATE, 0
        self._began = self._reported = 0
        self._advantage = np.zeros(len(profiles.numbers) + 1)  # of each class, and last of none, over the state
        self._since = np.zeros(len(self._advantage), int)  # the frame at which each advantage began

    def push(self, chunk: Chunk) -> list[Found]:
        self._window.append(chunk)
        self._levels.append(np.log10(chunk.power + SILENCE))
        self._now += HOP
        odds = self._window_odds()
        self._odds.append((self._now - HOP, odds))
        total = np.logaddexp.reduce(odds)
        evidence = np.append(np.clip(total, -MOST_ODDS, MOST_ODDS) + (odds - odds.max()).clip(min=-MOST_ODDS), 0)
        self._since[self._advantage == 0] = self._now - 3 * HOP // 2
        self._since = self._since.clip(min=self._now - LOOK_BACK)
        self._advantage = (self._advantage + evidence - evidence[self._state]).clip(min=0)
        needed = np.append(np.full(len(odds), BEGIN_ODDS if self._state == NO_STATE else SWITCH_ODDS), END_ODDS)
        if (self._advantage > needed).any():
            best = int((self._advantage - needed).argmax())
            return self._change(best if best < len(odds) else NO_STATE, int(self._since[best]))
        certain = int(self._since.min()) - REFINE
        due = FIRST_PIECE if self._reported == self._began else PIECE
        return self._report(certain) if certain - self._reported >= due else []

    def finish(self, frames: int) -> list[Found]:
        """The rest of the open state, in a stream of this length."""
        if self._advantage[NO_STATE] > 0:
            return self._change(NO_STATE, int(self._since[NO_STATE]))
        return self._report(frames)

    def _window_odds(self) -> Values:
        window = Chunk.joined(list(self._window))
        odds = confidence.level_odds(10 * np.log10(window.energy.mean(keepdims=True) + SILENCE), self._profiles)
        return odds[0] + self._scorer.state_odds(window) if odds.max() > INAUDIBLE_ODDS else odds[0]

    def _change(self, state: int, about: int) -> list[Found]:
        levels = np.concatenate(self._levels)
        offset = self._now - len(levels)
        first, last = max(offset, self._reported, about - REFINE), min(self._now, about + REFINE)
        frame = first + change_point(levels[first - offset : last - offset]) if last - first > 1 else first
        pieces = self._report(frame if about > 0 else 0)
        self._state, self._began = state, max(self._reported, frame if about > 0 else 0)
        self._reported, self._advantage = self._began, 0 * self._advantage
        return pieces

    def _report(self, until: int) -> list[Found]:
        first = self._reported
        if self._state == NO_STATE or until <= first:
            return []
        within = [odds for frame, odds in self._odds if self._began <= frame <= until]
        within = within or [min(self._odds, key=lambda entry: abs(entry[0] - first))[1]]
        sure = confidence.confidences(np.median(within, 0))[self._state]
        self._reported = until
        return [Found(first, until, self._state, float(sure))]
