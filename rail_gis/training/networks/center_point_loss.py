"""Targets and losses of the centre-point network. `vision.model.decode_boxes` decodes the same maps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rail_gis.array_types import Array
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.networks.dlip_loss import compute_iou
from rail_gis.vision.detections import compute_areas

_SPREAD_CELLS = (0.55, 1.6)
_MIN_POSITIVE_PEAK = 0.25  # cells above this heatmap value regress the edges and the class


def build_box_targets(sample: Sample, stride: int) -> Array:
    """Return (8, rows, columns) maps: centre heatmap, loss mask, weight, class and four edge distances."""
    height, width = (side // stride for side in sample.pixels.shape[:2])
    maps = np.zeros((8, height, width), np.float32)
    peaks, is_counted, weights, classes = maps[:4]
    is_counted[:] = 1
    x, y = np.arange(width, dtype=np.float32) + 0.5, np.arange(height, dtype=np.float32) + 0.5
    for row in np.argsort(-compute_areas(sample.xyxy)):
        left, top, right, bottom = (sample.xyxy[row] / stride).tolist()
        if sample.class_id[row] == IGNORED:
            is_counted[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = 0
            continue
        peak = _compute_gaussian(y, top, bottom)[:, None] * _compute_gaussian(x, left, right)
        rows, columns = np.nonzero((peak > _MIN_POSITIVE_PEAK) & (peak >= peaks))
        np.maximum(peaks, peak, out=peaks)
        weights[rows, columns] = peak[rows, columns] / peak[rows, columns].sum()
        classes[rows, columns] = sample.class_id[row]
        maps[4:, rows, columns] = x[columns] - left, y[rows] - top, right - x[columns], bottom - y[rows]
    is_counted[peaks > 0.1] = 1
    return maps


def _compute_gaussian(cells: Array, low: float, high: float) -> Array:
    sigma = min(max((high - low) / 7, _SPREAD_CELLS[0]), _SPREAD_CELLS[1])
    gaussian = np.exp(-0.5 * ((cells - (low + high) / 2) / sigma) ** 2)
    return np.asarray(gaussian / gaussian.max())


def compute_box_loss(maps: Tensor, samples: Sequence[Sample], stride: int) -> Tensor:
    """Quality focal loss on the centres, L1 and IoU on the edges, cross-entropy on the classes."""
    targets = torch.from_numpy(np.stack([build_box_targets(sample, stride) for sample in samples])).to(
        maps.device
    )
    peaks, is_counted, weights, classes = targets[:, :4].unbind(1)
    logits = maps[:, 0].float()
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, peaks, reduction="none")
    centres = (cross_entropy * (logits.sigmoid() - peaks).square() * is_counted).sum()
    is_positive = weights > 0
    cells, edges = (
        maps.permute(0, 2, 3, 1)[is_positive].float(),
        targets.permute(0, 2, 3, 1)[is_positive][:, 4:],
    )
    distance = (cells[:, 1:5] - edges.asinh()).abs().mean(1)
    class_loss = functional.cross_entropy(
        cells[:, 5:], classes[is_positive].long(), reduction="none", label_smoothing=0.01
    )
    signs = edges.new_tensor([-1, -1, 1, 1])  # edge distances to boxes around the cell's centre
    iou = compute_iou(cells[:, 1:5].clamp(-6, 6).sinh() * signs, edges * signs)
    per_cell = 4 * distance + 3 * (1 - iou) + 1.5 * class_loss
    return (2 * centres + (per_cell * weights[is_positive]).sum()) / weights.sum().clamp(min=len(samples) / 2)


def compute_mask_loss(maps: Tensor, samples: Sequence[Sample], stride: int) -> Tensor:
    masks = torch.from_numpy(np.array([sample.mask for sample in samples])).to(maps.device)
    return functional.binary_cross_entropy_with_logits(
        maps.float(), functional.avg_pool2d(masks[:, None] / 255, stride)
    )
