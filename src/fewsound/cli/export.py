"""fewsound export"""

from pathlib import Path

from fewsound.files import require_replaceable
from fewsound.methods.dbn.nnet1 import export_nnet1
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.loading import load_model
from fewsound.model.onnx_file import export_onnx


def run(model: Path, onnx: Path | None, nnet1: Path | None) -> None:
    if onnx:
        require_replaceable(onnx, ".onnx")
        export_onnx(EncoderModel.load(model), onnx)
        print(f"wrote {onnx}")
    elif nnet1:
        print("wrote", *export_nnet1(load_model(model), nnet1), sep="\n  ")
