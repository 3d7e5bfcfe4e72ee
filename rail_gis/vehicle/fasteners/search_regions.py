"""Fastener detection restricted to the image columns beside the rails.

The rails are vertical in the upright frame, and move little from one frame to the next.
"""

from collections.abc import Sequence

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vehicle.fasteners.localization import PAIR_DISTANCE_RANGE_M
from rail_gis.vehicle.frame_detection import DecodedFrame
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import Model

_SEARCH_MARGIN_M = 0.1  # added to each side of the boxes
_MIN_EDGE_DISTANCE_M = 0.03  # from a box to the edge of its region
_MIN_BOX_FRACTION = 0.6  # of the box count in the last full frame


def detect_fastener_batch(
    model: Model, frames: Sequence[DecodedFrame], rail_count: int
) -> list[Detections | None]:
    """The `BatchDetector` of fastener cameras."""
    detect = RailRegionDetector(model, rail_count)
    return [None if frame.is_blank else detect(frame.pixels) for frame in frames]


class RailRegionDetector:
    """Detects in consecutive frames. Falls back to the full frame when the previous regions do not fit."""

    def __init__(self, model: Model, rail_count: int) -> None:
        self.model, self.rail_count = model, rail_count
        self._columns: Array | None = None
        self._box_count = 0

    def __call__(self, pixels: Array) -> Detections:
        pixels = equalize_illumination(pixels)
        if self._columns is not None and (detections := self._detect_in_columns(pixels, self._columns)):
            return detections
        detections = self.model.detect_objects(pixels)
        self._columns, self._box_count = self._select_columns(detections, pixels.shape[1]), len(detections)
        return detections

    def _select_columns(self, detections: Detections, width_px: int) -> Array | None:
        """Return the columns to search next; None unless the boxes outline both sides of every rail."""
        metres_per_px = self.model.card.metres_per_px
        centres_m = detections.centre[:, 0] * metres_per_px
        rail_index = intervals.group_by_gap(centres_m, PAIR_DISTANCE_RANGE_M[1])
        if len(np.unique(rail_index)) != self.rail_count:
            return None
        is_searched, margin_px = np.zeros(width_px, bool), _SEARCH_MARGIN_M / metres_per_px
        for is_on_rail in rail_index == np.arange(self.rail_count)[:, None]:
            if np.ptp(centres_m[is_on_rail]) < PAIR_DISTANCE_RANGE_M[0]:
                return None
            xyxy = detections.xyxy[is_on_rail]
            is_searched[max(round(xyxy[:, 0].min() - margin_px), 0) : round(xyxy[:, 2].max() + margin_px)] = (
                True
            )
        return None if is_searched.all() else np.flatnonzero(is_searched)

    def _detect_in_columns(self, pixels: Array, columns: Array) -> Detections | None:
        """Return None if there are too few boxes, or the edge of a region may have truncated one."""
        widths_px = np.bincount(intervals.group_by_gap(columns, 1))
        edges_px = np.cumsum([0, *widths_px])
        # Slices copy faster than an index array.
        regions = [
            pixels[:, left : left + width]
            for left, width in zip(columns[edges_px[:-1]], widths_px, strict=True)
        ]
        detections = self.model.detect_objects(np.hstack(regions))
        xyxy, margin_px = detections.xyxy, _MIN_EDGE_DISTANCE_M / self.model.card.metres_per_px
        is_truncated = (xyxy[:, :1] - margin_px < edges_px) & (edges_px < xyxy[:, 2:3] + margin_px)
        if is_truncated.any() or len(detections) < _MIN_BOX_FRACTION * self._box_count:
            return None
        centres_px = detections.centre[:, 0].astype(int)
        shift_px = np.outer(columns[centres_px] - centres_px, [1, 0, 1, 0]).astype(np.float32)
        return Detections(xyxy + shift_px, detections.score, detections.class_probability)
