"""The Python interface, in scikit-learn's manner."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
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
from fewsound.data.findings import Finding, warning
from fewsound.data.own import NORMAL
from fewsound.data.sounds import UNREADABLE, Result, Unreadable
from fewsound.data.source import Location, Sound, SoundList, as_pair, checked_pair
from fewsound.detection.detector import Listener
from fewsound.detection.events import Event
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.registry import EncoderChoice, load_encoder
from fewsound.errors import FewsoundError, counted, refuse_all
from fewsound.heads.novelty import UNKNOWN
from fewsound.model import bands, saving
from fewsound.model.base import Answer, Model
from fewsound.model.encoder_model import EncoderModel, as_encoder_model
from fewsound.model.loading import load_model
from fewsound.model.training import fit_model, update_model
from fewsound.model.training_input import read_training_set
from fewsound.model.training_set import TrainingSet
from fewsound.model.unlabelled_input import UnlabelledInput
from fewsound.threads import clip_threads

BLOCK = 2**18  # samples of an array that are given to the detector at a time


class SoundClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of sounds that learns from a few examples of each class.

    A sound is the path of an audio file, or a pair of samples and their rate in Hz. Fitted on one class, the
    classifier is an alarm: it answers that class or "unknown", and detects the stretches that are unlike it.

    Parameters
    ----------
    encoder : str, path, callable or a list of these, optional
        "procedural" (the default), the folder of an encoder, a Hugging Face name such as "openai/whisper-base", or a
        function from samples and their rate to a vector or to frames. Several are joined. See docs/encoders.md.
    skip_bad : bool
        Leave out training sounds that cannot be read, with a warning, instead of raising an error.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. The columns of `predict_proba` are in this order.
    skipped_ : list of int
        The indices of the sounds that the last fit left out.
    remarks_ : list of str
        What the last fit found, such as the false alarms to expect, or that the level of a sound is used.

    Examples
    --------
    >>> model = SoundClassifier().fit(["dog1.wav", "dog2.wav", "cat1.wav", "cat2.wav"], ["dog", "dog", "cat", "cat"])
    >>> model.predict(["new.wav"])
    array(['dog'], dtype='<U3')
    """

    def __init__(self, encoder: EncoderChoice = None, skip_bad: bool = False) -> None:
        self.encoder = encoder
        self.skip_bad = skip_bad

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array, tags.input_tags.string = False, True, True
        return tags

    def fit(
        self,
        X: Iterable[Sound],
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        unlabelled: Location | Iterable[Sound] | None = None,
    ) -> Self:
        """Train on the sounds `X` with the labels `y`, which are text or whole numbers, and return the classifier.

        Without `y`, every sound gets the label "normal".

        Sounds with the same value in `groups`, such as those of one recording session, are held out together
        when the model is calibrated.

        `unlabelled` is a list of sounds or a folder. Its sounds may be of any class, and long ones are cut into pieces.
        They help most when there are few labelled sounds. Copies of those in `X` are left out.
        """
        encoder, sounds = load_encoder(self.encoder), SoundList(X)
        labels = [NORMAL] * len(sounds.listed) if y is None else _labels(y).tolist()
        more = UnlabelledInput.of(unlabelled, self.skip_bad)
        values = _give_labels(sounds, labels, groups)
        encoder, on_bands = bands.adapted(encoder, sounds)
        model, findings = fit_model(encoder, self._read(encoder, sounds), values, more)
        return self._use(model, [bands.what_is_heard(model), *on_bands, *findings], more)

    def partial_fit(
        self,
        X: Iterable[Sound] = (),
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        remove: ArrayLike = (),
        unlabelled: Location | Iterable[Sound] | None = None,
    ) -> Self:
        """Add sounds, of known or new classes, and return the classifier that `fit` would give for all of them.

        The earlier audio is not needed. The classes listed in `remove` are taken out first. A sound that is given again
        replaces its earlier entry. `classes` is accepted as in scikit-learn, and has no effect. `unlabelled` sounds
        join those that were given earlier. Without `y`, an alarm of one class takes the sounds as more normal sound.

        Examples
        --------
        >>> model = SoundClassifier.load("model").partial_fit(["owl1.wav", "owl2.wav"], ["owl", "owl"])
        >>> model.partial_fit(remove=["cat"]).classes_
        array(['dog', 'owl'], dtype='<U3')
        """
        removed = _labels(np.atleast_1d(np.asarray(remove, object))).tolist()
        if not (removed or hasattr(self, "model_")):
            return self.fit(X, y, groups, unlabelled=unlabelled)
        model, sounds = self._encoder_model, SoundList(X)
        model.require_training_set()
        if y is None:
            y = [model.alarm.label] * len(sounds.listed) if model.alarm and not model.classifier else []
        labels = _labels(y)
        if len(labels) and (labels.dtype.kind == "U") != (self.classes_.dtype.kind == "U"):
            raise FewsoundError("the new labels must be text if the model's are, and numbers if the model's are")
        own = {label: label for label in model.classes}  # so that 1.0 names the class 1
        removed, added = [str(own.get(it, it)) for it in removed], [own.get(it, it) for it in labels.tolist()]
        more = UnlabelledInput.of(unlabelled, self.skip_bad)
        if (removed or more) and not (sounds.listed or len(labels)):
            return self._use(*update_model(model, None, removed, None, more), more)
        values = _give_labels(sounds, added, groups)
        model, on_bands = bands.revisited(model, sounds)
        model, findings = update_model(model, self._read(model.encoder, sounds), removed, values, more)
        return self._use(model, [bands.what_is_heard(model), *on_bands, *findings], more)

    def _read(self, encoder: JoinedEncoder, source: SoundList) -> TrainingSet:
        training_set, ingested = read_training_set(encoder, source, self.skip_bad)
        _warn([*_skipped(ingested.screening.problems), *ingested.findings])
        self.skipped_ = sorted(set(range(len(source.listed))) - {int(clip.id) for clip in ingested.clips})
        return training_set

    def _use(self, model: Model, findings: Sequence[Finding] = (), unlabelled: UnlabelledInput | None = None) -> Self:
        _warn([*_skipped(unlabelled.skipped if unlabelled else []), *findings])
        self.remarks_ = [finding.message for finding in findings]
        self.model_, self._columns = model, np.argsort(model.classes)
        self.classes_ = np.array(model.classes)[self._columns]
        return self

    @property
    def _encoder_model(self) -> EncoderModel:
        check_is_fitted(self)
        return as_encoder_model(self.model_)

    def predict_proba(self, X: Iterable[Sound]) -> NDArray[np.float64]:
        """Calibrated probabilities [sounds, classes], in the order of `classes_`."""
        check_is_fitted(self)
        answers = _answers(self.model_.answer, X)
        probabilities = np.array([answer.probabilities.numpy() for answer in answers])
        return probabilities.reshape(-1, len(self.classes_))[:, self._columns]

    def predict(self, X: Iterable[Sound]) -> NDArray[Any]:
        """The most probable label of each sound. An alarm, or a model of one class, may also answer "unknown"."""
        check_is_fitted(self)
        alone = len(self.classes_) == 1
        if not (alone or (isinstance(self.model_, EncoderModel) and self.model_.alarm)):
            return self.classes_[self.predict_proba(X).argmax(1)]
        labels = np.array([*self.model_.classes, UNKNOWN], None if self.classes_.dtype.kind == "U" else object)

        def label_index(answer: Answer) -> int:
            is_unknown = answer.abnormal or (alone and not answer.known)
            return len(self.classes_) if is_unknown else int(answer.probabilities.argmax())

        return labels[[label_index(answer) for answer in _answers(self.model_.answer, X)]]

    def score(self, X: Iterable[Sound], y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the sounds that `predict` gets right. For one class, "unknown" is right for any other label."""
        check_is_fitted(self)
        alone, labels = len(self.classes_) == 1, _labels(y)
        answers = self.is_known(X) if alone else _as_answers(self.predict(X))
        if not 0 < len(answers) == len(labels):
            raise FewsoundError(f"there are {counted(len(answers), 'sound')} and {counted(len(labels), 'label')}")
        right = answers == (labels == _labels(self.classes_) if alone else labels.astype(object))
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight)))

    def is_known(self, X: Iterable[Sound], threshold: float | None = None) -> NDArray[np.bool_]:
        """False for each sound that is unlike every class: its novelty is above `threshold`, or the model's own."""
        answer = partial(self._encoder_model.answer, threshold=threshold)
        return np.array([given.known for given in _answers(answer, X)], bool)

    def score_samples(self, X: Iterable[Sound]) -> NDArray[np.float64]:
        """One minus the novelty of each sound: from 0 to 1, and higher for a sound that is like the training clips."""
        return 1 - np.array([answer.novelty for answer in _answers(self._encoder_model.answer, X)], float)

    def embed(self, X: Iterable[Sound]) -> NDArray[np.float32]:
        """Vectors [sounds, values] that depend on the encoder alone, so they need no `fit`.

        A fitted model gives the encoder the sound as it hears it: ultrasound, for example, is slowed down.
        """
        encoder = self._encoder_model.encoder.as_chosen() if hasattr(self, "model_") else load_encoder(self.encoder)
        vectors = [embedding.values.numpy() for embedding in _each(encoder.embed, X)]
        return np.array(vectors, np.float32).reshape(-1, encoder.size)

    def detect(self, path: Sound, threshold: float | None = None) -> list[Event]:
        """The events in a recording of any length, each with `start` and `end` in seconds, `label` and `confidence`.

        The recording is a path, or a pair of samples and their rate. Events whose confidence is below `threshold` are
        left out. An alarm gives the abnormal stretches instead, with the label "unknown" and their `differences`.
        """
        model = self._encoder_model
        if isinstance(path, str | os.PathLike):
            with audio.open_stream(audio.file_location(path)) as stream:
                return list(model.detect(stream.rate, stream.blocks, threshold))
        samples, rate = checked_pair(*as_pair(path, "the recording"))
        blocks = (samples[start : start + BLOCK] for start in range(0, len(samples), BLOCK))
        return list(model.detect(rate, blocks, threshold))

    def stream(self, rate: float, threshold: float | None = None) -> Listener:
        """A detector for live sound at `rate`. `push(samples)` returns new events, and `finish()` the last ones.

        The sizes of the blocks change nothing. A lasting state is reported in pieces while it lasts.

        Examples
        --------
        >>> stream = model.stream(48000)
        >>> for block in blocks:
        ...     for event in stream.push(block):
        ...         print(event.start, event.label)
        """
        return self._encoder_model.stream(rate, threshold)

    def save(self, folder: Location) -> None:
        """Write the model into a new or empty folder, or in place of a model that was saved before."""
        check_is_fitted(self)
        saving.save(self.model_, Path(folder), {})

    @classmethod
    def load(cls, folder: Location, encoder: EncoderChoice = None) -> Self:
        """Open a model from `save`, `fewsound train` or a recipe.

        Opening a model never runs code, so give as `encoder` any function that it was trained with. If the folder of
        its Hugging Face model has moved, give the new one.
        """
        return cls(encoder)._use(load_model(Path(folder), with_training_set=True, encoder=encoder))


def _skipped(problems: Sequence[str]) -> list[Finding]:
    return [warning("\n  ".join([f"skipped {UNREADABLE}:", *problems]))] if problems else []


def _give_labels(source: SoundList, labels: Sequence[Any], groups: ArrayLike | None) -> dict[str, Any]:
    """Label the clips of `source` with text, and return the label that the user gave for each text."""
    names = None if groups is None else _column(groups, "groups")
    counts = len(source.listed), len(labels), len(source.listed if names is None else names)
    if len(set(counts)) > 1:
        raise FewsoundError(
            "there are {} sounds and {} labels".format(*counts) + ("" if names is None else f", and {counts[2]} groups")
        )
    if not labels:
        raise FewsoundError("there are no sounds to train on")
    values = {str(label): label for label in labels}
    limits.require_classes(len(values))
    source.listed = [
        replace(clip, label=str(label), group=clip.group if names is None else f"group-{names[index]}")
        for index, (clip, label) in enumerate(zip(source.listed, labels, strict=True))
    ]
    return values


def _warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.severity == "warning":
            warnings.warn(finding.message, stacklevel=4)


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


def _as_answers(predicted: NDArray[Any]) -> NDArray[Any]:
    """Predictions that can be compared with `_labels`, although they may mix numbers with "unknown"."""
    return np.array([as_label(label) if isinstance(label, str) else label for label in predicted.tolist()], object)


def _answers(answer: Callable[[audio.Samples, float], Answer], sounds: Iterable[Sound]) -> list[Answer]:
    """`_each`, with one warning for all sounds that lack some of the model's band."""
    answers = _each(answer, sounds)
    if narrow := [index for index, given in enumerate(answers) if given.shortfall]:
        others = f" (likewise {counted(len(narrow) - 1, 'other sound')})" if len(narrow) > 1 else ""
        warnings.warn(f"sound {narrow[0]} {answers[narrow[0]].shortfall}{others}", stacklevel=3)
    return answers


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
