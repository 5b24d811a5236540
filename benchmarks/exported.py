"""CPU time of one clip on one thread: an exported model under onnxruntime, beside the same model in torch.

Usage: python benchmarks/exported.py MODEL MODEL.onnx
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch

from fewsound.model.encoder_model import EncoderModel

ROUNDS, CALLS = 9, 5


def milliseconds(call: Callable[[], object]) -> float:
    call()
    start = time.process_time()
    for _ in range(CALLS):
        call()
    return 1000 * (time.process_time() - start) / CALLS


def main(folder: str, onnx_file: str) -> None:
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model, session = EncoderModel.load(Path(folder)), onnxruntime.InferenceSession(onnx_file, options)
    rate = model.encoder.rate
    print("seconds", "torch ms", "onnxruntime ms", "largest difference", sep="\t")
    for seconds in (0.1, 1, 5):
        samples = np.random.default_rng(0).normal(0, 0.1, round(seconds * rate)).astype(np.float32)
        in_torch = partial(model.answer, samples, rate)
        exported = partial(session.run, None, {"waveform": samples[None]})
        rounds = [(milliseconds(in_torch), milliseconds(exported)) for _ in range(ROUNDS)]
        difference = np.abs(exported()[0][0] - in_torch().probabilities.numpy()).max()
        print(seconds, *(f"{median(times):.1f}" for times in zip(*rounds, strict=True)), f"{difference:.0e}", sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
