"""What a model says of a clip."""

from dataclasses import dataclass

import torch

from fewsound import audio
from fewsound.encoders.procedural.settings import CNN_RATE
from fewsound.errors import FewsoundError
from fewsound.features.extract import extract
from fewsound.model.cnn import Cnn
from fewsound.model.store import Model

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Answer:
    probabilities: torch.Tensor
    known: bool = True


def require_cnn(model: Model, purpose: str) -> Cnn:
    if not isinstance(model.network, Cnn):
        raise FewsoundError(
            f"{purpose} needs a cnn, as `fewsound train` makes; this model is of kind {model.network.kind}"
        )
    return model.network


def answer(model: Model, samples: audio.Samples, rate: float) -> Answer:
    """Networks other than the cnn give their mean posterior, which is not calibrated."""
    network = model.network
    if isinstance(network, Cnn):
        embedding = network.embedder.embed(audio.resample(samples, rate, CNN_RATE))[None]
        known = bool(network.head.familiarity(embedding) >= network.head.threshold)
        return Answer(network.head(embedding)[0].double().softmax(0), known)
    features = extract(samples, rate, model.front_end)
    return Answer(network.posterior(torch.from_numpy(features.sounding), "mean").double())
