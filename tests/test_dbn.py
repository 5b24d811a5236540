"""The RBM, backpropagation and newbob."""

import itertools
import math

import pytest
import torch
from helpers import DEFAULTS, changed
from torch.utils.flop_counter import FlopCounterMode

from fewsound.methods.dbn.backprop import Backprop
from fewsound.methods.dbn.network import Dnn
from fewsound.methods.dbn.newbob import next_rate
from fewsound.methods.dbn.rbm import Rbm, sample_bernoulli
from fewsound.methods.dbn.settings import DnnShape

CPU = torch.device("cpu")


def states(units):
    return torch.tensor(list(itertools.product([0.0, 1.0], repeat=units)))


def log_likelihood(data, weight, hidden_bias, visible_bias, gaussian):
    """The exact mean log-likelihood, by summing over all hidden states."""
    hidden = states(len(weight)).to(data)
    drive = visible_bias + hidden @ weight
    unnormalised = torch.nn.functional.softplus(data @ weight.T + hidden_bias).sum(1) + data @ visible_bias
    if gaussian:
        unnormalised = unnormalised - data.square().sum(1) / 2
        volumes = (drive.square() + math.log(2 * math.pi)).sum(1) / 2
    else:
        volumes = torch.nn.functional.softplus(drive).sum(1)
    return unnormalised.mean() - (hidden @ hidden_bias + volumes).logsumexp(0)


def tiny_rbm(gaussian, device=CPU, batch=512, **settings):
    """An RBM of 6 by 4 units, and data in two clusters. A Bernoulli one sits on a layer that passes bits through."""
    torch.manual_seed(0)
    centres = torch.tensor([[1.0, 1, 1, -1, -1, -1], [-1, -1, 1, 1, 1, 1]])[torch.randint(2, (batch,))]
    data = centres + 0.7 * torch.randn(batch, 6)
    data = (data if gaussian else (data > 0).float()).to(device)
    below = [] if gaussian else [(100 * torch.eye(6, device=device), torch.full([6], -50.0, device=device))]
    rbm = Rbm(6, 4, below, changed(DEFAULTS.dnn.pretrain, batch=batch, **settings), 0, device)
    rbm.weight.mul_(0.1)
    rbm.reseed(0)
    return rbm, data


@pytest.mark.parametrize("gaussian", [True, False])
def test_the_update_follows_the_exact_gradient(gaussian):
    rbm, data = tiny_rbm(gaussian, batch=50_000, weight_decay=0)
    start = [parameter.clone().requires_grad_() for parameter in rbm.parameters]
    exact = torch.autograd.grad(log_likelihood(data, *start, gaussian), start)
    rbm.step(data)
    update = torch.cat([(after - before).flatten() for after, before in zip(rbm.parameters, start, strict=True)])
    exact = torch.cat([gradient.flatten() for gradient in exact]) * rbm.state["rate"]
    assert torch.cosine_similarity(update, exact, 0) > 0.95
    assert 0.7 < update.norm() / exact.norm() < 1.3


@pytest.mark.parametrize("gaussian", [True, False])
def test_training_raises_the_exact_likelihood(gaussian, device):
    rbm, data = tiny_rbm(gaussian, device, gaussian_rate=0.02)
    likelihoods = []
    for _ in range(3):
        likelihoods.append(log_likelihood(data, *rbm.parameters, gaussian).item())
        for _ in range(100):
            rbm.step(data)
    assert likelihoods == sorted(likelihoods)
    assert likelihoods[-1] > likelihoods[0] + 0.5


@pytest.mark.parametrize("gaussian", [True, False])
def test_the_fused_update_equals_cd1_written_plainly(gaussian):
    rbm, data = tiny_rbm(gaussian, weight_decay=0.1)
    parameters, velocities = [p.clone() for p in rbm.parameters], [0, 0, 0]
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        weight, hidden_bias, visible_bias = parameters
        positive = (data @ weight.T + hidden_bias).sigmoid()
        sample = sample_bernoulli(positive.T, generator).T
        again = sample @ weight + visible_bias
        again = again if gaussian else again.sigmoid()
        negative = (again @ weight.T + hidden_bias).sigmoid()
        product = (positive.T @ data - negative.T @ again) / len(data)
        gradients = [product - 0.1 * weight, (sample - negative).mean(0), (data - again).mean(0)]
        velocities = [0.5 * v + rbm.state["rate"] * g for v, g in zip(velocities, gradients, strict=True)]
        parameters = [p + v for p, v in zip(parameters, velocities, strict=True)]
        rbm.step(data)
    torch.testing.assert_close(rbm.parameters, parameters)


