"""EnvNet-v2 and between-class learning."""

import numpy as np
import pytest
import torch
from helpers import DEFAULTS, ROOT, TINY_ENVNET, changed, tone

from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.torch_setup import seeded
from fewsound.methods.envnet.between_class import BetweenClassTrainer
from fewsound.methods.envnet.network import Convolution, EnvNet, SqueezeExcitation
from fewsound.methods.envnet.sampler import BetweenClassSampler, Loudness, a_weighting, mix
from fewsound.methods.envnet.settings import ENVNET_HIDDEN_LAYERS, EnvNetShape
from fewsound.recipe.settings import Settings

CPU = torch.device("cpu")
FULL = DEFAULTS.envnet2.shape
TINY = EnvNetShape(**TINY_ENVNET)


def test_the_full_network_has_the_published_shapes_and_size():
    with torch.device("meta"):
        network, shapes = EnvNet(FULL, 50), []
        for layer in network.hidden[1:10:2]:
            layer.register_forward_hook(lambda module, inputs, output: shapes.append(tuple(output.shape[1:])))
        assert network(torch.empty(2, 66650)).shape == (2, 50)
        excited = EnvNet(changed(FULL, se_reduction=16), 50)
    assert shapes == [(64, 1, 260), (32, 10, 82), (64, 10, 38), (128, 10, 18), (256, 10, 8)]
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 2) == 101.25
    assert len(network.hidden) == ENVNET_HIDDEN_LAYERS
    sites = [
        n for n, layer in enumerate(excited.hidden, 1) if isinstance(getattr(layer, "excite", 0), SqueezeExcitation)
    ]
    assert sites == [4, 6, 8, 10]


