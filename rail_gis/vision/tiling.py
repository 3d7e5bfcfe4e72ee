"""Running a detector over an image in tiles."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components

from rail_gis.array_types import Array
from rail_gis.vision.detections import (
    Detections,
    compute_areas,
    compute_intersections,
    compute_iou,
    suppress_overlaps,
)

Detector = Callable[[Array], Detections]
_EDGE_PX = 6
_DUPLICATE_IOU = 0.5


def compute_tile_starts(length_px: int, tile_px: int, overlap_px: int) -> tuple[list[int], int]:
    """Return the offsets and the common size of the fewest, smallest tiles that cover `length_px`.

    Tiles are at most `tile_px` long, and overlap by at least `overlap_px`.
    """
    count = max(1, -(-(length_px - overlap_px) // (tile_px - overlap_px)))
    size = -(-(length_px + (count - 1) * overlap_px) // count)
    return [round(start) for start in np.linspace(0, length_px - size, count)], size


def detect_tiled(detect: Detector, pixels: Array, tile_px: int, overlap_px: int) -> Detections:
    """Run a detector on overlapping tiles, and merge the results.

    Args:
        detect: Returns the boxes in one tile.
        pixels: An (H, W, 3) BGR image.
        tile_px: The maximum side length of a tile.
        overlap_px: The minimum overlap of adjacent tiles.

    Returns:
        Boxes in the pixel coordinates of `pixels`.
    """
    height, width = pixels.shape[:2]
    (tops, tile_height), (lefts, tile_width) = (
        compute_tile_starts(side, tile_px, overlap_px) for side in (height, width)
    )
    if len(tops) == len(lefts) == 1:
        return detect(pixels)
    tile_detections, cut_masks = [], []
    for top in tops:
        for left in lefts:
            detections = detect(pixels[top : top + tile_height, left : left + tile_width]).transform_boxes(
                shift=(left, top)
            )
            edges = np.array([left, top, left + tile_width, top + tile_height])
            inner = edges != (0, 0, width, height)
            tile_detections.append(detections)
            cut_masks.append(((np.abs(detections.xyxy - edges) < _EDGE_PX) & inner).any(axis=1))
    return merge_tiles(Detections.concatenate_all(tile_detections), np.concatenate(cut_masks))


def merge_tiles(detections: Detections, is_cut: Array) -> Detections:
    """Return one box per object. Only boxes that a tile edge truncated (`is_cut`) are absorbed or joined."""
    complete, fragments = (
        suppress_overlaps(detections[~is_cut], _DUPLICATE_IOU, within_class=True),
        detections[is_cut],
    )
    inside = (
        compute_intersections(fragments.xyxy, complete.xyxy) > 0.6 * compute_areas(fragments.xyxy)[:, None]
    )
    fragments = fragments[~(inside & (fragments.class_id[:, None] == complete.class_id)).any(axis=1)]
    if not len(fragments):
        return complete
    touching = (compute_iou(fragments.xyxy, fragments.xyxy) > 0.05) & (
        fragments.class_id[:, None] == fragments.class_id
    )
    count, group = connected_components(touching, directed=False)
    return Detections.concatenate_all(
        [complete, *(_join_fragments(fragments[group == index]) for index in range(count))]
    )


def _join_fragments(fragments: Detections) -> Detections:
    xyxy = np.concatenate([fragments.xyxy[:, :2].min(axis=0), fragments.xyxy[:, 2:].max(axis=0)])
    return Detections(
        xyxy[None], fragments.score.max(keepdims=True), fragments.class_probability.mean(0, keepdims=True)
    )
