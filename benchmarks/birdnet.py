"""BirdNET 2.4's embedding as a peer: `--encoders benchmarks/birdnet.py:encoder`.

BIRDNET_MODEL names BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite, from BirdNET-Analyzer (S. Kahl et al., CC BY-NC-SA 4.0).
"""

import os
import warnings

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from fewsound import audio
from fewsound.encoders.function import FunctionEncoder

RATE, WINDOW = 48_000, 144_000

with warnings.catch_warnings(action="ignore"):  # LiteRT warns of the option, without which it drops the embedding
    _network = Interpreter(os.environ["BIRDNET_MODEL"], num_threads=1, experimental_preserve_all_tensors=True)
_network.allocate_tensors()
_INPUT, _EMBEDDING = _network.get_input_details()[0]["index"], _network.get_output_details()[0]["index"] - 1


def birdnet(samples: audio.Samples, rate: int) -> NDArray[np.float32]:
    """The mean over windows of 3 s. The last window ends with the clip, and a shorter clip is padded with zeros."""
    padded, embeddings = np.pad(samples, (0, max(0, WINDOW - len(samples)))), []
    for start in range(0, len(padded), WINDOW):
        _network.set_tensor(_INPUT, padded[None, min(start, len(padded) - WINDOW) :][:, :WINDOW])
        _network.invoke()
        embeddings.append(_network.get_tensor(_EMBEDDING)[0])
    return np.mean(embeddings, 0)


encoder = FunctionEncoder(birdnet, RATE)
