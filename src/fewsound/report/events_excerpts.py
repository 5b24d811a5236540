"""A spectrogram and a sound of the place where a detector went wrong."""

import io
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal

from fewsound import audio
from fewsound.data.annotations import AnnotatedRecording
from fewsound.evaluation.events import Comparison, Labelled

MARGIN_SECONDS = 0.4, 2.0  # the least and most on each side of an event; between these, the event's own length
MOST_SECONDS = 12.0
PLAYED_RATE = 32_000
SHOWN_DECIBELS = 70
COLUMNS = 600  # of a spectrogram
ERROR_COLOUR, OTHER_COLOUR, WEAK_COLOUR = "#f4a582", "#92c5de", "#eeeeee"


@dataclass(frozen=True)
class EventError:
    """A miss or a false alarm, in its recording."""

    event: Labelled
    recording: AnnotatedRecording
    comparison: Comparison


@dataclass(frozen=True)
class Excerpt:
    """`jpeg` and `mp3` cover the same stretch of the recording."""

    error: EventError
    jpeg: bytes
    mp3: bytes


def excerpts(errors: Sequence[EventError], threshold: float) -> list[Excerpt]:
    """An excerpt for each error, in order. Each recording is read once."""
    by_recording, made = defaultdict(list), {}
    for number, error in enumerate(errors):
        by_recording[error.recording.audio].append(number)
    for location, numbers in by_recording.items():
        spans = [_shown_span(errors[number].event) for number in numbers]
        for index, samples, rate in audio.read_spans(location, spans):
            error, padded = errors[numbers[index]], np.pad(samples, (0, max(0, rate // 5 - len(samples))))
            picture = _picture(error, padded, rate, spans[index][0], threshold)
            made[numbers[index]] = Excerpt(error, picture, _sound(padded, rate))
    return [made[number] for number in range(len(errors))]


def _shown_span(event: Labelled) -> tuple[float, float]:
    margin = float(np.clip(event.end - event.start, *MARGIN_SECONDS))
    start = max(0.0, event.start - margin)
    return start, min(event.end + margin, start + MOST_SECONDS)


def _sound(samples: audio.Samples, rate: int) -> bytes:
    played, mp3 = audio.resample(samples, rate, PLAYED_RATE), io.BytesIO()
    soundfile.write(mp3, played * (0.7 / max(np.abs(played).max(), 1e-4)), PLAYED_RATE, format="MP3")
    return mp3.getvalue()


def _picture(error: EventError, samples: audio.Samples, rate: int, start: float, threshold: float) -> bytes:
    """The spectrogram, under a lane of annotations and a lane of detections."""
    end, figure = start + len(samples) / rate, Figure((5.4, 3.0))
    lanes, axes = figure.subplots(2, sharex=True, height_ratios=(1, 2.6))
    figure.subplots_adjust(left=0.16, right=0.98, bottom=0.15, top=0.99, hspace=0.04)
    length = max(32, round(rate * np.clip((end - start) / 150, 0.008, 0.04)))
    transform = signal.ShortTimeFFT(signal.get_window("hann", length), max(1, len(samples) // COLUMNS), rate)
    decibels = 10 * np.log10(transform.spectrogram(samples, p0=0, p1=len(samples) // transform.hop) + 1e-12)
    lowest = max(decibels.max() - SHOWN_DECIBELS, np.percentile(decibels, 10))
    axes.imshow(decibels, "magma", vmin=lowest, origin="lower", aspect="auto", extent=(start, end, 0, rate / 2000))
    axes.set(xlabel="seconds into the recording", ylabel="kHz", xlim=(start, end))
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(axis="x", nbins=5)
    lanes.set_yticks([0, 1], ["detected", "annotated"])
    lanes.set_ylim(-0.55, 1.55)
    lanes.tick_params(length=0)
    for event in error.comparison.reference:
        if _touch(event, start, end):
            _bar(lanes, 1, event, event.label, ERROR_COLOUR if event is error.event else OTHER_COLOUR)
    for found in sorted(error.comparison.detected, key=lambda found: found.confidence):
        is_near_miss = found.label == error.event.label and _touch(found, error.event.start, error.event.end)
        if _touch(found, start, end) and (found.confidence >= threshold or is_near_miss):
            colour = ERROR_COLOUR if found is error.event else OTHER_COLOUR
            text = f"{found.label}\n{found.confidence:.2f}"
            _bar(lanes, 0, found, text, colour if found.confidence >= threshold else WEAK_COLOUR)
    for edge in (error.event.start, error.event.end):
        axes.axvline(edge, color="white", linestyle=":", linewidth=1)
    jpeg = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of missing glyphs; the caption has the label
        figure.savefig(jpeg, format="jpeg", dpi=100, pil_kwargs={"quality": 85})
    return jpeg.getvalue()


def _touch(event: Labelled, start: float, end: float) -> bool:
    return event.start <= end and event.end >= start


def _bar(lanes: Axes, lane: int, event: Labelled, text: str, colour: str) -> None:
    first, last = lanes.get_xlim()
    start, end = max(event.start, first), min(event.end, last)
    lanes.barh(lane, end - start, 0.9, start, color=colour, edgecolor="#555555", linewidth=0.6)
    lanes.text((start + end) / 2, lane, text, ha="center", va="center", fontsize=7.5, clip_on=True, parse_math=False)
