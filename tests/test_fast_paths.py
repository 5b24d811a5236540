"""Each undocumented torch operator against its public twin."""

import pytest
import torch
from torch.nn import functional

from fewsound.backend import fast_paths

SWITCHES = ("uses_onednn_products", "uses_onednn_convolution", "uses_fused_sigmoid_backward")


@pytest.fixture(params=["private", "public"])
def random(request, monkeypatch):
    """Makes random tensors, with one branch forced on."""
    if request.param == "private" and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    for name in SWITCHES:
        monkeypatch.setattr(fast_paths, name, lambda: request.param == "private")
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator)


def test_products(random):
    x, weight, bias, left, total = random(9, 20), random(6, 20), random(6), random(9, 6), random(6, 20)
    torch.testing.assert_close(fast_paths.linear(x, weight, bias), x @ weight.T + bias)
    torch.testing.assert_close(fast_paths.gram(left, x), left.T @ x)
    expected = 0.5 * total - 0.1 * left.T @ x
    fast_paths.accumulate(total, left, x, beta=0.5, alpha=-0.1)
    torch.testing.assert_close(total, expected)


def test_convolution(random):
    arguments = random(1, 3, 11, 14), random(5, 3, 3, 3), random(5), (2, 1), (1, 0)
    torch.testing.assert_close(fast_paths.conv2d(*arguments), functional.conv2d(*arguments))


def test_sigmoid_backward(random):
    x, gradient = random(4, 7).requires_grad_(), random(4, 7)
    x.sigmoid().backward(gradient)
    torch.testing.assert_close(fast_paths.sigmoid_backward(gradient, x.detach().sigmoid()), x.grad)


def missing(*arguments):
    raise AttributeError


@pytest.mark.parametrize("operator", [missing, lambda *arguments: functional.conv2d(*arguments) + 1])
def test_an_operator_that_is_missing_or_wrong_is_not_used(operator, monkeypatch):
    monkeypatch.setattr(fast_paths, "_onednn_conv2d", operator)
    assert not fast_paths.uses_onednn_convolution.__wrapped__()
