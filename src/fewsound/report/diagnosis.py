"""A close look at one method: what it finds, what it confuses, whether more clips would help, and what it got wrong."""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import soundfile
from matplotlib.figure import Figure
from matplotlib.image import imsave

from fewsound import audio
from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.data.splits import usual_training_clips
from fewsound.evaluation.summary import Summary
from fewsound.report.blocks import Gallery, Matrix, Mistake, Picture, Table, interval
from fewsound.report.examples import SHOWN_RANGE, spectrogram
from fewsound.report.figures import picture

MOST_MISTAKES = 60
PLAYED_SECONDS, PLAYED_RATE = 10, 16_000


@dataclass(frozen=True)
class Diagnosis:
    """`fewer` is the same method with fewer training clips. `sounds` gives the samples of clips at PLAYED_RATE."""

    summary: Summary
    fewer: Sequence[Summary]
    clips: Sequence[Clip]
    sounds: Callable[[Sequence[Clip]], list[audio.Samples]]

    @property
    def method(self) -> str:
        condition = self.summary.condition
        return f"{condition.network}, {condition.pretrain}" + (
            "" if condition.shots == "all" else f", {condition.shots} clips a class"
        )

    def recall(self) -> Table:
        answers = self.summary.answers
        tested, given = Counter[str](), Counter[str]()
        for (label, predicted), count in answers.items():
            tested[label] += count
            given[predicted] += count
        rows: list[list[str | int]] = []
        for label, members in sorted(grouped(self.clips, "label").items()):
            right = answers[label, label]
            recall, precision = (
                f"{100 * right / count[label]:.1f}" if count[label] else "-" for count in (tested, given)
            )
            rows.append([label, len(members), f"{right} of {tested[label]}", recall, precision])
        header = ["class", "clips", "right", "recall %", "precision %"]
        return Table("recall", f"Recall by class: {self.method}", header, rows, "Summed over folds and repeats.")

    def matrix(self) -> Matrix:
        labels = classes_of(self.clips)
        counts = [[self.summary.answers[label, predicted] for predicted in labels] for label in labels]
        return Matrix(f"Confusion matrix: {self.method}", labels, counts)

    def learning_curve(self) -> Picture:
        usual = usual_training_clips(self.clips)
        points = {
            usual if s.condition.shots == "all" else s.condition.shots: s for s in (*self.fewer, self.summary) if s.cer
        }
        sizes = sorted(points)
        errors = np.array([(cer.value, cer.low, cer.high) for size in sizes if (cer := points[size].cer)]).T
        figure = Figure((6.4, 3.4), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlabel="training clips a class", ylabel="error %")
        axes.fill_between(sizes, errors[1], errors[2], alpha=0.2, label="95% interval")
        axes.plot(sizes, errors[0], "o-", clip_on=False)
        axes.set_xticks(sizes, [f"{size:.3g}" for size in sizes])
        axes.minorticks_off()
        axes.set_ylim(0)
        axes.grid(alpha=0.3)
        axes.legend()
        return picture("learning_curve", f"Learning curve: {self.method}", figure, _outlook(points))

    def mistakes(self) -> Gallery:
        """The clips that are wrong most often, from each class in turn."""
        folds, wrong = grouped(self.clips, "fold"), defaultdict[Clip, Counter[str]](Counter)
        for (fold, _), score in self.summary.scores.items():
            for clip, predicted in zip(folds[fold], score.predicted, strict=True):
                if predicted != clip.label:
                    wrong[clip][predicted] += 1
        by_class = grouped(sorted(wrong, key=lambda clip: -wrong[clip].total()), "label")
        chosen = [clip for turn in zip_longest(*by_class.values()) for clip in turn if clip][:MOST_MISTAKES]
        chosen.sort(key=lambda clip: (clip.label, clip.id))
        items = [
            Mistake(clip.name, clip.label, wrong[clip].most_common(1)[0][0], *_sight_and_sound(sound))
            for clip, sound in zip(chosen, self.sounds(chosen), strict=True)
        ]
        shown = (
            f"{len(chosen)} of the {len(wrong)} clips that were wrong in any run." if wrong else "No clip was wrong."
        )
        return Gallery(f"Wrong clips: {self.method}", items, shown)


def _outlook(points: dict[float, Summary]) -> str:
    """Compares the most clips with about half as many, on the same test clips."""
    most = max(points)
    if len(points) < 2:
        return "One size was tried, which cannot show whether more clips would help."
    half = min((size for size in points if size < most), key=lambda size: abs(size - most / 2))
    change = points[most].minus(points[half], any_draw=True)
    if change is None or not any(score.errors for score in points[most].scores.values()):
        return "No test clip was wrong, so more clips would narrow the interval rather than lower the error."
    verdict = (
        "More clips are likely to help." if change.high < 0 else "That is too uncertain to promise a gain from more."
    )
    measured = f"the error changed by {change.value:+.1f} points ({interval(change, '+')})"
    return f"From {half:.3g} to {most:.3g} clips a class, {measured}. {verdict}"


def _sight_and_sound(samples: audio.Samples) -> tuple[bytes, bytes]:
    """A PNG and an MP3 of at most PLAYED_SECONDS around the loudest sample, at a comfortable level."""
    length = PLAYED_SECONDS * PLAYED_RATE
    start = max(0, min(int(np.abs(samples).argmax()) - length // 2, len(samples) - length))
    played = np.pad(samples[start : start + length], (0, max(0, PLAYED_RATE // 10 - len(samples))))
    played = played * (0.7 / max(np.abs(played).max(), 1e-4))
    png, mp3, bands = io.BytesIO(), io.BytesIO(), spectrogram(played, PLAYED_RATE)
    imsave(png, bands, bands.max() - SHOWN_RANGE, cmap="magma", format="png", origin="lower")
    soundfile.write(mp3, played, PLAYED_RATE, format="MP3")
    return png.getvalue(), mp3.getvalue()
