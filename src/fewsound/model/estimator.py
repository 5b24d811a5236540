"""The Python interface, in scikit-learn's manner."""

import io
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fewsound import audio, limits
from fewsound.data.clip import Clip
from fewsound.data.sounds import UNREADABLE, refuse_unreadable
from fewsound.detection.detector import Event, detect
from fewsound.encoders.procedural.encoder import VIEWS, Embedder
from fewsound.encoders.procedural.settings import CNN_RATE
from fewsound.errors import FewsoundError, refuse_all
from fewsound.hashing import digest
from fewsound.model import saving
from fewsound.model.answers import Answer, answer, require_cnn
from fewsound.model.collection import Collection
from fewsound.model.embedded import EmbeddedClip, hear, load_embedder
from fewsound.model.store import Model
from fewsound.threads import clip_threads

Location = str | os.PathLike[str]
Sound = Location | tuple[ArrayLike, float]
Result = TypeVar("Result")


class SoundClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of sounds from a few examples. A sound is a path, or a pair of samples and their rate.

    `encoder` is the folder of an encoder to use instead of the shipped one. With `skip_bad`, `fit` leaves out
    the sounds that cannot be read, warns of them, and lists their places in `skipped_`.
    """

    def __init__(self, encoder: Location | None = None, skip_bad: bool = False) -> None:
        self.encoder, self.skip_bad = encoder, skip_bad

    def fit(self, X: Iterable[Sound], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Clips with the same value in `groups`, such as those of one recording session, are held out together."""
        sounds, labels = _listed(X), _column(y, "labels")
        names = np.arange(len(sounds)) if groups is None else _column(groups, "groups")
        if not len(sounds) == len(labels) == len(names):
            raise FewsoundError(f"there are {len(sounds)} sounds, {len(labels)} labels and {len(names)} groups")
        limits.require_cnn_clips(len(sounds))
        limits.require_classes(len(np.unique(labels)))
        embedder = self._new_embedder()

        def listen(sound: Sound) -> EmbeddedClip:
            samples, rate = _read(sound)
            with io.BytesIO(samples.tobytes()) if isinstance(sound, tuple) else Path(sound).open("rb") as stream:
                return hear(embedder, samples, rate, digest(stream))

        heard, problems = _attempts(listen, sounds)
        if not self.skip_bad:
            refuse_unreadable(problems, "skip_bad=True")
        elif problems:
            warnings.warn("\n  ".join([f"skipped {UNREADABLE}:", *problems]), stacklevel=2)
        classes, numbers = np.unique(labels[list(heard)], return_inverse=True)
        clips = [
            Clip(str(index), "", str(names[index]), f"{number:09d}", digest=item.extra)
            for (index, item), number in zip(heard.items(), numbers, strict=True)
        ]
        model = Collection(embedder, clips, list(heard.values())).model()
        self.skipped_ = [index for index in range(len(sounds)) if index not in heard]
        self.model_, self.classes_ = Model(model.network, model.front_end, classes.tolist()), classes
        return self

    def _new_embedder(self) -> Embedder:
        return load_embedder(None if self.encoder is None else Path(self.encoder))

    def _answers(self, X: Iterable[Sound]) -> list[Answer]:
        check_is_fitted(self)
        return _each(lambda sound: answer(self.model_, *_read(sound)), _listed(X))

    def predict_proba(self, X: Iterable[Sound]) -> NDArray[np.float64]:
        """Calibrated probabilities [sounds, classes], in the order of `classes_`."""
        return np.array([item.probabilities.numpy() for item in self._answers(X)]).reshape(-1, len(self.classes_))

    def predict(self, X: Iterable[Sound]) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def is_known(self, X: Iterable[Sound]) -> NDArray[np.bool_]:
        """False for a sound that is unlike every class."""
        answers = self._answers(X)
        require_cnn(self.model_, "is_known")
        return np.array([item.known for item in answers], bool)

    def embed(self, X: Iterable[Sound]) -> NDArray[np.float32]:
        """Vectors [sounds, values] that depend on the encoder alone, so they need no `fit`."""
        embedder = require_cnn(self.model_, "embed").embedder if hasattr(self, "model_") else self._new_embedder()
        heard = _each(lambda sound: embedder.embed(audio.resample(*_read(sound), CNN_RATE)), _listed(X))
        return (torch.stack(heard) if heard else torch.empty(0, embedder.size))[:, VIEWS].numpy()

    def detect(self, path: Location) -> list[Event]:
        """The timed events in a long recording."""
        check_is_fitted(self)
        if not isinstance(path, str | os.PathLike):
            raise FewsoundError(f"detect takes the path of a recording, not a {type(path).__name__}")
        return list(detect(self.model_, audio.file_location(path)))

    def save(self, folder: Location) -> None:
        check_is_fitted(self)
        saving.save(self.model_, Path(folder), {})

    @classmethod
    def load(cls, folder: Location) -> Self:
        classifier = cls()
        classifier.model_ = Model.load(Path(folder))
        classifier.classes_ = np.array(classifier.model_.classes)
        return classifier


def _column(values: ArrayLike, what: str) -> NDArray[Any]:
    given = np.asarray(values, object)  # as they are: among strings, NumPy would turn NaN into text
    if given.ndim != 1 or not all(value is not None and value == value != "" for value in given):
        raise FewsoundError(f"{what} must be a list with one value for each sound, and none missing")
    if len({isinstance(value, str) for value in given}) > 1:
        raise FewsoundError(f"{what} must be all text or all numbers")
    return np.asarray(values)


def _listed(sounds: Any) -> list[Sound]:
    if isinstance(sounds, str | os.PathLike):
        raise FewsoundError(f"expected a list of sounds; for one file, write [{str(sounds)!r}]")
    listed: list[Sound] = []
    for sound in sounds:
        if isinstance(sound, str | os.PathLike):
            listed.append(sound)
        elif hasattr(sound, "__len__") and len(sound) == 2 and hasattr(sound[0], "__len__") and not np.ndim(sound[1]):
            listed.append((sound[0], sound[1]))
        else:
            raise FewsoundError(f"sound {len(listed)} is a {type(sound).__name__}: expected a path, or (samples, rate)")
    return listed


def _read(sound: Sound) -> tuple[audio.Samples, float]:
    if not isinstance(sound, tuple):
        return audio.read(audio.file_location(sound))
    samples, rate = audio.as_mono(sound[0]), sound[1]
    if not (len(samples) and isinstance(rate, int | float | np.number)):
        raise FewsoundError(f"needs some samples and a rate in Hz, and has {len(samples)} at {rate!r}")
    limits.require_format(float(rate))
    limits.require_length(len(samples), float(rate))
    return samples, float(rate)


def _attempts(function: Callable[[Sound], Result], sounds: list[Sound]) -> tuple[dict[int, Result], list[str]]:
    """The results by their place in `sounds`, and what is wrong with the others."""
    results, problems = {}, []
    with clip_threads() as pool:
        for number, future in enumerate([pool.submit(function, sound) for sound in sounds]):
            try:
                results[number] = future.result()
            except (FewsoundError, OSError) as error:
                problems.append(f"sound {number}: {error}")
    return results, problems


def _each(function: Callable[[Sound], Result], sounds: list[Sound]) -> list[Result]:
    """The results in order, or one error that names every bad sound."""
    results, problems = _attempts(function, sounds)
    refuse_all(UNREADABLE, problems)
    return list(results.values())
