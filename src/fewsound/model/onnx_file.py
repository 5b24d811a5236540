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

from fewsound.detection.anomalies import EVIDENCE, RECOVERY
from fewsound.detection.events import DEFAULT_THRESHOLD
from fewsound.detection.normal import HOPS
from fewsound.encoders.embedding import Embedding
from fewsound.errors import FewsoundError
from fewsound.files import replacing
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.onnx_detection import DetectionGraph
from fewsound.model.onnx_front import EncoderGraph

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18


class ClipGraph(torch.nn.Module):
    """From waveforms [clips, samples] to the tensors that `outputs` names."""

    def __init__(self, model: EncoderModel) -> None:
        super().__init__()
        self.front = EncoderGraph(model.encoder, model.used_parts)
        self.classifier, self.novelty = model.classifier, model.novelty
        self.alarm = model.alarm.head if model.alarm else None
        self.profile = model.alarm.profile if model.alarm else None
        present = {
            "probabilities": True,
            "novelty": model.novelty_head or self.classifier,
            "novelty_log_odds": model.novelty_head,
            "alarm_log_odds": self.classifier and self.alarm,
        }
        self.outputs = [name for name, given in present.items() if given]

    def forward(self, waveforms: Tensor) -> tuple[Tensor, ...]:
        embeddings = self.front(waveforms)
        probabilities = self.classifier(embeddings).softmax(1) if self.classifier else torch.ones_like(waveforms[:, :1])
        if log_odds := self._log_odds(embeddings):
            return probabilities, log_odds[0].sigmoid(), *log_odds
        return (probabilities, self.classifier.novelty(embeddings)) if self.classifier else (probabilities,)

    def _log_odds(self, embeddings: Embedding) -> list[Tensor]:
        """Of the novelty head and then of the alarm, for those that the model has."""
        encoder = self.front.encoder
        log_odds = [self.novelty.log_odds(encoder.of_primary(embeddings))] if self.novelty else []
        if self.alarm and self.profile:
            log_odds.append(self.profile.log_odds(self.alarm, encoder.of_alarm(embeddings), encoder.primary.size))
        return log_odds


def export_onnx(model: EncoderModel, path: Path) -> int:
    """Write the file, and return the sample rate of its input."""
    if not find_spec("onnxscript"):
        raise FewsoundError(
            'ONNX export needs more: pip install "CLONE[export]", or for path.sh, utils/install.sh export'
        )
    from onnx.helper import set_model_props

    from fewsound.model.onnx_branch import add_branch

    clips = ClipGraph(model)
    rate = clips.front.rate
    proto = _traced(clips, torch.zeros(2, rate), clips.outputs, dynamic_shapes=({0: "batch", 1: "samples"},))
    metadata: dict[str, Any] = {"labels": json.dumps(list(model.classes)), "sample_rate": rate}
    metadata |= {"band_hz": json.dumps(model.band)}
    metadata |= {"novelty_threshold": model.novelty_threshold()} if "novelty" in clips.outputs else {}
    metadata |= {"alarm_threshold": float(model.alarm.head.threshold)} if model.alarm else {}
    if model.alarm and model.alarm.profile.is_continuous:
        hop = model.alarm.profile.hop_samples(rate)
        metadata |= {"detection": "alarm", "window_samples": HOPS * hop, "hop_samples": hop}
        metadata |= {"alarm_evidence": EVIDENCE * HOPS, "alarm_recovery": RECOVERY * HOPS}
    elif model.detector and not model.detector.merged:
        windows = DetectionGraph(model.encoder, rate, model.detector, model.classes)
        add_branch(proto, _traced(windows, torch.zeros(1, windows.window), windows.OUTPUTS))
        metadata |= {"detection": "events", "window_samples": windows.window, "hop_samples": windows.hop}
        metadata |= {"lag_samples": windows.lag, "detection_threshold": DEFAULT_THRESHOLD}
    elif model.classifier:
        metadata |= {"detection": "clips", "window_samples": rate, "hop_samples": rate}
    set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    return rate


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
