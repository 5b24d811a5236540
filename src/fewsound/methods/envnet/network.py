"""EnvNet-v2 (Tokozume, Ushiku and Harada), with or without squeeze-and-excitation."""

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import as_image
from fewsound.methods.envnet.settings import EnvNetShape
from fewsound.model.network import Network

TEST_CROPS = 10
Pair = tuple[int, int]


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        squeezed = max(1, channels // reduction)
        self.gate = nn.Sequential(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[:, :, None, None]


class Convolution(nn.Module):
    """Convolution, batch norm, ReLU; then, if asked for, squeeze-and-excitation and max pooling."""

    def __init__(
        self, inputs: int, outputs: int, kernel: Pair, stride: int = 1, pool: Pair | None = None, se: int | None = None
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, (1, stride), bias=False)
        nn.init.kaiming_normal_(self.conv.weight, nonlinearity="relu")
        self.norm = nn.BatchNorm2d(outputs)
        self.excite = SqueezeExcitation(outputs, se) if se else None
        self.pool = nn.MaxPool2d(pool) if pool else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self._paired(x) if self.conv.stride[1] == 2 and x.shape[1] > 1 else self.conv(x))
        if self.excite is not None:
            return self.pool(self.excite(x.relu_()))
        return self.pool(x).relu_()  # max pooling and ReLU commute, and pooling first is cheaper

    def _paired(self, x: Tensor) -> Tensor:
        """The stride-2 convolution as a stride-1 one over pairs of steps, whose gradient takes half the time."""

        def pair(rows: Tensor) -> Tensor:
            if rows.shape[3] % 2:
                rows = rows[..., :-1]
            return rows.permute(0, 2, 3, 1).reshape(len(rows), 1, -1, 2 * rows.shape[1]).permute(0, 3, 1, 2)

        return nn.functional.conv2d(pair(x), pair(self.conv.weight))


class EnvNet(Network):
    kind = "envnet2"
    shape_type = EnvNetShape
    shape: EnvNetShape

    def __init__(self, shape: EnvNetShape, classes: int) -> None:
        super().__init__()
        self.shape = shape
        layers: list[nn.Module] = [
            Convolution(1, shape.filters, (1, shape.filter_length), stride=2),
            Convolution(shape.filters, shape.bands, (1, 16), stride=2, pool=(1, shape.hop_pool)),
        ]
        kernels = [(shape.patch, shape.patch), (1, 4), (1, 2), (1, 2)]
        pools = [(shape.band_pool, 3), (1, 2), (1, 2), (1, 2)]
        inputs = 1
        for outputs, kernel, pool in zip(shape.channels, kernels, pools, strict=True):
            layers.append(Convolution(inputs, outputs, kernel))
            layers.append(Convolution(outputs, outputs, kernel, pool=pool, se=shape.se_reduction))
            inputs = outputs
        height, width = shape.final_map
        for size in (inputs * height * width, shape.dense):
            layers.append(nn.Sequential(nn.Flatten(), _linear(size, shape.dense), nn.ReLU(), nn.Dropout(shape.dropout)))
        self.hidden = nn.ModuleList(layers)
        self.output = _linear(shape.dense, classes)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Logits for a batch [clips, window] of samples in [-1, 1]."""
        x = as_image(waveforms[:, None, :])
        for index, layer in enumerate(self.hidden):
            if index == 2:  # the learnt filters become the height of an image
                x = as_image(x[:, :, 0, :])
            x = layer(x)
        return self.output(x)

    def piece_logits(self, clip: Tensor) -> Tensor:
        """Ten evenly spaced crops of the clip, padded by half a window on each side."""
        window = self.shape.window
        padded = nn.functional.pad(clip[:, 0], (window // 2, window - window // 2))
        step = (len(padded) - window) // (TEST_CROPS - 1)
        return self(torch.stack([padded[crop * step : crop * step + window] for crop in range(TEST_CROPS)]))


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    nn.init.zeros_(layer.bias)
    return layer
