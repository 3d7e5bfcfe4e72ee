"""What each photo could have shown, which gives the coverage and an object's expected number of views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.detection.two_stage_detector import MAX_RESOLUTION_RATIO, Viewpoint
from rail_gis.drone.multiview_fusion import FusedObject, stack_points
from rail_gis.geo.photogrammetry.terrain import GroundSurface

_MAX_SCALE_RATIO = 1.5  # relative to the scale at the photo's centre; structures are too small beyond it
_POLE_HEIGHT_M = 9.0
_BORDER = np.concatenate(
    [
        np.linspace(start, end, 8, endpoint=False)
        for start, end in zip([(0, 0), (1, 0), (1, 1), (0, 1)], [(1, 0), (1, 1), (0, 1), (0, 0)], strict=True)
    ]
)


@dataclass(frozen=True)
class Visibility:
    """The searched photos of a flight, for a model that was trained at `metres_per_px`."""

    viewpoints: Sequence[Viewpoint]
    ground: GroundSurface
    metres_per_px: float

    def _compute_max_metres_per_px(self, viewpoint: Viewpoint) -> float:
        return min(
            _MAX_SCALE_RATIO * viewpoint.compute_metres_per_px(),
            0.8 * MAX_RESOLUTION_RATIO * self.metres_per_px,
        )

    def count_viewing_photos(self, objects: Sequence[FusedObject]) -> Array:
        """Return for each object the number of photos that show all of it at a sufficient resolution."""
        low = stack_points(objects)
        high = np.reshape([fused_object.location.top for fused_object in objects], (-1, 3))
        counts = np.zeros(len(objects), int)
        if not objects:
            return counts
        tree = KDTree(low[:, :2])
        for viewpoint in self.viewpoints:
            camera = viewpoint.camera
            nearby = np.array(
                tree.query_ball_point(camera.position[:2], min(5 * viewpoint.height_m, 600)), int
            )
            margin_px = 0.02 * max(camera.lens.size_px)
            is_in_frame = camera.is_in_frame(low[nearby], margin_px) & camera.is_in_frame(
                high[nearby], margin_px
            )
            counts[nearby] += is_in_frame & (
                camera.compute_metres_per_px(high[nearby]) < self._compute_max_metres_per_px(viewpoint)
            )
        return counts

    def compute_covered_area(self, min_view_count: float) -> Any:
        """Return the ground on which a pole fits entirely into `min_view_count` photos, which is 1 or 2."""
        footprints = np.array([self._compute_footprint(viewpoint) for viewpoint in self.viewpoints], object)
        if min_view_count > 1 and len(footprints):
            first, second = shapely.STRtree(footprints).query(footprints, "intersects")
            is_adjacent = (first < second) & (second - first < 3)
            footprints = shapely.intersection(footprints[first[is_adjacent]], footprints[second[is_adjacent]])
        return shapely.union_all(footprints, grid_size=0.01).buffer(0).simplify(0.3)

    def _compute_footprint(self, viewpoint: Viewpoint) -> Any:
        camera = viewpoint.camera
        rays = camera.pixel_to_ray(_BORDER * camera.lens.size_px)
        outlines = []
        for above_m in (0, _POLE_HEIGHT_M):
            points = self.ground.intersect_rays(camera.position, rays, above_m)
            relative_depth = camera.compute_metres_per_px(points) / self._compute_max_metres_per_px(viewpoint)
            if (relative_depth > 1).all():
                return shapely.Polygon()
            # Move each point that is too distant towards the nearest one, up to the resolution limit.
            nearest = relative_depth.argmin()
            fraction = np.minimum(
                1, (1 - relative_depth[nearest]) / np.maximum(relative_depth - relative_depth[nearest], 1e-9)
            )
            points = points[nearest] + (points - points[nearest]) * fraction[:, None]
            outlines.append(shapely.MultiPoint(points[:, :2]).convex_hull)
        return shapely.intersection(*outlines)
