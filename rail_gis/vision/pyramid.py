"""Detecting objects of unknown size by searching an image pyramid."""

from functools import partial

import numpy as np

from rail_gis.array_types import Array
from rail_gis.vision.detections import (
    Detections,
    compute_areas,
    compute_intersections,
    compute_iou,
    suppress_overlaps,
)
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import Model
from rail_gis.vision.tiling import detect_tiled

_MAX_SIDE_PX = 4096
_MIN_SIDE_PX = 80  # at this level a network sees an object that fills the image
_LEVEL_RATIO = 2**0.5
_BOX_LENGTH_PX = (16, 220)  # on each level; other boxes are texture or fragments
_MIN_LEVEL_SCORE = 0.15
_VOTING_LEVEL_COUNT = 3
_DUPLICATE_IOU, _VOTE_IOU = 0.3, 0.5
_FRAGMENT_AREA_RATIO = _FRAGMENT_SCORE_RATIO = 0.7


def detect_in_pyramid(model: Model, pixels: Array, threshold: float) -> Detections:
    """Search every size of an image, and keep the objects that several levels confirm.

    Args:
        model: The detector.
        pixels: An (H, W, 3) BGR image.
        threshold: The lowest score, which is an object's mean over its best three levels.

    Returns:
        Boxes in the pixel coordinates of `pixels`.
    """
    size_px, card = np.array(pixels.shape[1::-1]), model.card
    detect = partial(model.detect_objects, threshold=min(_MIN_LEVEL_SCORE, card.threshold))
    # The first level is enlarged, so that the smallest objects also appear on three levels.
    side_px = np.clip(size_px.max() * _LEVEL_RATIO, 2 * _MIN_SIDE_PX, _MAX_SIDE_PX)
    levels = []
    while side_px >= _MIN_SIDE_PX:
        level_size_px = np.maximum(np.round(size_px * side_px / size_px.max()), 1).astype(int)
        detections = detect_tiled(detect, resize_image(pixels, *level_size_px), card.tile_px, card.overlap_px)
        length_px = detections.size.max(axis=1, initial=0)
        is_plausible = (length_px >= _BOX_LENGTH_PX[0]) & (length_px <= _BOX_LENGTH_PX[1])
        levels.append(detections[is_plausible].transform_boxes(size_px / level_size_px))
        side_px /= _LEVEL_RATIO
    fused = _drop_fragments(_fuse_levels(Detections.concatenate_all(levels)))
    return fused[fused.score >= threshold]


def _fuse_levels(detections: Detections) -> Detections:
    seeds = suppress_overlaps(detections, _DUPLICATE_IOU)
    votes = (compute_iou(seeds.xyxy, detections.xyxy) > _VOTE_IOU) * detections.score
    best_votes = np.sort(votes, axis=1)[:, -_VOTING_LEVEL_COUNT:]
    weights = votes**2 / (votes**2).sum(axis=1, keepdims=True)
    score = best_votes.sum(axis=1) / _VOTING_LEVEL_COUNT
    return Detections(weights @ detections.xyxy, score, weights @ detections.class_probability)


def _drop_fragments(detections: Detections) -> Detections:
    """Drop boxes inside a larger one of their class: fine levels detect fragments of large objects."""
    area_px = compute_areas(detections.xyxy)
    is_inside = (
        compute_intersections(detections.xyxy, detections.xyxy) > _FRAGMENT_AREA_RATIO * area_px[:, None]
    )
    is_inside &= (area_px > area_px[:, None]) & (detections.class_id == detections.class_id[:, None])
    return detections[
        ~(is_inside & (detections.score > _FRAGMENT_SCORE_RATIO * detections.score[:, None])).any(axis=1)
    ]
