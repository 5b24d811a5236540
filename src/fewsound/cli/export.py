"""fewsound export"""

from pathlib import Path

from fewsound.files import require_replaceable
from fewsound.methods.dbn.nnet1 import export_nnet1
from fewsound.model.answers import require_cnn
from fewsound.model.onnx_file import export_onnx
from fewsound.model.store import Model


def run(model: Path, onnx: Path | None, nnet1: Path | None) -> None:
    loaded = Model.load(model)
    if onnx:
        require_replaceable(onnx, ".onnx")
        export_onnx(require_cnn(loaded, "--onnx"), loaded.classes, onnx)
        print(f"wrote {onnx}")
    elif nnet1:
        print("wrote", *export_nnet1(loaded, nnet1), sep="\n  ")
