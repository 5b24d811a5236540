"""Export of a cnn, with its front end, to one ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from fewsound.audio.offset import NEGLIGIBLE
from fewsound.errors import FewsoundError
from fewsound.files import replacing
from fewsound.model.encoder_model import EncoderModel

OPSET = 18


def without_offsets(waveforms: Tensor) -> Tensor:
    """`audio.offset.without_offset` of each row of [clips, samples], in operations that a graph can hold."""
    sounding = (waveforms != 0).float()
    rising = torch.arange(1, waveforms.shape[1] + 1, dtype=torch.float32)
    first, end = sounding.argmax(1, keepdim=True), (sounding * rising).amax(1, keepdim=True)
    window = (rising - first).relu() * (end + 1 - rising).relu()
    inside, opening = window.clamp_max(1), waveforms.gather(1, first)
    weighted = ((waveforms - opening) * window).sum(1, keepdim=True)
    offsets = opening + weighted / window.sum(1, keepdim=True).clamp_min(1)
    centred = waveforms - offsets * inside
    return centred.where(offsets.abs() > NEGLIGIBLE * centred.abs().amax(1, keepdim=True), waveforms)


class Graph(torch.nn.Module):
    """From waveforms [clips, samples] to class probabilities."""

    def __init__(self, model: EncoderModel) -> None:
        super().__init__()
        self.encoder, self.classifier = model.encoder, model.classifier
        self.remove_offset = model.encoder.description()["embedding"]["remove_offset"]

    def forward(self, waveforms: torch.Tensor) -> torch.Tensor:
        waveforms = without_offsets(waveforms) if self.remove_offset else waveforms
        return self.classifier(self.encoder(waveforms)).softmax(1)


def export_onnx(model: EncoderModel, path: Path) -> None:
    if not find_spec("onnxscript"):
        raise FewsoundError(
            'ONNX export needs more: pip install "CLONE[export]", or for path.sh, utils/install.sh export'
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Graph(model).eval(),
            (torch.zeros(2, model.encoder.rate),),
            input_names=["waveform"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch", 1: "samples"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this machine
    program.model.metadata_props.update(labels=json.dumps(list(model.classes)), sample_rate=str(model.encoder.rate))
    with replacing(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
