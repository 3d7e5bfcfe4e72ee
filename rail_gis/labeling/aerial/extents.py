"""The 3D extent of each decided asset, from which its box in any photo is projected."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.inventory.photo_cameras import StoredPhoto
from rail_gis.labeling.aerial.photo_index import PhotoIndex
from rail_gis.labeling.aerial.pole_localization import Mast, find_mast
from rail_gis.progress import Progress

Boxes = dict[tuple[str, str], Array]  # as detected, by survey and photo
_NOMINAL_SIZE_M = {
    "cantilever": 3.0,
    "gantry": 12.0,
    "switch": 7.0,
    "insulator": 0.6,
    "electrical_component": 1.0,
}
_MAX_DISTANCE_M = 60  # assets farther from every decision are in no window
_SEARCH_M_PER_PX, _SEARCH_PHOTO_COUNT = 0.04, 6
_HEIGHT_TOLERANCE_M = 1.6
_AXES = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True)
class ObjectExtent:
    label: str
    decision: str
    outline: Array
    boxes: Boxes
    site: int = 0
    held_out: bool = False

    def project_box(self, photo: StoredPhoto) -> Array:
        if (key := (photo.survey_id, photo.name)) in self.boxes:
            return self.boxes[key]
        pixels = photo.camera.world_to_pixel(self.outline)
        return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def estimate_extents(
    decisions: pd.DataFrame, observations: pd.DataFrame, photo_index: PhotoIndex, progress: Progress
) -> list[ObjectExtent]:
    """Estimate the extents of the assets near a decision. One of unknown extent becomes `open`."""
    decided = decisions.loc[decisions["decision"] != "open", ["x", "y"]]
    near = decisions[KDTree(decided).query(decisions[["x", "y"]])[0] < _MAX_DISTANCE_M]
    masts = _locate_masts(
        near[(near["label"] == "pole") & (near["decision"] == "real")], photo_index, progress
    )
    observations = dict(
        iter(observations[observations["asset_id"].isin(near["asset_id"])].groupby("asset_id"))
    )
    extents, unknown_count = [], 0
    for row in near.itertuples():
        rows = observations[row.asset_id].itertuples() if row.asset_id in observations else ()
        boxes = {(r.survey_id, r.image): np.array([r.x_min, r.y_min, r.x_max, r.y_max]) for r in rows}
        if extent := _estimate_extent(row, masts.get(row.Index), boxes, photo_index):
            extents.append(extent)
            unknown_count += extent.decision != row.decision
    if unknown_count:
        photo_index.notes.append(
            f"{unknown_count} assets could not be located in the photos, and give no labels. "
            "Draw a box round each in two photos."
        )
    return extents


def _locate_masts(poles: pd.DataFrame, photo_index: PhotoIndex, progress: Progress) -> dict[int, Mast]:
    """Locate each unmeasured pole in the photos, since the current model's boxes may be inaccurate."""
    masts = {}
    for done, row in enumerate(poles.itertuples(), 1):
        xy = np.array([row.x, row.y])
        covering = photo_index.find_covering(xy, row.z, CLASS_PRIORS["pole"].centre_height_m)[
            :_SEARCH_PHOTO_COUNT
        ]
        if covering and not row.is_measured:
            images = [
                (photo_index.photos[index].camera, photo_index.read_pixels(index, _SEARCH_M_PER_PX))
                for index in covering
            ]
            near = np.append(xy, photo_index.photos[covering[0]].ground_m if np.isnan(row.z) else row.z)
            if mast := find_mast(
                [(c, pixels) for c, pixels in images if pixels is not None], near, row.search_radius_m
            ):
                masts[row.Index] = mast
        progress("Finding the poles in the photos", done, len(poles))
    # The masts of one line have similar heights, so an outlier is a false match.
    nominal_m = np.percentile([mast.height_m for mast in masts.values()] or [0], 60)
    return {key: mast for key, mast in masts.items() if abs(mast.height_m - nominal_m) < _HEIGHT_TOLERANCE_M}


def _estimate_extent(
    row: Any, mast: Mast | None, boxes: Boxes, photo_index: PhotoIndex
) -> ObjectExtent | None:
    prior, xy = CLASS_PRIORS[row.label], np.array([row.x, row.y])
    covering = photo_index.find_covering(
        xy, row.z, prior.centre_height_m * (prior.is_on_ground or np.isnan(row.z))
    )
    if not covering:
        return None
    point = np.append(xy, photo_index.photos[covering[0]].ground_m if np.isnan(row.z) else row.z)
    is_real_pole = row.label == "pole" and row.decision == "real"
    if is_real_pole and (mast or np.isfinite(row.z + row.height_m)):
        return ObjectExtent("pole", "real", (mast or Mast(point, row.height_m)).compute_outline(), {})
    if is_real_pole or np.isnan(row.z):
        radius_m = row.search_radius_m + _NOMINAL_SIZE_M.get(row.label, 0) / 2
        return ObjectExtent(
            row.label,
            "open",
            Mast(point - (0, 0, 1), 2 * prior.centre_height_m + 4, radius_m).compute_outline(),
            {},
        )
    if prior.is_on_ground:
        outline = Mast(
            point, row.height_m if row.height_m > 0 else 2 * prior.centre_height_m, 0.35
        ).compute_outline()
    else:
        outline = point + _AXES * _estimate_size_m(row.label, point, boxes, photo_index) / 2
    return ObjectExtent(row.label, row.decision, outline, boxes if row.is_unmoved else {})


def _estimate_size_m(label: str, point: Array, boxes: Boxes, photo_index: PhotoIndex) -> Array:
    """Return the (x, y, z) size from the detected boxes, or else the class's nominal size."""
    sizes_m = [
        (box[2:] - box[:2]) * photo.camera.compute_metres_per_px(point)
        for photo in (photo_index.photos[index] for index in photo_index.find_nearby(point[:2]))
        if (box := boxes.get((photo.survey_id, photo.name))) is not None
    ]
    return np.asarray(np.median(sizes_m, axis=0)[[0, 0, 1]] if sizes_m else _NOMINAL_SIZE_M[label])
