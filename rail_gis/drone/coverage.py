"""A flight's coverage: the ground that it observed. Only there can it report an asset as missing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.image_block import ImageBlock
from rail_gis.drone.multiview_fusion import FusedObject
from rail_gis.drone.visibility import Visibility

_EVIDENCE_RADIUS_M = 150.0  # over 1.5 catenary spans, so that two adjacent poles can be missing
_EVIDENCE_LAYERS = {"poles": "poles", "equipment": "poles", "insulators": "insulators"}


def compute_observed_area(block: ImageBlock, visibility: Visibility, crs: CRS) -> Any:
    """Return the area in `crs` that searched photos with verified cameras show at a sufficient resolution."""
    is_verified = block.has_verified_camera
    if block.detector is None:  # imported boxes confirm the photos' content, but not an assumed camera
        is_verified = is_verified | ~block.calibration.has_uncertain_prior
    visibility = replace(
        visibility, viewpoints=list(compress(block.viewpoints, block.is_searched & is_verified))
    )
    area = visibility.compute_covered_area(min(2, block.source.max_view_count))
    if block.has_tie_points.any():
        area = area.buffer(-np.nanmedian(block.shift_sigma_m))
    return block.source.clip_to_imaged_area(area, crs)


def limit_to_detections(areas: dict[str, Any], confident: Sequence[FusedObject]) -> dict[str, Any]:
    """Clip each layer's area to the surroundings of `confident` objects, where the models evidently work."""
    limited = {}
    for layer, area in areas.items():
        evidence = [
            fused_object.location.point[:2]
            for fused_object in confident
            if CLASS_PRIORS[fused_object.label].layer == _EVIDENCE_LAYERS[layer]
        ]
        discs = shapely.buffer(shapely.points(np.reshape(evidence, (-1, 2))), _EVIDENCE_RADIUS_M)
        limited[layer] = area.intersection(shapely.union_all(discs))
    return limited
