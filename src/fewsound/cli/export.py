"""fewsound export"""

from pathlib import Path

from fewsound.encoders.registry import OUTSIDE_KINDS
from fewsound.errors import FewsoundError
from fewsound.files import require_replaceable
from fewsound.methods.dbn.nnet1 import export_nnet1
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.folder import StoredModel, read_folder
from fewsound.model.loading import load_model
from fewsound.model.onnx_file import export_onnx


def refuse_outside_parts(stored: StoredModel) -> None:
    """Before the model is opened, which would download that encoder or ask for its function."""
    if any(part["kind"] in OUTSIDE_KINDS for part in stored.description.get("parts", [])):
        raise FewsoundError("a model with a Hugging Face encoder or a function cannot be exported to ONNX")


def run(model: Path, onnx: Path | None, nnet1: Path | None) -> None:
    if onnx:
        require_replaceable(onnx, ".onnx")
        read_folder(model, refuse_outside_parts)
        rate = export_onnx(EncoderModel.load(model), onnx)
        print(f"wrote {onnx}, which takes sound at {rate} Hz")
    elif nnet1:
        print("wrote", *export_nnet1(load_model(model), nnet1), sep="\n  ")
