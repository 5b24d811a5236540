"""The Python interface, in scikit-learn's manner."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fewsound import audio, limits
from fewsound.data.clip import as_label
from fewsound.data.sounds import UNREADABLE, Result, Unreadable
from fewsound.data.source import Location, Sound, SoundList
from fewsound.detection.detector import Event, detect
from fewsound.encoders.base import Encoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import FewsoundError, refuse_all
from fewsound.model import saving
from fewsound.model.base import Answer, Model
from fewsound.model.encoder_model import EncoderModel, as_encoder_model
from fewsound.model.loading import load_model
from fewsound.model.training_set import EmbeddedClip, TrainingSet, ingest_for_training
from fewsound.threads import clip_threads


class SoundClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of sounds that learns from a few examples of each class.

    A sound is the path of an audio file, or a pair of samples and their rate in Hz.

    Parameters
    ----------
    encoder : path, optional
        The folder of an encoder to use instead of the shipped one.
    skip_bad : bool
        Leave out training sounds that cannot be read, with a warning, instead of raising an error.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. The columns of `predict_proba` are in this order.
    skipped_ : list of int
        The indices of the sounds that the last fit left out.

    Examples
    --------
    >>> model = SoundClassifier().fit(["dog1.wav", "dog2.wav", "cat1.wav", "cat2.wav"], ["dog", "dog", "cat", "cat"])
    >>> model.predict(["new.wav"])
    array(['dog'], dtype='<U3')
    """

    def __init__(self, encoder: Location | None = None, skip_bad: bool = False) -> None:
        self.encoder = encoder
        self.skip_bad = skip_bad

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array, tags.input_tags.string = False, True, True
        return tags

    def fit(self, X: Iterable[Sound], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on the sounds `X` with the labels `y`, which are text or whole numbers, and return the classifier.

        Sounds with the same value in `groups`, such as those of one recording session, are held out together
        when the model is calibrated.
        """
        encoder, source, labels = self._new_encoder(), SoundList(X), _labels(y)
        names = None if groups is None else _column(groups, "groups")
        counts = len(source.listed), len(labels), len(source.listed if names is None else names)
        if len(set(counts)) > 1:
            raise FewsoundError("there are {} sounds, {} labels and {} groups".format(*counts))
        values = {str(label): label for label in labels.tolist()}
        limits.require_classes(len(values))
        source.listed = [
            replace(clip, label=str(label), group=clip.group if names is None else f"group-{names[index]}")
            for index, (clip, label) in enumerate(zip(source.listed, labels.tolist(), strict=True))
        ]
        ingested = ingest_for_training(source, partial(EmbeddedClip.of, encoder), self.skip_bad)
        if problems := ingested.screening.problems:
            warnings.warn("\n  ".join([f"skipped {UNREADABLE}:", *problems]), stacklevel=2)
        for finding in ingested.findings:
            if finding.severity == "warning":
                warnings.warn(finding.message, stacklevel=2)
        model = EncoderModel.fit(encoder, TrainingSet(ingested.clips, ingested.results))
        self.skipped_ = sorted(set(range(len(labels))) - {int(clip.id) for clip in ingested.clips})
        return self._use(replace(model, classes=[values[label] for label in model.classes]))

    def _use(self, model: Model) -> Self:
        self.model_, self._columns = model, np.argsort(model.classes)
        self.classes_ = np.array(model.classes)[self._columns]
        return self

    def _new_encoder(self) -> Encoder:
        return ProceduralEncoder.load(None if self.encoder is None else Path(self.encoder))

    @property
    def _encoder_model(self) -> EncoderModel:
        check_is_fitted(self)
        return as_encoder_model(self.model_)

    def predict_proba(self, X: Iterable[Sound]) -> NDArray[np.float64]:
        """Calibrated probabilities [sounds, classes], in the order of `classes_`."""
        check_is_fitted(self)
        answers: list[Answer] = _each(self.model_.answer, X)
        probabilities = np.array([answer.probabilities.numpy() for answer in answers])
        return probabilities.reshape(-1, len(self.classes_))[:, self._columns]

    def predict(self, X: Iterable[Sound]) -> NDArray[Any]:
        """The most probable label of each sound."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Iterable[Sound], y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the sounds that `predict` gets right. Labels are normalised as in `fit`."""
        check_is_fitted(self)
        return float(
            np.average(
                _labels(self.predict(X)) == _labels(y),
                weights=np.asarray(sample_weight) if sample_weight is not None else None,
            )
        )

    def is_known(self, X: Iterable[Sound]) -> NDArray[np.bool_]:
        """False for each sound that is unlike every class."""
        return np.array([answer.known for answer in _each(self._encoder_model.answer, X)], bool)

    def embed(self, X: Iterable[Sound]) -> NDArray[np.float32]:
        """Vectors [sounds, values] that depend on the encoder alone, so they need no `fit`."""
        encoder = self._encoder_model.encoder if hasattr(self, "model_") else self._new_encoder()
        vectors = [embedding.values.numpy() for embedding in _each(encoder.embed, X)]
        return np.array(vectors, np.float32).reshape(-1, encoder.size)

    def detect(self, path: Location) -> list[Event]:
        """The timed events in a long recording."""
        model = self._encoder_model
        if not isinstance(path, str | os.PathLike):
            raise FewsoundError(f"detect takes the path of a recording, not a {type(path).__name__}")
        return list(detect(model.encoder, model.classifier, model.classes, audio.file_location(path)))

    def save(self, folder: Location) -> None:
        """Write the model into a new or empty folder, or in place of a model that was saved before."""
        check_is_fitted(self)
        saving.save(self.model_, Path(folder), {})

    @classmethod
    def load(cls, folder: Location) -> Self:
        """Open a model from `save`, `fewsound train` or a recipe."""
        return cls()._use(load_model(Path(folder), with_training_set=True))


def _column(values: ArrayLike, what: str) -> NDArray[Any]:
    given = np.asarray(values, object)  # as they are: among strings, NumPy would turn NaN into text
    if given.ndim != 1 or not all(value is not None and value == value != "" for value in given):
        raise FewsoundError(f"{what} must be a list with one value for each sound, and none missing")
    if len({isinstance(value, str) for value in given}) > 1:
        raise FewsoundError(f"{what} must be all text or all numbers")
    return np.array(given.tolist())


def _labels(values: ArrayLike) -> NDArray[Any]:
    """Text in the spelling that the commands give it, or numbers that can be classes."""
    labels = _column(values, "labels")
    if labels.dtype.kind == "U":
        return _column([as_label(label) for label in labels.tolist()], "labels")
    if labels.dtype.kind not in "biuf":
        raise FewsoundError(f"labels must be text or whole numbers, not {type(labels.tolist()[0]).__name__}")
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels == labels.round()).all()):
        raise FewsoundError("the labels are continuous values; a classifier needs classes, as text or whole numbers")
    return labels


def _each(function: Callable[[audio.Samples, float], Result], sounds: Iterable[Sound]) -> list[Result]:
    """The result for each sound in order, or one error that names every bad sound."""
    source, results, problems = SoundList(sounds), {}, []
    with clip_threads() as pool:
        for outcome in source.analyse(source.listed, lambda _, samples, rate: function(samples, rate), pool):
            if isinstance(outcome, Unreadable):
                problems.append(source.explain(outcome))
            else:
                results[outcome[0].id] = outcome[1]
    refuse_all(UNREADABLE, problems)
    return [results[clip.id] for clip in source.listed]
