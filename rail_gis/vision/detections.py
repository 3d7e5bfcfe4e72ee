"""Bounding boxes in one image, and their overlap measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rail_gis.array_types import Array


@dataclass(frozen=True)
class Detections:
    """N scored boxes. Pixel (0, 0) covers the coordinates from 0 to 1; x points right and y down.

    Attributes:
        xyxy: (N, 4) left, top, right and bottom edges, in pixels.
        score: (N,) the probability that there is an object.
        class_probability: (N, classes) the probability of each class, given that there is an object.
    """

    xyxy: Array
    score: Array
    class_probability: Array

    @classmethod
    def create_empty(cls, class_count: int) -> Detections:
        return cls(
            np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros((0, class_count), np.float32)
        )

    @classmethod
    def concatenate_all(cls, batches: Sequence[Detections]) -> Detections:
        return cls(
            np.concatenate([batch.xyxy for batch in batches]),
            np.concatenate([batch.score for batch in batches]),
            np.concatenate([batch.class_probability for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: Any) -> Detections:
        return Detections(self.xyxy[rows], self.score[rows], self.class_probability[rows])

    @property
    def class_id(self) -> Array:
        return np.asarray(self.class_probability.argmax(axis=1))

    @property
    def centre(self) -> Array:
        return np.asarray((self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2)

    @property
    def size(self) -> Array:
        return np.asarray(self.xyxy[:, 2:] - self.xyxy[:, :2])

    def transform_boxes(self, scale: ArrayLike = (1, 1), shift: ArrayLike = (0, 0)) -> Detections:
        """Multiply the boxes by the (x, y) `scale`, then add the (x, y) `shift` in pixels."""
        return replace(self, xyxy=self.xyxy * np.tile(scale, 2) + np.tile(shift, 2))

    def mirror_boxes(self, width_px: int) -> Detections:
        """Flip the boxes horizontally in an image that is `width_px` wide."""
        return replace(self, xyxy=self.xyxy[:, [2, 1, 0, 3]]).transform_boxes((-1, 1), (width_px, 0))

    def remap_classes(self, classes: Sequence[str], target_classes: Sequence[str]) -> Detections:
        """Renumber the classes from `classes` to `target_classes`, and drop the boxes of any other class."""
        if classes == target_classes:
            return self
        is_same_class = np.equal.outer(np.array(classes), np.array(target_classes))
        retained = self[is_same_class.any(axis=1)[self.class_id]]
        return replace(retained, class_probability=retained.class_probability @ is_same_class)


def compute_intersections(first: Array, second: Array) -> Array:
    """Return the (N, M) intersection areas of the (N, 4) boxes `first` and the (M, 4) boxes `second`."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return np.asarray(np.clip(high - low, 0, None).prod(axis=2))


def compute_areas(xyxy: Array) -> Array:
    """Return the (N,) areas of the (N, 4) boxes `xyxy`."""
    return np.asarray((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1))


def compute_iou(first: Array, second: Array) -> Array:
    """Return the (N, M) intersection over union of the (N, 4) boxes `first` and the (M, 4) boxes `second`."""
    intersection = compute_intersections(first, second)
    return np.asarray(
        intersection / np.maximum(compute_areas(first)[:, None] + compute_areas(second) - intersection, 1e-9)
    )


def suppress_overlaps(detections: Detections, max_iou: float, *, within_class: bool = False) -> Detections:
    """Apply greedy non-maximum suppression.

    Args:
        detections: The candidate boxes.
        max_iou: A box is dropped if its IoU with a retained box of higher score exceeds this.
        within_class: Whether only boxes of the same class suppress each other.

    Returns:
        The retained boxes, in descending order of score.
    """
    detections = detections[np.argsort(-detections.score)]
    suppresses = np.triu(compute_iou(detections.xyxy, detections.xyxy) > max_iou, 1)
    if within_class:
        suppresses &= detections.class_id[:, None] == detections.class_id
    keep_mask = np.ones(len(detections), bool)
    for row in np.flatnonzero(suppresses.any(axis=1)):
        if keep_mask[row]:
            keep_mask &= ~suppresses[row]
    return detections[keep_mask]
