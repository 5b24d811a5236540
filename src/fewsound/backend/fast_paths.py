"""The undocumented torch operators that fewsound uses for speed, each with the public call as its other branch.

An operator is used only if it agrees with the public call on a small example, so a release of torch that changes or
removes it costs speed and nothing else.
"""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# torch multiplies with MKL, which does not use AVX-512 on AMD processors. oneDNN does, and is twice as fast there.
PREFER_ONEDNN_PRODUCTS = bool(AVX512 and torch.cpu.get_capabilities().get("sse4a"))


def _agrees(private: Callable[..., Tensor], public: Callable[..., Tensor], *shapes: Sequence[int]) -> bool:
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(*shape, generator=generator, device="cpu") for shape in shapes]
    try:
        return torch.allclose(private(*inputs), public(*inputs), atol=1e-3)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@cache
def uses_onednn_products() -> bool:
    return PREFER_ONEDNN_PRODUCTS and _agrees(_onednn_linear, nn.functional.linear, (5, 7), (3, 7), (3,))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias."""
    if x.is_cpu and not (x.requires_grad or weight.requires_grad) and uses_onednn_products():  # it has no gradient
        return _onednn_linear(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


def gram(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right, as a contiguous matrix."""
    return linear(left.T, right.T)


def accumulate(total: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> None:
    """total = beta * total + alpha * left.T @ right."""
    if total.is_cpu and uses_onednn_products():
        scaled = torch.mul(left.T, alpha, out=left.new_empty(left.T.shape))
        torch.add(linear(scaled, right.T), total, alpha=beta, out=total)
    else:
        total.addmm_(left.T, right, beta=beta, alpha=alpha)


def _onednn_conv2d(
    x: Tensor, weight: Tensor, bias: Tensor, stride: Sequence[int] = (1, 1), padding: Sequence[int] = (0, 0)
) -> Tensor:
    return torch.mkldnn_convolution(x, weight, bias, padding, stride, (1, 1), 1)


@cache
def uses_onednn_convolution() -> bool:
    return _agrees(_onednn_conv2d, nn.functional.conv2d, (1, 2, 6, 7), (4, 2, 3, 3), (4,))


def conv2d(x: Tensor, weight: Tensor, bias: Tensor, stride: Sequence[int], padding: Sequence[int]) -> Tensor:
    """For a batch of one small image, torch's public call does not choose oneDNN, and takes twice as long."""
    if x.is_cpu and not torch.compiler.is_exporting() and uses_onednn_convolution():
        return _onednn_conv2d(x, weight, bias, stride, padding)
    return nn.functional.conv2d(x, weight, bias, stride, padding)


def _aten_sigmoid_backward(gradient: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.sigmoid_backward(gradient, output)


def _plain_sigmoid_backward(gradient: Tensor, output: Tensor) -> Tensor:
    return gradient * (1 - output) * output


@cache
def uses_fused_sigmoid_backward() -> bool:
    return _agrees(_aten_sigmoid_backward, _plain_sigmoid_backward, (3, 5), (3, 5))


def sigmoid_backward(gradient: Tensor, output: Tensor) -> Tensor:
    """The gradient at a sigmoid's input, from the gradient at its output and that output."""
    return (_aten_sigmoid_backward if uses_fused_sigmoid_backward() else _plain_sigmoid_backward)(gradient, output)


def as_image(planes: Tensor) -> Tensor:
    """[batch, height, width] as one-channel images, with the channels-last strides that convolve fastest."""
    return planes.contiguous().unsqueeze(3).permute(0, 3, 1, 2)
