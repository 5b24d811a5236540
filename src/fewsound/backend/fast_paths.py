"""Large matrix products, through the faster of torch's two CPU libraries.

torch multiplies with MKL, which does not use AVX-512 on AMD processors. oneDNN does, and is twice as fast there.
"""

import torch
from torch import Tensor

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_AMD = torch.cpu.get_capabilities().get("sse4a")
USE_ONEDNN = bool(_AMD and AVX512 and hasattr(torch.ops.mkldnn, "_linear_pointwise"))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias."""
    if USE_ONEDNN and x.is_cpu and not (x.requires_grad or weight.requires_grad):  # it has no autograd formula
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return torch.nn.functional.linear(x, weight, bias)


def gram(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right, as a contiguous matrix."""
    return linear(left.T, right.T)


def accumulate(total: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> None:
    """total = beta * total + alpha * left.T @ right."""
    if USE_ONEDNN and total.is_cpu:
        scaled = torch.mul(left.T, alpha, out=left.new_empty(left.T.shape))
        torch.add(linear(scaled, right.T), total, alpha=beta, out=total)
    else:
        total.addmm_(left.T, right, beta=beta, alpha=alpha)
