"""DLIP, the fastener paper's detector. docs/dlip.md gives the interpretation of its ambiguous equations."""

from collections.abc import Collection, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_gis.training.networks.center_point import Convolution, StandardizingNetwork

STRIDES = (8, 16, 32)
_CHANNELS = (64, 96, 128)
_WIDTH = 64
_EXPANSION = 3


class LightBlock(nn.Module):
    """The inverted residual with a cheap expansion, and a branch that is reused as it is (eq. 11 to 13)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.fuse = Convolution(inputs, outputs, 1)
        self.cheap = nn.ModuleList(Convolution(half, half, 3, groups=half) for _ in range(_EXPANSION - 1))
        self.extract = Convolution(_EXPANSION * half, _EXPANSION * half, 3, groups=_EXPANSION * half)
        self.reduce = Convolution(_EXPANSION * half, half, 1, linear=True)
        self.residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        reused, rest = self.fuse(x).chunk(2, 1)
        rest = rest.contiguous(memory_format=torch.channels_last) if self.training else rest
        expanded = torch.cat([rest, *(operation(rest) for operation in self.cheap)], 1)
        y = torch.cat([reused, self.reduce(self.extract(expanded))], 1)
        return x + y if self.residual else y


class LayerAttention(nn.Module):
    """Weighs the pyramid's levels against each other (eq. 14)."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(_WIDTH * len(STRIDES), len(STRIDES), 1)
        self.mix.bias = nn.Parameter(torch.ones(len(STRIDES)))  # avoids a dead ReLU

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        pooled = torch.cat([level.mean((2, 3), keepdim=True) for level in levels], 1)
        weights = self.mix(pooled).relu().sigmoid().split(1, 1)
        return [level * weight for level, weight in zip(levels, weights, strict=True)]


class SpatialAttention(nn.Module):
    """Weights positions by the mean and the maximum of their channels (eq. 15)."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return cast(Tensor, x * self.mix(pooled).sigmoid())


class ChannelAttention(nn.Module):
    """Weighs channels by two fully connected layers on their means (eq. 16)."""

    def __init__(self) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Conv2d(_WIDTH, _WIDTH // 4, 1), nn.Conv2d(_WIDTH // 4, _WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return cast(Tensor, x * self.excite(self.squeeze(x.mean((2, 3), keepdim=True)).relu()).sigmoid())


class Head(nn.Module):
    """Confidence and box on one path, classes on another; or, coupled, both on one."""

    def __init__(self, classes: int, placing: nn.Module, naming: nn.Module | None) -> None:
        super().__init__()
        self.placing, self.naming = placing, naming
        self.box, self.classes = nn.Conv2d(_WIDTH, 5, 1), nn.Conv2d(_WIDTH, classes, 1)
        nn.init.normal_(self.box.weight, std=0.01)
        self.box.bias = nn.Parameter(torch.tensor([-4.0, 1.3, 1.3, 1.3, 1.3]))

    def forward(self, x: Tensor) -> Tensor:
        box_features = self.placing(x)
        class_features = self.naming(x) if self.naming else box_features
        if not self.training:
            return torch.cat([self.box(box_features), self.classes(class_features)], 1)
        with torch.autocast(x.device.type, enabled=False):  # 8 bits are too few for a box's edges
            return torch.cat([self.box(box_features.float()), self.classes(class_features.float())], 1)


class Dlip(StandardizingNetwork):
    """In training it gives all levels' cells as (batch, 5 + classes, cells), finest level first.

    Otherwise it gives the maps that `rail_gis.vision.model.decode_boxes` reads, so the shared engine runs it.
    """

    def __init__(self, classes: int, without: Collection[str] = ()) -> None:
        super().__init__(STRIDES[0])

        def build_block(inputs: int, outputs: int) -> nn.Module:
            return Convolution(inputs, outputs, 3) if "rrc" in without else LightBlock(inputs, outputs)

        def build_downsampler(channels: int) -> nn.Module:
            return Convolution(channels, channels, 3, 2, groups=1 if "rrc" in without else channels)

        def build_attention() -> nn.Module:
            modules = {"spam": SpatialAttention, "cam": ChannelAttention}
            return nn.Sequential(*(module() for name, module in modules.items() if name not in without))

        self.stem = nn.Sequential(Convolution(3, 16, 3, 2), Convolution(16, 32, 3, 2))
        self.stages = nn.ModuleList(
            nn.Sequential(
                build_downsampler(inputs), build_block(inputs, outputs), build_block(outputs, outputs)
            )
            for inputs, outputs in zip((32, *_CHANNELS), _CHANNELS, strict=False)
        )
        self.top = Convolution(_CHANNELS[-1], _WIDTH, 1)
        self.top_down = nn.ModuleList(build_block(_WIDTH + inputs, _WIDTH) for inputs in _CHANNELS[-2::-1])
        self.layer_attention = nn.Identity() if "lam" in without else LayerAttention()
        self.attention = nn.ModuleList(build_attention() for _ in STRIDES)
        steps = 0 if "pan" in without else len(STRIDES) - 1
        self.halve = nn.ModuleList(build_downsampler(_WIDTH) for _ in range(steps))
        self.bottom_up = nn.ModuleList(build_block(2 * _WIDTH, _WIDTH) for _ in range(steps))
        self.heads = nn.ModuleList(
            Head(
                classes,
                build_block(_WIDTH, _WIDTH),
                None if "decoupled" in without else build_block(_WIDTH, _WIDTH),
            )
            for _ in STRIDES
        )

    def forward(self, pixels: Tensor) -> Tensor:
        features = [self.stem(self.standardize_pixels(pixels))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        levels = [self.top(features.pop())]
        for block in self.top_down:
            coarser = functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, block(torch.cat([coarser, features.pop()], 1)))
        levels = [attend(x) for attend, x in zip(self.attention, self.layer_attention(levels), strict=True)]
        for index, (halve, block) in enumerate(zip(self.halve, self.bottom_up, strict=True)):
            levels[index + 1] = block(torch.cat([halve(levels[index]), levels[index + 1]], 1))
        maps = [head(x) for head, x in zip(self.heads, levels, strict=True)]
        return torch.cat([level.flatten(2) for level in maps], 2) if self.training else merge_levels(maps)


def merge_levels(maps: Sequence[Tensor]) -> Tensor:
    """Resample all levels to the finest grid, and keep the most confident box in each cell."""
    best = maps[0]
    for level, stride in zip(maps[1:], STRIDES[1:], strict=True):
        factor = stride // STRIDES[0]
        steps = [step - (factor - 1) / 2 for step in range(factor)]
        shifts = torch.tensor([[x, y, -x, -y] for y in steps for x in steps]).T.reshape(1, 4, -1, 1, 1)
        edges = functional.pixel_shuffle((factor * level[:, 1:5, None].sinh() + shifts).flatten(1, 2), factor)
        upsampled = functional.interpolate(level, scale_factor=float(factor))
        upsampled = torch.cat([upsampled[:, :1], edges.asinh(), upsampled[:, 5:]], 1)
        best = torch.where(upsampled[:, :1] > best[:, :1], upsampled, best)
    return best
