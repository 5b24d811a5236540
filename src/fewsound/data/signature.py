"""A small summary of one clip, and the measures that tell from summaries whether clips share a recording."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fewsound import audio

Floats = NDArray[np.float32]

SPECTRUM_RATE, FRAME, HOP = 16_000, 1024, 512
ANALYSED_SECONDS = 30
BAND_EDGES = np.round(np.geomspace(11, 488, 41) - 8).astype(int)  # FFT bins: 47 Hz to 7.5 kHz, roughly mel-spaced
RIPPLE_BINS, RIPPLE_SMOOTHING = slice(2, 482), 15
QUIET_SHARE = 0.3  # of the frames, taken as the background
STEADY_DB = 3
SMALLEST_STEP = 2.0**-15  # of 16-bit audio
EDGE, ORDER = 512, 12  # samples at each end to which a linear predictor is fitted, and its order
LARGEST_RATIO = 30.0  # the bound on log likelihood ratios
ANCHORS, ANCHOR_SPACING, ANCHOR_BITS = 32, 1024, 48


class Signature(NamedTuple):
    """The parts of one signature, or of several along a first axis."""

    rate: Floats
    seconds: Floats  # without digital silence
    steady_seconds: Floats  # spent close to the background level
    background: Floats  # dB in each band, over the quietest frames
    spectrum: Floats  # dB in each band, over all frames
    ripple: Floats  # the fine structure of the spectrum, as a unit vector: hum, and resonances of room and microphone
    start: Floats  # the first ORDER samples, a linear predictor, its error variance, and its gain in nats
    end: Floats  # the same for the clip played backwards
    anchors: Floats  # hashes of the waveform at its highest peaks, each in two halves that float32 holds exactly

    @classmethod
    def unpack(cls, values: Floats) -> "Signature":
        return cls(*np.split(values, np.cumsum(_SIZES[:-1]), axis=-1))


_SIZES = (1, 1, 1, len(BAND_EDGES) - 1, len(BAND_EDGES) - 1, 480, 2 * ORDER + 2, 2 * ORDER + 2, 2 * ANCHORS)
SIGNATURE_SIZE = sum(_SIZES)


def signature(samples: audio.Samples, rate: float) -> Floats:
    """The packed `Signature` of a clip: SIGNATURE_SIZE values, which must be stored at full float32 precision.

    `samples` should be at the file's own rate, because resampling alters the ends of a clip.
    """
    analysed = samples[: int(ANALYSED_SECONDS * rate)]
    spectra = _spectra(audio.resample(analysed, rate, SPECTRUM_RATE))
    parts = (rate, *spectra, _edge(samples[:EDGE]), _edge(samples[::-1][:EDGE]), _anchors(analysed))
    return np.hstack(parts).astype(np.float32)


def _spectra(samples: audio.Samples) -> tuple[float, float, Floats, Floats, Floats]:
    from scipy.fft import rfft
    from scipy.ndimage import median_filter

    frames = sliding_window_view(np.pad(samples, (0, max(0, FRAME - len(samples)))), FRAME)[::HOP]
    sounding = (np.abs(frames) > SMALLEST_STEP / 2).mean(1) > 0.5
    window = np.hanning(FRAME)
    power = np.abs(rfft(frames[sounding if sounding.any() else [0]] * window)) ** 2 / np.square(window).sum()
    power += SMALLEST_STEP**2 / 12
    bands = np.add.reduceat(power[:, : BAND_EDGES[-1]], BAND_EDGES[:-1], axis=1) / np.diff(BAND_EDGES)
    decibels = 10 * np.log10(bands)
    levels = decibels.mean(1)
    quiet = levels <= np.quantile(levels, QUIET_SHARE)
    steady = np.abs(levels - np.median(levels[quiet])) < STEADY_DB
    fine = 10 * np.log10(power[:, RIPPLE_BINS]).mean(0)
    ripple = np.tanh((fine - median_filter(fine, RIPPLE_SMOOTHING)) / 2)
    return (
        sounding.sum() * HOP / SPECTRUM_RATE,
        steady.sum() * HOP / SPECTRUM_RATE,
        decibels[quiet].mean(0),
        10 * np.log10(bands.mean(0)),
        ripple / max(np.linalg.norm(ripple), 1e-9),
    )


def _edge(samples: audio.Samples) -> NDArray[np.float64]:
    """The outermost samples, and a least-squares predictor of each sample from the ORDER further inside the clip."""
    if len(samples) < EDGE or np.abs(samples[: 2 * ORDER]).max() < 2 * SMALLEST_STEP:
        return np.zeros(2 * ORDER + 2)  # silence gives no evidence of continuity
    rows = sliding_window_view(samples.astype(float), ORDER + 1)
    covariance = rows.T @ rows / len(rows)
    covariance += (SMALLEST_STEP**2 / 12 + 1e-8 * covariance[0, 0]) * np.eye(ORDER + 1)
    predictor = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    variance = covariance[0, 0] - predictor @ covariance[1:, 0]
    information = np.linalg.slogdet(covariance[1:, 1:] / variance)[1] / 2
    return np.hstack([samples[:ORDER], predictor, variance, information])


def _anchors(samples: audio.Samples) -> NDArray[np.int64]:
    """Hashes that do not depend on gain or on where the clip was cut; 0 in unused places.

    A hash holds the signs of the waveform's curvature after a peak. Smooth or repeating patterns are left out.
    """
    from scipy.ndimage import maximum_filter1d

    hashes = np.zeros(ANCHORS, np.int64)
    if len(samples) > ANCHOR_SPACING:
        size = np.abs(samples[: -ANCHOR_BITS - 2])
        peaks = np.flatnonzero((size == maximum_filter1d(size, 2 * ANCHOR_SPACING)) & (size > 0))
        peaks = peaks[np.argsort(-size[peaks], kind="stable")][: 4 * ANCHORS]
        bits = np.diff(samples[peaks[:, None] + np.arange(ANCHOR_BITS + 2)], 2) > 0
        found = bits[np.diff(bits).sum(1) >= 6] @ (1 << np.arange(ANCHOR_BITS))
        found = found[(found[:, None] == found).sum(1) == 1][:ANCHORS]
        hashes[: len(found)] = found
    return np.hstack(np.divmod(hashes, 1 << ANCHOR_BITS // 2))


def similarity(clips: Signature, others: Signature) -> NDArray[np.float64]:
    """For each pair, roughly the log odds that the two are from one recording, judged by their spectra.

    The weights are rounded from logistic regressions on pairs of development clips of one class.
    """
    from scipy.spatial.distance import cdist

    def log_distance(first: Floats, second: Floats) -> NDArray[np.float64]:
        return np.log(cdist(first, second, "cityblock") / first.shape[1] + 0.3)

    shapes = (each.spectrum - each.spectrum.mean(1, keepdims=True) for each in (clips, others))
    correlation = clips.ripple.astype(float) @ others.ripple.T
    return 8 * correlation - 1.5 * log_distance(clips.background, others.background) - 0.7 * log_distance(*shapes)


def starts_in_mid_sound(clips: Signature) -> NDArray[np.bool_]:
    """Whether each clip's first samples are within 10 dB of its mean power, unlike a take with a quiet lead-in."""
    power = 10 ** (clips.spectrum.astype(float) / 10) @ np.diff(BAND_EDGES) / (FRAME / 2)
    return np.square(clips.start[:, :ORDER].astype(float)).mean(1) > power / 10


