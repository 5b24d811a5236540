"""A training step of the full-size EnvNet-v2, beside the same network written layer for layer."""

from collections.abc import Iterator
from functools import partial

import torch
from ratios import Row, best_of
from timing import ROOT
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from fewsound.methods.envnet.between_class import BetweenClassTrainer
from fewsound.methods.envnet.network import EnvNet
from fewsound.methods.envnet.sampler import BetweenClassSampler
from fewsound.recipe.settings import Settings

BATCH, CLASSES = 32, 50


def _block(inputs: int, outputs: int, kernel: tuple[int, int], stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, (1, stride), bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Plain(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(_block(1, 32, (1, 64), 2), _block(32, 64, (1, 16), 2), nn.MaxPool2d((1, 64)))
        self.back, inputs = nn.Sequential(), 1
        for outputs, kernel in ((32, (8, 8)), (64, (1, 4)), (128, (1, 2)), (256, (1, 2))):
            pool = nn.MaxPool2d((5, 3) if inputs == 1 else (1, 2))
            self.back.extend([_block(inputs, outputs, kernel), _block(outputs, outputs, kernel), pool])
            inputs = outputs
        for size in (256 * 10 * 8, 4096):
            self.back.extend([nn.Flatten(), nn.Linear(size, 4096), nn.ReLU(), nn.Dropout()])
        self.back.append(nn.Linear(4096, CLASSES))

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.back(self.front(waveforms[:, None, None]).transpose(1, 2))


def envnet_rows() -> Iterator[Row]:
    """Only fewsound's step includes making the batch."""
    conf = Settings.load(ROOT, "esc50", None).envnet2
    clips = list(0.1 * torch.randn(CLASSES, 5 * conf.sample_rate))
    sampler = BetweenClassSampler(clips, range(CLASSES), conf.sample_rate, conf.shape.window, torch.device("cpu"))
    trainer = BetweenClassTrainer(EnvNet(conf.shape, CLASSES), sampler, conf.pretrain, 0)
    plain, (inputs, targets) = Plain(), sampler.batch(BATCH, CLASSES, 1, 0)
    optimizer = torch.optim.SGD(plain.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)

    def plain_step() -> None:
        optimizer.zero_grad()
        nn.functional.kl_div(plain(inputs).log_softmax(1), targets, reduction="batchmean").backward()
        optimizer.step()

    with FlopCounterMode(display=False) as counter:
        plain_step()
    for dtype in dict.fromkeys([trainer.dtype, torch.float32]):
        trainer.dtype = dtype
        ours, theirs = best_of(partial(trainer.step, BATCH), plain_step)
        work = f"EnvNet-v2 step, {str(dtype).removeprefix('torch.')}"
        yield Row(work, "plain torch", ours, theirs, BATCH, " clips/s", counter.get_total_flops(), dtype)
