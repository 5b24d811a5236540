"""The default model, which model.json and the recipes call `cnn`: an encoder with heads on its output."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from fewsound import audio
from fewsound.audio.spectrum import shortfall
from fewsound.backend.weights import restored, tensor_bytes
from fewsound.detection.anomalies import AnomalyDetector, judge_clip
from fewsound.detection.band_check import BandCheck
from fewsound.detection.detector import Detector, Listener, detect_blocks
from fewsound.detection.events import Event
from fewsound.detection.head import DetectorHead
from fewsound.detection.naming import NamingDetector
from fewsound.detection.normal import NormalProfile
from fewsound.detection.stream_input import checked_rate, checked_threshold
from fewsound.detection.training import fit_detector
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.registry import EncoderChoice
from fewsound.errors import FewsoundError
from fewsound.files import WEIGHTS
from fewsound.heads.classifier import NOVELTY_THRESHOLD, ClassifierHead
from fewsound.heads.novelty import UNKNOWN, NoveltyHead
from fewsound.model.base import Answer, Model, stored_classes
from fewsound.model.folder import Files, StoredModel, read_folder
from fewsound.model.migrations import head_from_format1
from fewsound.model.stored_encoder import encoder_description, encoder_files, stored_encoder
from fewsound.model.training_set import CLIPS, TENSORS, TrainingSet

KIND = "cnn"
OTHER_KIND = "this needs a cnn, as `fewsound train` makes; {} is of kind {}"
NOVELTY, DETECTOR = "novelty.safetensors", "detector.safetensors"
ALARM, NORMAL = "alarm.safetensors", "normal.safetensors"
UNHEARD_SHARE = 0.6  # of the differences between the classes; see `EncoderModel._differ_beyond_primary`

Warn = Callable[[str], None]


def warn_of_recording(message: str) -> None:
    warnings.warn(f"the recording {message}", stacklevel=2)


class Alarm(NamedTuple):
    """What is normal for one class: a novelty head fitted on that class alone, and the profile of its sound."""

    label: Any
    head: NoveltyHead
    profile: NormalProfile


@dataclass(frozen=True)
class EncoderModel(Model):
    """An encoder and its heads; `model.training` fits them.

    Attributes:
        classifier: None for a model of one class.
        novelty: None for an alarm of one class, and for a model from a recipe or of format 1, whose classifier gives
            a weaker novelty score.
        alarm: For a model that was trained on normal sound alone. It stays when an update adds faults as classes.
        stored_detector: The detector head, if it was loaded. Use `detector`.
        training_set: None if it was not stored, or not asked for in loading.
    """

    encoder: JoinedEncoder
    classifier: ClassifierHead | None
    classes: Sequence[Any]
    novelty: NoveltyHead | None = None
    alarm: Alarm | None = None
    stored_detector: DetectorHead | None = None
    training_set: TrainingSet | None = None

    @property
    def primary(self) -> ProceduralEncoder:
        """The part of the encoder that detection, the alarm and novelty use."""
        return self.encoder.primary

    @cached_property
    def unused_parts(self) -> frozenset[int]:
        """The numbers of the parts after the primary one to which the classifier gives no weight."""
        sizes = [part.size for part in self.encoder.parts]
        scales = (self.classifier.scale if self.classifier else torch.zeros(sum(sizes))).split(sizes)
        return frozenset(number for number, scale in enumerate(scales) if number and not scale.any())

    @cached_property
    def used_parts(self) -> list[int]:
        """The numbers of the parts that any head reads."""
        watched = self.encoder.high_band if self.alarm and self.alarm.profile.high_band else None
        return [n for n, part in enumerate(self.encoder.parts) if n not in self.unused_parts or part is watched]

    @cached_property
    def band(self) -> tuple[float, float]:
        """The lowest and the highest frequency that the answers depend on."""
        lows, highs = zip(*map(self.encoder.band, self.used_parts), strict=True)
        return min(lows), max(highs)

    @cached_property
    def _alarm_encoder(self) -> JoinedEncoder:
        return self.encoder.for_alarm()

    def _differ_beyond_primary(self) -> bool:
        """Whether the classifier tells the classes apart mainly in bands that the primary encoder does not hear."""
        if not self.classifier:
            return False
        (low, high), sizes = self.encoder.band(0), [part.size for part in self.encoder.parts]
        spreads = self.classifier.standardised(self.classifier.means[0].float()).var(0)
        bands = map(self.encoder.band, range(len(sizes)))
        unheard = torch.tensor([bottom >= high or top <= low for bottom, top in bands])
        return bool(spreads[unheard.repeat_interleave(torch.tensor(sizes))].sum() > UNHEARD_SHARE * spreads.sum())

    @cached_property
    def detector(self) -> DetectorHead | None:
        """The detector head. It is fitted when first needed, so a program that only classifies does not wait for it."""
        if self.stored_detector or self.stream_alarm or not (training_set := self.training_set):
            return self.stored_detector
        numbers = {str(label): number for number, label in enumerate(self.classes)}
        clips = training_set.example_clips()
        examples, labels = [training_set.examples[c.digest] for c in clips], [numbers.get(c.label) for c in clips]
        groups = [clip.group for clip in clips]
        return fit_detector(self.primary, examples, labels, groups, self.classes, self._differ_beyond_primary())

    @property
    def stream_alarm(self) -> Alarm | None:
        """The alarm, if it is what detection uses. Separate hits of several classes are detected as events."""
        return self.alarm if self.alarm and (self.alarm.profile.is_continuous or not self.classifier) else None

    @property
    def novelty_head(self) -> NoveltyHead | None:
        """The head that gives a clip's novelty."""
        return self.novelty or (self.alarm.head if self.alarm else None)

    def novelty_threshold(self, given: float | None = None) -> float:
        """The novelty above which a clip is unknown: the one given, or the model's own."""
        own = self.novelty_head.threshold if self.novelty_head else torch.tensor(NOVELTY_THRESHOLD)
        return checked_threshold(given, float(own))

    def answer(self, samples: audio.Samples, rate: float, threshold: float | None = None) -> Answer:
        """`threshold` replaces the model's own. A clip that seems normal, but that the alarm refuses, is unknown."""
        answer = self._judge(samples, rate, self.novelty_threshold(threshold))
        return replace(answer, shortfall=shortfall(samples, rate, self.band)) if self.encoder.bandwidth else answer

    def _judge(self, samples: audio.Samples, rate: float, threshold: float) -> Answer:
        alarm = self.alarm
        if alarm and not self.classifier:
            novelty, differences = judge_clip(self._alarm_encoder, alarm.head, alarm.profile, samples, rate, threshold)
            return Answer(torch.ones(1).double(), novelty <= threshold, novelty, differences)
        answer = self._classify(samples, rate, threshold)
        if alarm and self._likeliest(answer) == alarm.label:
            novelty, differences = judge_clip(self._alarm_encoder, alarm.head, alarm.profile, samples, rate)
            abnormal = novelty > alarm.head.threshold.item()
            return replace(answer, known=answer.known and not abnormal, differences=differences, abnormal=abnormal)
        return answer

    def _classify(self, samples: audio.Samples, rate: float, threshold: float) -> Answer:
        embedding = self.encoder.embed(samples, rate, self.unused_parts)[None]
        if self.novelty:
            novelty = float(self.novelty.log_odds(self.encoder.of_primary(embedding)).double().sigmoid())
        elif self.classifier:
            novelty = float(self.classifier.novelty(embedding))
        else:
            raise FewsoundError("this model has too few examples to classify clips; it can only detect")
        logits = self.classifier(embedding)[0] if self.classifier else torch.zeros(1)
        return Answer(logits.double().softmax(0), novelty <= threshold, novelty)

    def _likeliest(self, answer: Answer) -> Any:
        return self.classes[int(answer.probabilities.argmax())]

    def stream(self, rate: float, threshold: float | None = None, warn: Warn = warn_of_recording) -> Listener:
        """A detector for one stream of sound: of events or, for an alarm, of abnormal stretches.

        `warn` is told if the stream lacks some of the model's band.
        """
        alarm, rate = self.stream_alarm, checked_rate(rate)
        listener = self._anomaly_detector(alarm, rate, threshold) if alarm else self._event_detector(rate, threshold)
        return BandCheck(listener, rate, self.band, warn) if self.encoder.bandwidth else listener

    def _event_detector(self, rate: float, threshold: float | None) -> Listener:
        def name(samples: audio.Samples) -> tuple[Any, float]:
            answer = self._classify(samples, rate, self.novelty_threshold())
            return self._likeliest(answer), float(answer.probabilities.max())

        detector = Detector(self.encoder, self.classifier, self.detector, self.classes, rate, threshold)
        return NamingDetector(detector, rate, name) if self.detector and self.detector.merged else detector

    def _anomaly_detector(self, alarm: Alarm, rate: float, threshold: float | None) -> Listener:
        def fault(samples: audio.Samples) -> Any:
            if not self.classifier:
                return UNKNOWN
            answer = self._classify(samples, rate, self.novelty_threshold())
            label = self._likeliest(answer)
            return label if answer.known and label != alarm.label else UNKNOWN

        return AnomalyDetector(self._alarm_encoder, alarm.head, alarm.profile, rate, threshold, fault)

    def detect(
        self,
        rate: float,
        blocks: Iterable[audio.Samples],
        threshold: float | None = None,
        warn: Warn = warn_of_recording,
    ) -> Iterator[Event]:
        """The events in a whole recording, in order."""
        return detect_blocks(self.stream(rate, threshold, warn), blocks)

    def require_training_set(self) -> TrainingSet:
        if not self.training_set:
            raise FewsoundError(
                "this model does not hold its training clips, as it is from fewsound 0.3 or from a recipe, or its "
                f"{TENSORS} was removed. It must be trained once more on all its clips; then it can be updated"
            )
        return self.training_set

    def description(self) -> dict[str, Any]:
        normal = {"normal_class": self.alarm.label} if self.alarm else {}
        return {"network": KIND, **encoder_description(self.encoder), "classes": self.classes, **normal}

    def files(self, encoder_folder: Path | None = None) -> Files:
        """`encoder_folder` already holds the encoder's files."""
        heads: dict[str, torch.nn.Module | DetectorHead | None]
        heads = {WEIGHTS: self.classifier, NOVELTY: self.novelty, DETECTOR: self.detector}
        heads |= {ALARM: self.alarm.head, NORMAL: self.alarm.profile} if self.alarm else {}
        return {
            **encoder_files(self.encoder, encoder_folder),
            **{name: tensor_bytes(head.state_dict()) for name, head in heads.items() if head},
            **(self.training_set.files() if self.training_set else {}),
        }

    @classmethod
    def load(cls, folder: Path, with_training_set: bool = False, encoder: EncoderChoice = None) -> Self:
        """Refuses a model of another kind."""
        return read_folder(folder, partial(cls.from_stored, with_training_set=with_training_set, encoder=encoder))

    @classmethod
    def from_stored(cls, stored: StoredModel, with_training_set: bool, encoder: EncoderChoice = None) -> Self:
        if stored.description["network"] != KIND:
            raise FewsoundError(OTHER_KIND.format(stored.folder, stored.description["network"]))
        classes = stored_classes(stored)
        kept = with_training_set and stored.still_has(CLIPS) and stored.still_has(TENSORS)
        return cls(
            stored_encoder(stored, encoder),
            stored_classifier(stored) if len(classes) > 1 or stored.has(WEIGHTS) else None,
            classes,
            NoveltyHead.from_state(stored.tensors(NOVELTY), stored.folder / NOVELTY) if stored.has(NOVELTY) else None,
            _stored_alarm(stored) if stored.has(ALARM) else None,
            DetectorHead.from_state(stored.tensors(DETECTOR)) if stored.has(DETECTOR) else None,
            TrainingSet.from_stored(stored) if kept else None,
        )


def as_encoder_model(model: Model) -> EncoderModel:
    """For the jobs that a recipe's other networks cannot do."""
    if not isinstance(model, EncoderModel):
        raise FewsoundError(OTHER_KIND.format("this model", model.description()["network"]))
    return model


def _stored_alarm(stored: StoredModel) -> Alarm:
    return Alarm(
        stored.description["normal_class"],
        NoveltyHead.from_state(stored.tensors(ALARM), stored.folder / ALARM),
        NormalProfile.from_state(stored.tensors(NORMAL), stored.folder / NORMAL),
    )


def stored_classifier(stored: StoredModel) -> ClassifierHead:
    """A model's classifier alone, for clips that are already embedded."""
    tensors = stored.tensors(WEIGHTS)
    tensors = head_from_format1(tensors) if stored.format == 1 else tensors
    build = partial(ClassifierHead, len(tensors["centre"]), len(stored_classes(stored)))
    return restored(build, tensors, stored.folder / WEIGHTS)
