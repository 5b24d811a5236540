"""Model folders: a network with its front end and classes. Nothing in one is ever unpickled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewsound.errors import FewsoundError
from fewsound.features.options import FRONT_ENDS, FrontEnd, kind_of
from fewsound.files import read_json, write_json
from fewsound.models.dnn import Dnn
from fewsound.models.envnet import EnvNet
from fewsound.models.network import Network
from fewsound.models.settings import DESCRIPTION, WEIGHTS
from fewsound.models.weights import load_weights, save_weights

NETWORKS: dict[str, type[Network]] = {network.kind: network for network in (Dnn, EnvNet)}


@dataclass(frozen=True)
class Model:
    network: Network
    front_end: FrontEnd
    classes: Sequence[str]

    def save(self, folder: Path) -> None:
        save_weights(folder, self.network.state_dict())
        description = {
            "network": self.network.kind,
            "shape": self.network.shape,
            "front_end": kind_of(self.front_end),
            "front_end_options": self.front_end,
            "classes": self.classes,
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        description = read_json(folder / DESCRIPTION)
        if not description:
            raise FewsoundError(f"{folder} is not a model folder: it has no readable {DESCRIPTION}")
        if not (folder / WEIGHTS).exists():
            raise FewsoundError(f"the weights in {folder} were not kept; run stage 3 with --keep-models true")
        try:
            kind = NETWORKS[description["network"]]
            network = kind(kind.shape_type.parse(description["shape"], folder), len(description["classes"]))
            network.load_state_dict(load_weights(folder))
            front_end = FRONT_ENDS[description["front_end"]].parse(description["front_end_options"], folder)
        except (KeyError, RuntimeError) as error:
            raise FewsoundError(f"{folder / DESCRIPTION} is incomplete or does not fit the weights: {error}") from None
        return cls(network.eval(), front_end, description["classes"])
