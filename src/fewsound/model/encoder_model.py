"""The default model, which model.json and the recipes call `cnn`: an encoder with heads on its output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from fewsound import audio
from fewsound.backend.weights import restored, tensor_bytes
from fewsound.data.clip import require_classes
from fewsound.encoders.base import Encoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder, blocks_of
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.settings import ENCODER_WEIGHTS, EncoderDescription
from fewsound.errors import FewsoundError
from fewsound.files import WEIGHTS
from fewsound.heads.classifier import ClassifierHead
from fewsound.heads.ridge import Ridge
from fewsound.model.base import Answer, Model, stored_classes
from fewsound.model.folder import Files, StoredModel, read_folder
from fewsound.model.migrations import description_from_format1, head_from_format1
from fewsound.model.training_set import TrainingSet

KIND = "cnn"
OTHER_KIND = "this needs a cnn, as `fewsound train` makes; {} is of kind {}"


@dataclass(frozen=True)
class EncoderModel(Model):
    encoder: Encoder
    classifier: ClassifierHead
    classes: Sequence[Any]

    @classmethod
    def fit(cls, encoder: Encoder, training_set: TrainingSet) -> Self:
        clips = training_set.clips
        classes = require_classes(clips)
        return cls(encoder, Ridge(training_set.variants(clips), clips, encoder.blocks).fit(), classes)

    def answer(self, samples: audio.Samples, rate: float) -> Answer:
        embedding = self.encoder.embed(samples, rate)[None]
        known = bool(self.classifier.in_distribution_score(embedding) >= self.classifier.threshold)
        return Answer(self.classifier(embedding)[0].double().softmax(0), known)

    def description(self) -> dict[str, Any]:
        return {"network": KIND, **self.encoder.description(), "classes": self.classes}

    def files(self, encoder_file: Path | None = None) -> Files:
        """`encoder_file` already holds this encoder's weights; the runs of an experiment share it by hard links."""
        return {
            ENCODER_WEIGHTS: encoder_file or tensor_bytes(self.encoder.weights()),
            WEIGHTS: tensor_bytes(self.classifier.state_dict()),
        }

    @classmethod
    def load(cls, folder: Path, with_training_set: bool = False) -> Self:
        """Refuses a model of another kind."""
        return read_folder(folder, partial(cls.from_stored, with_training_set=with_training_set))

    @classmethod
    def from_stored(cls, stored: StoredModel, with_training_set: bool) -> Self:
        if stored.description["network"] != KIND:
            raise FewsoundError(OTHER_KIND.format(stored.folder, stored.description["network"]))
        build = partial(ConvNetwork, _encoder_description(stored))
        network = restored(build, stored.tensors(ENCODER_WEIGHTS), stored.folder / ENCODER_WEIGHTS).eval()
        return cls(ProceduralEncoder(network), stored_classifier(stored), stored_classes(stored))


def as_encoder_model(model: Model) -> EncoderModel:
    """For the jobs that a recipe's other networks cannot do."""
    if not isinstance(model, EncoderModel):
        raise FewsoundError(OTHER_KIND.format("this model", model.description()["network"]))
    return model


def _encoder_description(stored: StoredModel) -> EncoderDescription:
    description = description_from_format1(stored.description) if stored.format == 1 else stored.description
    return EncoderDescription.within(description, stored.folder)


def stored_classifier(stored: StoredModel) -> ClassifierHead:
    """A model's classifier alone, for clips that are already embedded."""
    size = sum(block.size for block in blocks_of(_encoder_description(stored)))
    tensors = stored.tensors(WEIGHTS)
    tensors = head_from_format1(tensors) if stored.format == 1 else tensors
    return restored(partial(ClassifierHead, size, len(stored_classes(stored))), tensors, stored.folder / WEIGHTS)
