"""Export of a cnn, with its front end, to one ONNX file."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import torch

from fewsound.encoders.procedural.settings import CNN_RATE
from fewsound.errors import FewsoundError
from fewsound.files import replacing
from fewsound.model.cnn import Cnn

OPSET = 18


def export_onnx(cnn: Cnn, classes: Sequence[str], path: Path) -> None:
    if not find_spec("onnxscript"):
        raise FewsoundError(
            'ONNX export needs more: pip install "CLONE[export]", or for path.sh, utils/install.sh export'
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            cnn.eval(),
            (torch.zeros(2, CNN_RATE),),
            input_names=["waveform"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch", 1: "samples"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this machine
    program.model.metadata_props.update(labels=json.dumps(list(classes)), sample_rate=str(CNN_RATE))
    with replacing(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
