"""MiniLM's and ResNet-50's architectures in PyTorch, with random weights, to need no files."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 384
HEADS = 12
VOCABULARY = 30_522


class EncoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.join = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, length, _ = x.shape
        heads = [
            project(x).reshape(batch, length, HEADS, WIDTH // HEADS).transpose(1, 2)
            for project in self.projections
        ]

        attended = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        x = self.norms[0](x + self.join(attended.transpose(1, 2).reshape(batch, length, WIDTH)))
        return self.norms[1](x + self.feed_forward(x))


class MiniLM(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(512, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(6))

    def forward(self, tokens: Tensor) -> Tensor:
        """Token 0 is padding."""
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        mask = (tokens == 0).float()[:, None, None] * -1e9

        x = self.norm(self.words(tokens) + self.positions(positions))
        for layer in self.layers:
            x = layer(x, mask)
        return x


def convolution(channels: int, filters: int, side: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, filters, side, stride, side // 2, bias=False), nn.BatchNorm2d(filters)
    )


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(convolution(channels, width, 1), nn.ReLU()),
            *(convolution(width, width, 3, stride), nn.ReLU()),
            convolution(width, 4 * width, 1),
        )
        is_same = channels == 4 * width
        self.shortcut = nn.Identity() if is_same else convolution(channels, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


def resnet50() -> nn.Module:
    layers = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]

    channels = 64
    for width, count, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for index in range(count):
            layers.append(Bottleneck(channels, width, stride if index == 0 else 1))
            channels = 4 * width

    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))
