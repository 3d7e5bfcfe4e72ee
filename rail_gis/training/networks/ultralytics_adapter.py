"""Adapts YOLO11 and RT-DETR to `fit_network`. Ultralytics supplies only the network and its loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rail_gis.training.data.augmentation import build_mosaic
from rail_gis.training.data.sample import IGNORED, Sample, Sampler
from rail_gis.training.networks.center_point import StandardizingNetwork
from rail_gis.vision.ultralytics_adapter import PADDING, import_ultralytics_offline, open_checkpoint

SIDE_PX = 512
_ARCHITECTURES = {"yolo": "yolo11n.yaml", "rtdetr": "rtdetr-l.yaml"}


class UltralyticsNetwork(StandardizingNetwork):
    """RT-DETR's forward pass takes the labels, so `compute_loss` runs the network."""

    def __init__(self, kind: str, classes: list[str], start: Path | None) -> None:
        super().__init__(32)
        self._sums_images, pretrained = kind == "yolo", None
        if start:
            with open_checkpoint(start, kind) as model:
                pretrained = model.model
        with import_ultralytics_offline():
            from ultralytics.cfg import get_cfg
            from ultralytics.nn import tasks

            build = tasks.DetectionModel if kind == "yolo" else tasks.RTDETRDetectionModel
            self.detector: Any = build(
                pretrained.yaml if pretrained else _ARCHITECTURES[kind], nc=len(classes), verbose=False
            )
            self.detector.names, self.detector.nc = dict(enumerate(classes)), len(classes)
            self.detector.args = get_cfg()
            if pretrained:
                self.detector.load(pretrained, verbose=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.flip(1) / 255

    def compute_loss(self, images: Tensor, samples: Sequence[Sample], _: int) -> Tensor:
        xyxy = np.vstack([sample.xyxy for sample in samples]) / images.shape[-1]
        labels = {
            "batch_idx": np.repeat(np.arange(len(samples)), [len(sample.xyxy) for sample in samples]),
            "cls": np.concatenate([sample.class_id for sample in samples])[:, None],
            "bboxes": np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]]),
        }
        batch = {name: torch.from_numpy(values).float().to(images.device) for name, values in labels.items()}
        total: Tensor = self.detector.loss(batch | {"img": images})[0].sum()
        return total / len(samples) if self._sums_images else total

    def save_checkpoint(self, path: Path) -> None:
        self.detector.criterion, self.detector.args = None, {}
        self.detector.cpu().eval().to(memory_format=torch.contiguous_format)
        torch.save({"model": self.detector, "train_args": {}}, path)


def build_square_sampler(sampler: Sampler) -> Sampler:
    """Return a sampler of `SIDE_PX` square mosaics of `sampler`'s windows."""

    def sample_square(rng: Generator) -> Sample:
        first = sampler(rng)
        count = np.prod(SIDE_PX // np.array(first.pixels.shape[:2]))
        return _mask_ignored_boxes(
            build_mosaic([first, *(sampler(rng) for _ in range(count - 1))], (SIDE_PX, SIDE_PX))
        )

    return sample_square


def _mask_ignored_boxes(sample: Sample) -> Sample:
    """Fill ignored boxes with the padding colour, since Ultralytics' losses cannot ignore a box."""
    is_labelled, hidden = sample.class_id != IGNORED, np.zeros(sample.pixels.shape[:2], bool)
    for row in np.argsort(is_labelled):
        left, top, right, bottom = np.round(sample.xyxy[row]).astype(int)
        hidden[top:bottom, left:right] = not is_labelled[row]
    pixels = np.where(hidden[..., None], np.array(PADDING, np.uint8), sample.pixels)
    return Sample(pixels, sample.xyxy[is_labelled], sample.class_id[is_labelled])
