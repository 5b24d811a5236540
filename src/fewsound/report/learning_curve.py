"""The error by number of training clips, and whether more would help."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from fewsound.evaluation.intervals import Estimate
from fewsound.evaluation.summary import Summary
from fewsound.report.blocks import Picture, interval
from fewsound.report.figures import picture


@dataclass(frozen=True)
class LearningCurve:
    """A method and the baseline, each by the numbers of training clips a class that it was run with."""

    points: Mapping[float, Summary]
    baseline: Mapping[float, Summary]

    @classmethod
    def of(cls, method: Sequence[Summary], baseline: Sequence[Summary], all_clips: float) -> Self:
        """`all_clips` is the size that "all" stands for."""

        def by_size(summaries: Sequence[Summary]) -> dict[float, Summary]:
            found = {all_clips if s.condition.shots == "all" else s.condition.shots: s for s in summaries if s.cer}
            return {size: found[size] for size in sorted(found)}

        return cls(by_size(method), by_size(baseline))

    @property
    def last_step(self) -> tuple[float, float]:
        """The size that is nearest to half the largest, and the largest. There must be two."""
        *smaller, most = self.points
        return min(smaller, key=lambda size: abs(size - most / 2)), most

    @property
    def change(self) -> Estimate | None:
        """The change in error over `last_step`, paired on the same test clips."""
        half, most = self.last_step
        return self.points[most].minus(self.points[half], any_draw=True)

    @property
    def still_falling(self) -> bool:
        """Whether the error fell over `last_step` by more than its uncertainty."""
        return self.change is not None and self.change.high < 0

    def outlook(self) -> str:
        """Whether more clips would help, in a sentence or two."""
        if len(self.points) < 2:
            return "One size was tried, which cannot show whether more clips would help."
        (half, most), change = self.last_step, self.change
        if not any(score.errors for score in self.points[most].scores.values()):
            return "No test clip was wrong, so more clips would narrow the interval rather than lower the error."
        if change is None:
            return "The two sizes have no finished run in common, which cannot show whether more clips would help."
        measured = f"the error changed by {change.value:+.1f} points ({interval(change, '+')})"
        verdict = (
            "More clips are likely to help."
            if self.still_falling
            else "That is too uncertain to promise a gain from more."
        )
        return f"From {half:.4g} to {most:.4g} clips a class, {measured}. {verdict}"

    def picture(self, method: str) -> Picture:
        """The curve with its interval. A baseline that was run at one size only is drawn as a level line."""
        figure, sizes = Figure((7.2, 3.6), layout="constrained"), list(self.points)
        axes = figure.add_subplot(xscale="log", xlabel="training clips a class", ylabel="error %")
        values, lows, highs = np.array([(s.cer.value, s.cer.low, s.cer.high) for s in self.points.values() if s.cer]).T
        axes.plot(sizes, values, "o-", clip_on=False, label=method)
        axes.fill_between(sizes, lows, highs, alpha=0.2, label="95% interval")
        if errors := [summary.cer.value for summary in self.baseline.values() if summary.cer]:
            label = "baseline: forest on MFCCs"
            if len(errors) == 1:
                axes.axhline(errors[0], color="0.35", linestyle=":")
                label += f", {max(self.baseline):.4g} clips"
            axes.plot(list(self.baseline), errors, "s:", color="0.35", clip_on=False, label=label)
        ticks = [size for size in sizes if size == sizes[-1] or size < sizes[-1] / 1.15]  # labels must not overlap
        axes.set_xticks(ticks, [f"{size:.4g}" for size in ticks])
        axes.minorticks_off()
        axes.set_ylim(0)
        axes.grid(alpha=0.3)
        axes.legend()
        return picture("learning_curve", f"Learning curve: {method}", figure, self.outlook())
