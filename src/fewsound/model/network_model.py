"""Models that are one network behind a front end: the recipes' DNN, EnvNet and forest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self, get_args

import torch

from fewsound import audio
from fewsound.backend.weights import restored, tensor_bytes
from fewsound.features.extract import extract
from fewsound.features.options import FRONT_ENDS, FrontEnd, kind_of
from fewsound.files import WEIGHTS
from fewsound.model.base import Answer, Model, stored_classes
from fewsound.model.folder import Files, StoredModel, read_folder
from fewsound.model.network import Network
from fewsound.model.settings import Pooling

# By the kind that model.json names. A network's module is imported only when such a model is opened.
NETWORKS = {
    "dnn": "fewsound.methods.dbn.network:Dnn",
    "envnet2": "fewsound.methods.envnet.network:EnvNet",
    "forest": "fewsound.methods.forest.network:Forest",
}


@dataclass(frozen=True)
class NetworkModel(Model):
    """`pooling` combines the posteriors of a clip's frames or crops. The probabilities are not calibrated."""

    network: Network
    front_end: FrontEnd
    classes: Sequence[Any]
    pooling: str = "mean"

    def answer(self, samples: audio.Samples, rate: float) -> Answer:
        features = extract(samples, rate, self.front_end)
        return Answer(self.network.posterior(torch.from_numpy(features.sounding), self.pooling).double())

    def description(self) -> dict[str, Any]:
        return {
            "network": self.network.kind,
            "shape": self.network.shape,
            "front_end": kind_of(self.front_end),
            "front_end_options": self.front_end,
            "pooling": self.pooling,
            "classes": self.classes,
        }

    def files(self) -> Files:
        return {WEIGHTS: tensor_bytes(self.network.state_dict())}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_folder(folder, cls.from_stored)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        description, folder, classes = stored.description, stored.folder, stored_classes(stored)
        kind = resolve_name(NETWORKS[description["network"]])
        build = partial(kind, kind.shape_type.parse(description["shape"], folder), len(classes))
        network = restored(build, stored.tensors(WEIGHTS), folder / WEIGHTS)
        front_end = FRONT_ENDS[description["front_end"]].parse(description["front_end_options"], folder)
        if (pooling := description.get("pooling", "mean")) not in get_args(Pooling):
            raise TypeError(f"unknown pooling {pooling!r}")
        return cls(network.eval(), front_end, classes, pooling)
