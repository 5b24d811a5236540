"""Opening a model folder of any kind."""

from pathlib import Path

from fewsound.encoders.registry import EncoderChoice
from fewsound.errors import FewsoundError
from fewsound.model.base import Model
from fewsound.model.encoder_model import KIND, EncoderModel
from fewsound.model.folder import StoredModel, read_folder
from fewsound.model.network_model import NetworkModel


def load_model(folder: Path, with_training_set: bool = False, encoder: EncoderChoice = None) -> Model:
    """The model that `train`, `save` or a recipe wrote. Only updating and testing it need its training set."""

    def build(stored: StoredModel) -> Model:
        if stored.description["network"] == KIND:
            return EncoderModel.from_stored(stored, with_training_set, encoder)
        if encoder:
            raise FewsoundError(f"{folder} is not a cnn, so it takes no encoder")
        return NetworkModel.from_stored(stored)

    return read_folder(folder, build)
