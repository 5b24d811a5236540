"""Export of a cnn, with its front end, to one ONNX file. docs/onnx.md lists its outputs and metadata."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fewsound.audio.offset import NEGLIGIBLE
from fewsound.detection.anomalies import EVIDENCE, RECOVERY
from fewsound.detection.events import DEFAULT_THRESHOLD
from fewsound.detection.normal import HOPS
from fewsound.errors import FewsoundError
from fewsound.files import replacing
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.onnx_detection import DetectionGraph

if TYPE_CHECKING:
    from onnx import ModelProto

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


class ClipGraph(torch.nn.Module):
    """From waveforms [clips, samples] to the tensors that `outputs` names."""

    def __init__(self, model: EncoderModel) -> None:
        super().__init__()
        self.encoder, self.classifier, self.novelty = model.encoder, model.classifier, model.novelty_head
        self.alarm = model.alarm.head if model.alarm and model.classifier else None
        self.remove_offset = model.primary.settings.remove_offset
        present = {
            "probabilities": True,
            "novelty": self.novelty or self.classifier,
            "novelty_log_odds": self.novelty,
            "alarm_log_odds": self.alarm,
        }
        self.outputs = [name for name, given in present.items() if given]

    def forward(self, waveforms: Tensor) -> tuple[Tensor, ...]:
        embeddings = self.encoder(without_offsets(waveforms) if self.remove_offset else waveforms)
        probabilities = self.classifier(embeddings).softmax(1) if self.classifier else torch.ones_like(waveforms[:, :1])
        if self.novelty:
            primary = self.encoder.of_primary(embeddings)
            log_odds = self.novelty.log_odds(primary)
            return (
                probabilities,
                log_odds.sigmoid(),
                log_odds,
                *([self.alarm.log_odds(primary)] if self.alarm else []),
            )
        return (probabilities, self.classifier.novelty(embeddings)) if self.classifier else (probabilities,)


def export_onnx(model: EncoderModel, path: Path) -> None:
    if not find_spec("onnxscript"):
        raise FewsoundError(
            'ONNX export needs more: pip install "CLONE[export]", or for path.sh, utils/install.sh export'
        )
    from onnx.helper import set_model_props

    from fewsound.model.onnx_branch import add_branch

    clips, rate = ClipGraph(model), model.encoder.rate
    proto = _traced(clips, torch.zeros(2, rate), clips.outputs, dynamic_shapes=({0: "batch", 1: "samples"},))
    metadata: dict[str, Any] = {"labels": json.dumps(list(model.classes)), "sample_rate": rate}
    metadata |= {"novelty_threshold": model.novelty_threshold()} if "novelty" in clips.outputs else {}
    metadata |= {"alarm_threshold": float(model.alarm.head.threshold)} if model.alarm else {}
    if model.alarm and model.alarm.profile.is_continuous:
        hop = model.alarm.profile.hop_samples(rate)
        metadata |= {"detection": "alarm", "window_samples": HOPS * hop, "hop_samples": hop}
        metadata |= {"alarm_evidence": EVIDENCE * HOPS, "alarm_recovery": RECOVERY * HOPS}
    elif model.detector:
        windows = DetectionGraph(model.primary, model.detector, model.classes)
        add_branch(proto, _traced(windows, torch.zeros(1, windows.window), windows.OUTPUTS))
        metadata |= {"detection": "events", "window_samples": windows.window, "hop_samples": windows.hop}
        metadata |= {"lag_samples": windows.lag, "detection_threshold": DEFAULT_THRESHOLD}
    elif model.classifier:
        metadata |= {"detection": "clips", "window_samples": rate, "hop_samples": rate}
    set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())


def _traced(graph: torch.nn.Module, waveforms: Tensor, outputs: Sequence[str], **options: Any) -> "ModelProto":
    for name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph.eval(),
            (waveforms,),
            input_names=["waveform"],
            output_names=list(outputs),
            opset_version=OPSET,
            verbose=False,
            **options,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this machine
    return program.model_proto