def test_bernoulli_samples_have_their_probabilities(device):
    chances = torch.tensor([0, 0.001, 0.3, 0.999, 1], device=device)
    flips = sample_bernoulli(chances[:, None].expand(5, 200_001), torch.Generator(device).manual_seed(0))
    assert ((flips.mean(1) - chances).abs() <= 4 * (chances * (1 - chances) / 200_001).sqrt()).all()


def test_the_guard_survives_a_rate_that_would_explode():
    rbm, data = tiny_rbm(True, gaussian_rate=50)
    errors = [rbm.step(data).item() for _ in range(400)]
    assert max(errors) > 100
    assert rbm.state["rate"] < 5
    assert errors[-1] < 5


def small_dnn(device=CPU):
    torch.manual_seed(0)
    dnn = Dnn(DnnShape(bands=5, context=1, layers=3, units=16), 4)
    dnn.initialise(dnn.random_layers(0), torch.zeros(5), torch.ones(5))
    dnn.output.weight.normal_()
    return dnn.to(device), torch.randn(256, 15).to(device), torch.randint(4, (256,)).to(device)


@pytest.mark.parametrize("frozen", range(4))
def test_backprop_equals_autograd_and_leaves_frozen_layers_alone(frozen, device):
    (dnn, frames, labels), (reference, _, _) = small_dnn(device), small_dnn(device)
    trained = [tensor.requires_grad_() for layer in reference.layers[frozen:] for tensor in layer]
    optimizer = torch.optim.SGD(trained, lr=0.08, momentum=0.5)
    learner = Backprop(dnn, DEFAULTS.dnn.finetune, frozen)
    for _ in range(5):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(reference(frames), labels)
        loss.backward()
        optimizer.step()
        torch.testing.assert_close(learner.step(frames, labels)[0], loss)
    torch.testing.assert_close(dnn.layers, reference.layers)
    torch.testing.assert_close(dnn.layers[:frozen], small_dnn(device)[0].layers[:frozen], rtol=0, atol=0)


def test_frozen_layers_cost_no_backward_pass():
    dnn, frames, labels = small_dnn()
    with FlopCounterMode(display=False) as forward:
        dnn(frames)
    with FlopCounterMode(display=False) as step:
        Backprop(dnn, DEFAULTS.dnn.finetune, 3).step(frames, labels)
    output_gradient = 2 * len(frames) * dnn.output.weight.numel()
    assert step.get_total_flops() <= forward.get_total_flops() + output_gradient


def rates(errors, **settings):
    settings = changed(DEFAULTS.dnn.finetune, rate=8, hold_epochs=2, **settings)
    return [next_rate(errors[:done], settings) for done in range(len(errors) + 1)]


def test_newbob():
    assert rates([50, 50, 40, 39.9, 35, 34, 34.5]) == [8, 8, 8, 8, 4, 2, 1, None]
    assert rates([None] * 5, blind_halvings=2) == [8, 8, 8, 4, 2, None]
    assert rates([50, 40, 30], max_epochs=3) == [8, 8, 8, None]


def test_pooling_rules_differ_as_they_should(monkeypatch):
    dnn = small_dnn()[0]
    frames = torch.tensor([[0.4, 0.3, 0.3]] * 4 + [[1e-6, 0.98, 0.02]] * 2 + [[0.4, 1e-9, 0.6]])
    monkeypatch.setattr(dnn, "piece_logits", lambda clip: clip.log())
    posteriors = {rule: dnn.posterior(frames, rule) for rule in ("vote", "mean", "log")}
    assert [int(posterior.argmax()) for posterior in posteriors.values()] == [0, 1, 2]
    assert [float(posterior.sum()) for posterior in posteriors.values()] == pytest.approx([1, 1, 1])
