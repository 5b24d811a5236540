"""The exported file, and the example that listens with it."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewsound.audio.offset import without_offset
from fewsound.model.onnx_file import without_offsets


@given(st.integers(1, 3000), st.integers(0, 50), st.integers(0, 50), st.sampled_from([0, 0.2]), st.sampled_from([0, 1]))
def test_the_graph_removes_the_same_offset_as_the_library(length, before, after, offset, gain):
    noise = np.random.default_rng(length).normal(0, 0.1, length)
    row = np.pad(offset + gain * noise, (before, after)).astype(np.float32)
    batch = np.stack([row, 0 * row, row[::-1] / 100])
    for ours, waveform in zip(without_offsets(torch.from_numpy(batch)).numpy(), batch, strict=True):
        expected = without_offset(waveform)
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())
