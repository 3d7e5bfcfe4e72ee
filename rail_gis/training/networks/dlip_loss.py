"""DLIP's loss: SimOTA assignment, and the sum of focal, EIoU and BCE losses (eq. 17 to 20)."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.networks.dlip import STRIDES

_NEAR_CELLS = 2.5
_CANDIDATES = 10
_ALPHA, _GAMMA = 0.25, 2
_DISTANT_COST, _EXCLUDED_COST = 1e3, 1e6


def compute_dlip_loss(
    cells: Tensor, samples: Sequence[Sample], _: int, without: Collection[str] = ()
) -> Tensor:
    cells = cells.transpose(1, 2)
    centres, strides = (tensor.to(cells.device) for tensor in build_grid(*samples[0].pixels.shape[:2]))
    true, class_id = (tensor.to(cells.device) for tensor in _pad_labels(samples))
    edges = cells[..., 1:5].clamp(-6, 6).sinh() * strides[:, None]
    boxes = torch.cat([centres - edges[..., :2], centres + edges[..., 2:]], -1)
    inside = ((centres > true[:, :, None, :2]) & (centres < true[:, :, None, 2:])).all(-1)
    distance = ((true[:, :, None, :2] + true[:, :, None, 2:]) / 2 - centres).abs().amax(-1) / strides
    with torch.no_grad():
        if "simota" in without:  # as in YOLOv5: the cells around the centre, regardless of their predictions
            cost, picked = distance, inside & (distance < 1)
        else:
            cost, picked = assign_simota(cells, boxes, true, class_id, inside, distance < _NEAR_CELLS)
        picked &= (class_id != IGNORED)[..., None]
        positive, owner = picked.any(1), cost.masked_fill(~picked, _EXCLUDED_COST).argmin(1)
    image, cell = positive.nonzero(as_tuple=True)
    box = owner[image, cell]
    is_counted = positive | ~(inside & (class_id == IGNORED)[..., None]).any(1)
    confidence = (_compute_bce if "focal" in without else compute_focal_loss)(cells[..., 0], positive.float())
    pair = boxes[image, cell], true[image, box]
    box_loss = 1 - compute_iou(*pair) if "eiou" in without else compute_eiou_loss(*pair)
    one_hot = functional.one_hot(class_id[image, box], cells.shape[-1] - 5).float()
    total = (
        confidence[is_counted].sum() + box_loss.sum() + _compute_bce(cells[image, cell, 5:], one_hot).sum()
    )
    return total / max(len(box), 1)


def assign_simota(
    cells: Tensor, boxes: Tensor, true: Tensor, class_id: Tensor, inside: Tensor, near: Tensor
) -> tuple[Tensor, Tensor]:
    """Give each true box its k cheapest cells, k being the sum of its best overlaps.

    Returns the costs and the choice, both as (images, true boxes, cells).
    """
    overlap = compute_iou(boxes[:, None], true[:, :, None]) * (inside | near)
    probability = (cells[..., :1].sigmoid() * cells[..., 5:].sigmoid()).sqrt().clamp(1e-4, 1 - 1e-4)
    one_hot = functional.one_hot(class_id.clamp(min=0), probability.shape[-1]).float()
    class_cost = -(one_hot @ probability.log().mT + (1 - one_hot) @ (-probability).log1p().mT)
    cost = class_cost - 3 * (overlap + 1e-8).log() + _DISTANT_COST * ~(inside & near)
    dynamic_k = overlap.topk(_CANDIDATES).values.sum(-1, keepdim=True).floor().clamp(min=1)
    cheapest = cost.topk(_CANDIDATES, largest=False).indices
    taken = torch.arange(_CANDIDATES, device=cost.device) < dynamic_k
    return cost, torch.zeros_like(inside).scatter(-1, cheapest, taken)


def compute_focal_loss(logits: Tensor, target: Tensor) -> Tensor:
    balance = _ALPHA * target + (1 - _ALPHA) * (1 - target)
    return balance * (logits.sigmoid() - target).abs().pow(_GAMMA) * _compute_bce(logits, target)


def compute_eiou_loss(boxes: Tensor, true: Tensor) -> Tensor:
    """1 - IoU, plus the squared errors of centre, width and height, normalized by the enclosing box."""
    hull = (torch.maximum(boxes, true)[..., 2:] - torch.minimum(boxes, true)[..., :2]).square() + 1e-6
    low, high = (boxes - true).split(2, -1)  # type: ignore[no-untyped-call]
    centres = ((low + high) / 2).square().sum(-1) / hull.sum(-1)
    loss: Tensor = 1 - compute_iou(boxes, true) + centres + ((high - low).square() / hull).sum(-1)
    return loss


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    def compute_area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    intersection = compute_area(
        torch.maximum(first[..., :2], second[..., :2]), torch.minimum(first[..., 2:], second[..., 2:])
    )
    union = (
        compute_area(first[..., :2], first[..., 2:])
        + compute_area(second[..., :2], second[..., 2:])
        - intersection
    )
    return intersection / (union + 1e-6)


def build_grid(height: int, width: int) -> tuple[Tensor, Tensor]:
    """Return each cell's centre in pixels, and its stride."""
    centres = [
        (torch.cartesian_prod(torch.arange(height // stride), torch.arange(width // stride)) + 0.5) * stride
        for stride in STRIDES
    ]
    strides = [torch.full((len(level),), stride) for level, stride in zip(centres, STRIDES, strict=True)]
    return torch.cat(centres).flip(1), torch.cat(strides)


def _compute_bce(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")


def _pad_labels(samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    """Stack the samples' boxes and classes, padded with empty, ignored boxes."""
    max_count = max(1, *(len(sample.xyxy) for sample in samples))
    xyxy, class_id = (
        np.zeros((len(samples), max_count, 4), np.float32),
        np.full((len(samples), max_count), IGNORED),
    )
    for row, sample in enumerate(samples):
        xyxy[row, : len(sample.xyxy)], class_id[row, : len(sample.xyxy)] = sample.xyxy, sample.class_id
    return torch.from_numpy(xyxy), torch.from_numpy(class_id)