def texture(clips: Signature) -> float:
    """How much fine structure the clips share throughout the spectrum, as a correlation.

    A real room and microphone colour all frequencies. A few tones over smooth noise score about 0.
    """
    parts = clips.ripple.reshape(len(clips.ripple), 8, -1)
    parts = parts - parts.mean(2, keepdims=True)
    units, count = parts / np.maximum(np.linalg.norm(parts, axis=2, keepdims=True), 1e-9), len(parts)
    return float(np.median(np.square(units.sum(0)).sum(1) - count)) / (count * (count - 1))


def continuity(clips: Signature) -> NDArray[np.float64]:
    """For each pair, the log likelihood ratio that the second clip begins where the first one ends.

    Each must predict the other's samples across the junction, and better than it predicts other clips': any two
    fade-outs fit each other, and so do tones that all start in the same phase.
    """
    ratios = np.minimum(_predicts(clips.end, clips.start), _predicts(clips.start, clips.end).T)
    ratios = np.where(clips.rate == clips.rate.T, ratios, -LARGEST_RATIO).clip(-LARGEST_RATIO, LARGEST_RATIO)
    odds = np.exp(ratios)
    rivals = (np.maximum(odds.sum(0), odds.sum(1, keepdims=True)) - odds) / (len(odds) - 1)
    ratios -= np.log(np.maximum(rivals, 1))
    np.fill_diagonal(ratios, -LARGEST_RATIO)
    return ratios


def _predicts(edges: Floats, others: Floats) -> NDArray[np.float64]:
    """How well the linear predictor of each of `edges` predicts each of `others`, as a log likelihood ratio."""
    ratios = np.full((len(edges), len(others)), -LARGEST_RATIO)
    following, lags = others[:, :ORDER].astype(float), np.arange(2 * ORDER)[:, None] - np.arange(ORDER)
    for number in np.flatnonzero(edges[:, -2]):
        outermost, predictor, (variance, information) = np.split(edges[number].astype(float), [ORDER, 2 * ORDER])
        filters = np.hstack([-predictor[::-1], 1, np.zeros(ORDER)])[lags]  # column t gives the error at sample t
        errors = outermost[::-1] @ filters[:ORDER] + following @ filters[ORDER:]
        ratios[number] = information - ORDER * np.log(np.maximum(np.square(errors).mean(1) / (1.5 * variance), 1))
    return ratios


def shared_anchors(clips: Signature) -> NDArray[np.int64]:
    """For each pair, the number of waveform hashes in both: several if the clips overlap and are stored losslessly."""
    from scipy.sparse import csr_array

    high, low = np.split(clips.anchors.astype(np.int64), 2, axis=1)
    hashes = high << ANCHOR_BITS // 2 | low
    rows, columns = hashes.nonzero()[0], np.unique(hashes[hashes != 0], return_inverse=True)[1]
    holds = csr_array((np.ones_like(rows), (rows, columns)), shape=(len(hashes), len(columns) + 1))
    return (holds @ holds.T).toarray()