@pytest.mark.parametrize("se", [None, 16])
@pytest.mark.slow
def test_the_full_network_learns_a_small_batch(se, device):
    with seeded(0):
        network = EnvNet(changed(FULL, se_reduction=se), 4).to(device)
        clips = torch.from_numpy(np.stack([tone(200 * 3**n, 66650 / 44100, 44100) for n in range(4)])).to(device)
        labels = torch.arange(4, device=device)
        optimizer = torch.optim.SGD(network.parameters(), 0.001, momentum=0.5, fused=True)
        network.hidden[10:].eval()  # without dropout, a few steps show the trend
        losses = []
        for _ in range(12):
            optimizer.zero_grad()
            logits = network(clips)
            loss = torch.nn.functional.cross_entropy(logits, labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    print(f"loss {losses[0]:.2f} to {losses[-1]:.3f}")
    assert losses[-1] < losses[0] / 5
    assert (logits.argmax(1) == labels).all()


@pytest.mark.parametrize("length", [101, 102])
def test_the_fast_layer_equals_the_plain_one(length):
    layer, x = Convolution(3, 5, (1, 16), stride=2, pool=(1, 4)), torch.randn(2, 3, 1, length)
    layer.norm.weight.data.normal_()
    torch.testing.assert_close(layer(x), layer.pool(layer.norm(layer.conv(x)).relu()))


@pytest.mark.parametrize("length", [1, 901, 9000])
def test_ten_crops_span_the_padded_clip(length, monkeypatch):
    network = EnvNet(TINY, 2)
    monkeypatch.setattr(network, "forward", lambda crops: crops)
    crops = network.piece_logits(torch.arange(1.0, length + 1)[:, None])
    assert crops.shape == (10, TINY.window)
    assert crops[:, TINY.window // 2].tolist() == [
        1 + crop * (length // 9) if crop * (length // 9) < length else 0 for crop in range(10)
    ]


def test_a_weighting_has_the_standard_values():
    assert a_weighting(torch.tensor([0.0, 100, 1000, 10000])).tolist() == pytest.approx([-80, -19.1, 0, -2.5], abs=0.06)


def test_loudness_is_that_of_the_loudest_frame():
    loudness, time = Loudness(44100, 66650, CPU), torch.arange(66650) / 44100
    high, low = (torch.sin(2 * torch.pi * hertz * time) for hertz in (1000, 100))
    levels = loudness(torch.stack([high, high / 10, low, high * (time < 0.3), 0 * high]))
    assert (loudness.frame, Loudness(16000, 24000, CPU).frame) == (4096, 2048)
    assert (levels[:4] - levels[0]).tolist() == pytest.approx([0, -20, -19.1, 0], abs=0.2)
    assert levels[4] == -80


def test_mixing_makes_up_for_a_difference_in_level():
    one, other = torch.tensor([[10.0, 0]] * 3), torch.tensor([[0, 1.0]] * 3)
    mixed = mix(one, other, torch.tensor([0.5, 0.8, 0]), torch.tensor(20.0))
    assert (mixed[:, 0] / mixed[:, 1]).tolist() == pytest.approx([1, 4, 0])
    assert (mixed / torch.tensor([10, 1])).norm(dim=1).tolist() == pytest.approx([1, 1, 1])


def test_crops_are_stretched_windows_of_one_padded_clip(device):
    ramp = torch.arange(1.0, 3001)
    sampler = BetweenClassSampler([-ramp, ramp, -ramp], [0, 1, 2], 16000, 1000, device)
    with seeded(0):
        crops = sampler.crops(torch.ones(500, dtype=torch.int64), 1.25).cpu()
    assert crops.min() == 0  # nothing of the neighbours
    assert (crops[:, 500] > 0).all()  # the padding is half a window
    assert crops[:, 500].min() < 50
    assert crops[:, 500].max() > 2950
    steps = crops[(crops > 0).all(1)][:, :-2].diff()
    assert steps.std(1).max() < 1e-2
    assert (steps.mean(1).min(), steps.mean(1).max()) == pytest.approx((0.8, 1.25), abs=0.02)


def sampler_of_tones(device=CPU):
    clips = [torch.from_numpy(tone(300 * 3 ** (n % 3), 0.5, seed=n)) for n in range(12)]
    return clips, BetweenClassSampler(clips, [n % 3 for n in range(12)], 16000, TINY.window, device)


def test_batches_mix_two_different_classes_with_a_random_gain():
    sampler = sampler_of_tones()[1]
    with seeded(0):
        plain, targets = sampler.batch(300, 3, 1.25, 0)
    with seeded(0):
        gains = 20 * (sampler.batch(300, 3, 1.25, 6)[0].norm(dim=1) / plain.norm(dim=1)).log10()
    assert ((targets > 0).sum(1) == 2).all()
    torch.testing.assert_close(targets.sum(1), torch.ones(300))
    assert targets.amax(1).mean() == pytest.approx(0.75, abs=0.03)
    assert (gains.min(), gains.max()) == pytest.approx((-6, 6), abs=0.2)


def trained(frozen, epochs, device):
    clips, sampler = sampler_of_tones(device)
    settings = changed(DEFAULTS.envnet2.finetune, epochs=epochs, rate=0.01, warmup_epochs=0, drops=[0.8])
    with seeded(0):
        network = EnvNet(changed(TINY, se_reduction=2), 3).to(device)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    return network, before, clips, BetweenClassTrainer(network, sampler, settings, frozen).train(0, Checkpoint())


@pytest.mark.slow
def test_training_learns_tones(device):
    network, _, clips, history = trained(0, 400, device)
    assert np.mean([epoch["loss"] for epoch in history[-20:]]) < np.mean([epoch["loss"] for epoch in history[:20]]) / 2
    assert [int(network.posterior(clip[:, None], "mean").argmax()) for clip in clips] == [0, 1, 2] * 4


@pytest.mark.parametrize("frozen", [3, ENVNET_HIDDEN_LAYERS])
def test_frozen_layers_keep_weights_and_statistics_and_get_no_gradient(frozen, device):
    network, before, _, _ = trained(frozen, 2, device)
    for name, tensor in network.state_dict().items():
        fixed = name.startswith("hidden") and int(name.split(".")[1]) < frozen
        if fixed or name.endswith(("conv.weight", "running_mean", "output.weight")):
            assert torch.equal(tensor, before[name]) == fixed, name
    assert all(weight.grad is None for weight in network.hidden[:frozen].parameters())


@pytest.mark.parametrize(
    ("recipe", "rates"),
    [
        ("esc50", {10: 0.01, 11: 0.1, 600: 0.1, 601: 0.01, 1201: 1e-3, 1801: 1e-4, 2000: 1e-4}),
        ("urbansound8k", {1: 0.01, 360: 0.1, 361: 0.01, 1200: 1e-4}),
        ("esc10", {1: 0.01, 600: 0.01, 601: 1e-3, 901: 1e-4, 1200: 1e-4}),
    ],
)
def test_published_schedules(recipe, rates):
    settings = Settings.load(ROOT, recipe, None).envnet2
    assert (settings.pretrain.epochs, settings.pretrain.rate, settings.finetune.epochs) == (2000, 0.1, max(rates))
    assert {epoch: settings.finetune.rate_at(epoch) for epoch in rates} == pytest.approx(rates)
