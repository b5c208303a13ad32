"""The paper's network for CIFAR-10."""

import math

import numpy as np
import torch
from torch import Tensor, nn

IMAGE = (32, 32, 3)


class ConvNet(nn.Module):
    """The paper's CNN, on rows that are flattened (32, 32, 3) images.

    Three stages of convolution and pooling with 16, 32 and 64 channels, then a layer of 128 units.
    """

    def __init__(self, outputs: int, seed: int) -> None:
        super().__init__()
        stages: list[nn.Module] = []
        for before, after in ((3, 16), (16, 32), (32, 64)):
            convolution = nn.Conv2d(before, after, 3, padding=1, device="meta")
            stages += [convolution, nn.MaxPool2d(2), nn.ReLU()]
        top = nn.Linear(1024, 128, device="meta"), nn.ReLU(), nn.Linear(128, outputs, device="meta")
        # Built empty and filled here, since torch's own start draws from the global random state.
        self.layers = nn.Sequential(*stages, nn.Flatten(), *top).to_empty(device="cpu")
        rng = np.random.default_rng(seed)
        for parameter in self.parameters():
            hidden = parameter.ndim > 1 and parameter is not top[2].weight
            bound = math.sqrt(3 / parameter[0].numel()) if hidden else 0.0
            parameter.data.copy_(torch.from_numpy(rng.uniform(-bound, bound, parameter.shape)))

    def forward(self, rows: Tensor) -> Tensor:
        outputs: Tensor = self.layers(rows.view(len(rows), *IMAGE).permute(0, 3, 1, 2))
        return outputs
