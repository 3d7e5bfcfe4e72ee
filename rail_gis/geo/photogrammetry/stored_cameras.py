"""Conversion between a `Camera` and a row of the inventory's `photos` layer."""

import json

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation, rotate_about_vertical
from rail_gis.geo.photogrammetry.exif_pose import compute_true_north_deg

SHIFT_FIELDS = ["shift_east_m", "shift_north_m", "shift_up_m"]


def serialize_lens(lens: Lens) -> str:
    """Return the JSON of the field `photos.lens`."""
    names = ("size_px", "focal_px", "centre_px", "distortion")
    return json.dumps({name: np.round(getattr(lens, name), 5).tolist() for name in names})


def build_stored_cameras(
    photos: pd.DataFrame, points: ArrayLike, crs: CRS, size_px: tuple[int, int] | None = None
) -> list[Camera | None]:
    """Rebuild the adjusted cameras of stored photos, with their lens distortion.

    Args:
        photos: Rows of the `photos` layer.
        points: Their 3D point geometries, in `crs`.
        crs: The inventory's CRS, whose east, north and up are the cameras' world axes.
        size_px: The image width and height for rows of format 1, which store `focal_px` but no `lens`.

    Returns:
        One camera per row, or None where the attitude or the lens is unknown.
    """
    if photos.empty:
        return []
    recorded = shapely.get_coordinates(points, include_z=True)
    positions = recorded + np.nan_to_num(photos[SHIFT_FIELDS].to_numpy(float))
    north_deg = compute_true_north_deg(crs, *to_lonlat(crs, recorded[:, :2]).T)
    cameras: list[Camera | None] = []
    for row, position, north in zip(photos.itertuples(), positions, north_deg, strict=True):
        lens, angles = _parse_lens(row.lens, row.focal_px, size_px), (row.yaw, row.pitch, row.roll)
        if lens is None or any(map(pd.isna, angles)):
            cameras.append(None)
        else:
            cameras.append(
                Camera(lens, position, rotate_about_vertical(gimbal_angles_to_rotation(*angles), north))
            )
    return cameras


def _parse_lens(text: str | None, focal_px: float, size_px: tuple[int, int] | None) -> Lens | None:
    if isinstance(text, str):
        return Lens(**json.loads(text, object_hook=lambda lens: {name: tuple(lens[name]) for name in lens}))
    if size_px is None or pd.isna(focal_px):
        return None
    return Lens(size_px, (focal_px, focal_px), (size_px[0] / 2, size_px[1] / 2))
