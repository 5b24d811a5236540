"""Model folders: a network with its front end and classes. Nothing in one is ever unpickled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewsound import limits
from fewsound.config import Config
from fewsound.errors import FewsoundError
from fewsound.features.options import FRONT_ENDS, FrontEnd, kind_of
from fewsound.files import RECORD, WEIGHTS, read_json, write_json
from fewsound.methods.dbn.network import Dnn
from fewsound.methods.envnet.network import EnvNet
from fewsound.methods.forest.network import Forest
from fewsound.model.cnn import Cnn
from fewsound.model.network import Network
from fewsound.model.settings import DESCRIPTION

NETWORKS: dict[str, type[Network]] = {network.kind: network for network in (Cnn, Dnn, EnvNet, Forest)}


def describe(folder: Path, network: str, shape: Config, front_end: FrontEnd, classes: Sequence[str]) -> None:
    description = {"network": network, "shape": shape, "front_end": kind_of(front_end), "front_end_options": front_end}
    write_json(folder / DESCRIPTION, description | {"classes": classes})


@dataclass(frozen=True)
class Model:
    network: Network
    front_end: FrontEnd
    classes: Sequence[str]

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        describe(folder, self.network.kind, self.network.shape, self.front_end, self.classes)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        description = read_json(folder / DESCRIPTION)
        if not description:
            raise FewsoundError(f"{folder} is not a model folder: it has no readable {DESCRIPTION}")
        if (folder / RECORD).exists() and not (folder / WEIGHTS).exists():
            raise FewsoundError(f"the weights in {folder} were not kept; run stage 3 with --keep-models true")
        try:
            kind, classes = NETWORKS[description["network"]], description["classes"]
            if not isinstance(classes, list) or len(set(classes)) < len(classes) or len(classes) > limits.CLASSES:
                raise TypeError("the classes must be a list of different names")
            network = kind.load(folder, kind.shape_type.parse(description["shape"], folder), len(classes))
            front_end = FRONT_ENDS[description["front_end"]].parse(description["front_end_options"], folder)
        except (KeyError, RuntimeError, TypeError) as error:
            raise FewsoundError(f"{folder / DESCRIPTION} is incomplete or damaged: {error}") from None
        return cls(network.eval(), front_end, classes)
