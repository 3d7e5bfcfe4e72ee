"""The height of the ground under a flight."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.enums import Resampling
from rasterio.transform import from_origin
from rasterio.vrt import WarpedVRT
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.errors import InputError

MIN_RAY_SLOPE = np.sin(np.radians(8))
"""Shallower rays are intersected with the ground as if they had this slope."""
_MARGIN_M = 250
_MAX_CELLS = 25e6
_NEIGHBOUR_COUNT = 24
_RANKS = [round(fraction * (_NEIGHBOUR_COUNT - 1)) for fraction in (0.15, 0.35, 0.65)]
_TIE_POINT_RADIUS_M = 40


@dataclass(frozen=True)
class TerrainModel:
    """The window of a height raster around a flight, resampled to the flight's CRS."""

    heights_m: Array
    corner: Array  # of the top left cell
    cell_m: float

    def sample_heights(self, xy: Array) -> Array:
        """Return the heights in metres at (N, 2) `xy`; NaN outside the model and at no-data cells."""
        cells = np.floor((xy - self.corner) * (1, -1) / self.cell_m).astype(int)
        inside = ((cells >= 0) & (cells < self.heights_m.shape[::-1])).all(axis=1)
        heights_m = np.full(len(xy), np.nan)
        heights_m[inside] = self.heights_m[cells[inside, 1], cells[inside, 0]]
        return heights_m


def read_terrain(path: Path, crs: CRS, flown_xy: Array) -> TerrainModel:
    """Read a height raster around a flight.

    Args:
        path: The raster, with heights in metres.
        crs: The CRS to resample it to.
        flown_xy: (N, 2) camera positions in `crs`.

    Raises:
        InputError: The raster is unreadable, has no CRS or does not cover the flight.
    """
    low, high = flown_xy.min(axis=0) - _MARGIN_M, flown_xy.max(axis=0) + _MARGIN_M
    cell_m = max(0.5, float(np.sqrt((high - low).prod() / _MAX_CELLS)))
    width, height = np.ceil((high - low) / cell_m).astype(int)
    grid = {"transform": from_origin(low[0], high[1], cell_m, cell_m), "width": width, "height": height}
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
            if raster.crs is None:
                raise InputError(f"{path}: the terrain model has no CRS. Assign one, for instance in QGIS.")
            floats = {"dtype": "float32", "nodata": np.nan, "resampling": Resampling.bilinear}
            with WarpedVRT(raster, crs=crs.to_wkt(), **grid, **floats) as warped:
                heights_m = warped.read(1) * np.float32(raster.scales[0]) + np.float32(raster.offsets[0])
    except rasterio.RasterioIOError as error:
        raise InputError(f"{path}: it is missing, or not a raster. Give a GeoTIFF of heights.") from error
    heights_m[(heights_m < -500) | (heights_m > 9000)] = np.nan  # an undeclared no-data value
    if np.isnan(heights_m).all():
        raise InputError(f"{path}: the terrain model does not cover the flight. Give one that does.")
    return TerrainModel(heights_m, np.array([low[0], high[1]]), cell_m)


@dataclass(frozen=True)
class GroundSurface:
    """The ground in the photos' datum: from a terrain model, else from tie points, else a constant level.

    Attributes:
        level_m: The constant level.
        level_sigma_m: Its standard deviation.
        model: The terrain model, if any.
        model_shift_m: The offset from the model's vertical datum to the photos'.
        model_sigma_m: The standard deviation of the model's heights.
        points: (N, 3) tie points, if any.
    """

    level_m: float
    level_sigma_m: float
    model: TerrainModel | None = None
    model_shift_m: float = 0.0
    model_sigma_m: float = 1.0
    points: Array | None = None

    @cached_property
    def _tree(self) -> KDTree | None:
        return (
            KDTree(self.points[:, :2])
            if self.points is not None and len(self.points) > _NEIGHBOUR_COUNT
            else None
        )

    def sample_heights(self, xy: Array) -> tuple[Array, Array]:
        """Return the heights in metres at (N, 2) `xy`, and their standard deviations."""
        heights_m, sigmas_m = np.full(len(xy), self.level_m, float), np.full(len(xy), self.level_sigma_m)
        if self._tree is not None and self.points is not None and len(xy):
            distances_m, nearest = self._tree.query(xy, _NEIGHBOUR_COUNT)
            # Some points lie on trees and roofs, so the lower ones count.
            low, central, high = np.sort(self.points[nearest, 2])[:, _RANKS].T
            heights_m = central
            sigmas_m = 0.2 + high - low + 0.05 * np.minimum(distances_m[:, -1], 5 * _TIE_POINT_RADIUS_M)
        if self.model is not None:
            is_modelled = np.isfinite(modelled_m := self.model.sample_heights(xy) + self.model_shift_m)
            heights_m, sigmas_m = (
                np.where(is_modelled, modelled_m, heights_m),
                np.where(is_modelled, self.model_sigma_m, sigmas_m),
            )
        return heights_m, sigmas_m

    def intersect_rays(self, origin: Array, rays: Array, above_m: Array | float = 0.0) -> Array:
        """Return the points where (N, 3) unit `rays` from `origin` descend to `above_m` above the ground."""
        slope = np.maximum(-rays[:, 2], MIN_RAY_SLOPE)
        heights_m = np.full(len(rays), self.sample_heights(origin[None, :2])[0][0])
        for fraction in (1, 0.6, 0.6, 0.5, 0.5, 0.4):  # damped, so that it converges on slopes
            points = origin + rays * (np.maximum(origin[2] - heights_m - above_m, 1) / slope)[:, None]
            heights_m += fraction * (self.sample_heights(points[:, :2])[0] - heights_m)
        return np.asarray(origin + rays * (np.maximum(origin[2] - heights_m - above_m, 1) / slope)[:, None])
