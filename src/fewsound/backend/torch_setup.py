"""Random seeds, and the precision of training and testing."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fewsound.backend.fast_paths import AVX512
from fewsound.hashing import derive_seed


@contextmanager
def seeded(*parts: object) -> Iterator[None]:
    """Seed torch's global generators, which initialisers and dropout use, for the length of a block."""
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(derive_seed(*parts))
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in true float32 for the length of a block. By default, cuDNN rounds convolutions' inputs to TF32."""
    backends = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def autocast(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Unlike float16, it needs no scaling of the loss."""
    return torch.autocast(device.type, torch.bfloat16, enabled=compute_dtype(device) == torch.bfloat16)


def compute_dtype(device: torch.device) -> torch.dtype:
    """The type that convolutions train in: 16 bits wherever the hardware has them. Weights stay float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if AVX512 and (features.get("avx512_bf16") or features.get("amx_bf16")) else torch.float32
