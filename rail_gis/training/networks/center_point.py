"""The network behind all five models: a MobileNetV4 backbone, a feature pyramid and a centre-point head."""

import re
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_MEAN_BGR = (103.5, 116.3, 123.7)
_DEVIATION = 57.6
# Per block: kernel before the expansion, kernel after it, expansion, channels. The first halves the size.
_STRIDE_16 = [(5, 5, 3, 96), *[(0, 3, 2, 96)] * 4, (3, 0, 4, 96)]
_STRIDE_32 = [(3, 3, 6, 128), (5, 5, 4, 128), (0, 5, 4, 128), (0, 5, 3, 128), *[(0, 3, 4, 128)] * 2]
_CHANNELS = {4: 32, 8: 64, 16: 96, 32: 128}


class Convolution(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        *,
        linear: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.linear = linear

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn(self.conv(x))
        return x if self.linear else functional.relu(x, inplace=True)


class InvertedBottleneck(nn.Module):
    """MobileNetV4's universal block, with timm's names so that its weights load."""

    def __init__(
        self, inputs: int, stride: int, before: int, after: int, expansion: int, outputs: int
    ) -> None:
        super().__init__()
        expanded = inputs * expansion
        self.dw_start = (
            Convolution(inputs, inputs, before, groups=inputs, linear=True) if before else nn.Identity()
        )
        self.pw_exp = Convolution(inputs, expanded, 1)
        self.dw_mid = Convolution(expanded, expanded, after, stride, expanded) if after else nn.Identity()
        self.pw_proj = Convolution(expanded, outputs, 1, linear=True)
        self.residual = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.residual else y


def _build_stage(inputs: int, blocks: list[tuple[int, int, int, int]]) -> nn.Sequential:
    first, *rest = blocks
    return nn.Sequential(
        InvertedBottleneck(inputs, 2, *first), *(InvertedBottleneck(first[-1], 1, *block) for block in rest)
    )


class StandardizingNetwork(nn.Module):
    """A network that takes BGR pixels from 0 to 255, and gives maps with one cell per `stride` pixels."""

    mean: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.register_buffer("mean", torch.tensor(_MEAN_BGR).view(1, 3, 1, 1))

    def standardize_pixels(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / _DEVIATION


class CenterPointNetwork(StandardizingNetwork):
    """The centre-point network, with `outputs` maps.

    `depth` is the backbone's last stride, 16 or 32: small objects need no more than 16.
    """

    def __init__(self, outputs: int, stride: int, depth: int, width: int) -> None:
        super().__init__(stride)
        self.stem = Convolution(3, 32, 3, 2)
        stages = [
            nn.Sequential(Convolution(32, 32, 3, 2), Convolution(32, 32, 1)),
            nn.Sequential(Convolution(32, 96, 3, 2), Convolution(96, 64, 1)),
            _build_stage(64, _STRIDE_16),
            _build_stage(96, _STRIDE_32),
        ]
        self.blocks = nn.ModuleList(
            stage for stage, level_stride in zip(stages, _CHANNELS, strict=True) if level_stride <= depth
        )
        levels = [level_stride for level_stride in reversed(_CHANNELS) if stride <= level_stride <= depth]
        self.lateral = nn.ModuleList(
            Convolution(_CHANNELS[level_stride], width, 1, linear=True) for level_stride in levels
        )
        self.smooth = nn.ModuleList(Convolution(width, width, 3) for _ in levels[1:])
        self.head = nn.Conv2d(width, outputs, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        # Nearly every cell is background. This prior avoids a large initial loss.
        self.head.bias = nn.Parameter(torch.tensor([-4.0] + [1.0] * (outputs - 1)))

    def forward(self, pixels: Tensor) -> Tensor:
        features = [self.stem(self.standardize_pixels(pixels))]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        first, *laterals = self.lateral
        x = first(features.pop())
        for lateral, smooth in zip(laterals, self.smooth, strict=True):
            x = smooth(functional.interpolate(x, scale_factor=2.0) + lateral(features.pop()))
        if not self.training:
            return cast(Tensor, self.head(x))
        with torch.autocast(x.device.type, enabled=False):  # 8 bits are too few for a box's edges
            return cast(Tensor, self.head(x.float()))

    def load_pretrained_backbone(self) -> None:
        """Start from timm's ImageNet weights, which this downloads from Hugging Face."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        published = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        renamed = {
            re.sub("^bn1", "stem.bn", name).replace("conv_stem", "stem.conv").replace("bn1", "bn"): tensor
            for name, tensor in published.items()
        }
        renamed["stem.conv.weight"] = renamed["stem.conv.weight"].flip(1)  # RGB to BGR
        backbone = [name for name in self.state_dict() if name.startswith(("stem.", "blocks."))]
        self.load_state_dict({name: renamed[name] for name in backbone}, strict=False)
