"""The centreline of a simulated route.

The simulator's geometry imports nothing from `rail_gis.geo`, so that it can test that package.
"""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Transformer

from rail_gis.array_types import Array

CRS = "EPSG:25832"
ROUTE_ID = "SIM1"
TRACK_OFFSET_M = 2.0  # of each of the two tracks from the centreline
RAIL_OFFSET_M = 0.75
_MARGIN_M = 300


class Alignment:
    """A centreline with gentle curves. A flight and a run with the same seed share it."""

    def __init__(self, seed: int, length_m: float) -> None:
        rng = np.random.default_rng([seed, 1])
        self.start_km = int(rng.integers(20, 800)) / 10
        self.origin = np.array([rng.uniform(660e3, 700e3), rng.uniform(5.40e6, 5.70e6)]).round()
        self._chainage_m = np.arange(-_MARGIN_M, math.ceil(length_m / 500) * 500 + _MARGIN_M + 1.0)
        wave = self._chainage_m / rng.uniform(200, 500) + rng.uniform(0, 6)
        self._heading = rng.uniform(0, 2 * np.pi) + rng.uniform(0.1, 0.35) * np.sin(wave)
        points = np.cumsum(np.column_stack([np.sin(self._heading), np.cos(self._heading)]), axis=0)
        self._points = points - points[_MARGIN_M]

    def compute_heading(self, along_m: ArrayLike) -> Array:
        """Return the heading at `along_m` metres from the start, in radians clockwise from grid north."""
        return np.asarray(np.interp(np.asarray(along_m, float), self._chainage_m, self._heading))

    def to_local(self, along_m: ArrayLike, right_m: ArrayLike = 0.0, up_m: ArrayLike = 0.0) -> Array:
        """Convert track coordinates to the scene's Cartesian coordinates.

        Args:
            along_m: The distance along the centreline from its start.
            right_m: The lateral offset, positive to the right in the direction of rising chainage.
            up_m: The height above the ground.

        Returns:
            (..., 3) east, north and up, in metres from `origin`.
        """
        along, right, up = np.broadcast_arrays(np.asarray(along_m, float), right_m, up_m)
        heading = self.compute_heading(along)
        east = np.interp(along, self._chainage_m, self._points[:, 0]) + right * np.cos(heading)
        north = np.interp(along, self._chainage_m, self._points[:, 1]) - right * np.sin(heading)
        return np.stack([east, north, up], axis=-1)

    def to_grid(self, along_m: ArrayLike, right_m: ArrayLike = 0.0) -> Array:
        """Convert track coordinates, as for `to_local`, to (..., 2) easting and northing in `CRS`."""
        return np.asarray(self.to_local(along_m, right_m)[..., :2] + self.origin)

    def to_km(self, along_m: ArrayLike) -> Array:
        return np.asarray(self.start_km + np.asarray(along_m) / 1000)

    def write_route(self, path: Path) -> None:
        along_m = self._chainage_m[::5]
        lonlat = np.column_stack(to_lonlat(self.to_grid(along_m))).round(9)
        km_from, km_to = self.to_km(along_m[[0, -1]]).round(3)
        line = {
            "type": "Feature",
            "properties": {"route": ROUTE_ID, "km_from": km_from, "km_to": km_to},
            "geometry": {"type": "LineString", "coordinates": lonlat.tolist()},
        }
        path.write_text(json.dumps({"type": "FeatureCollection", "features": [line]}) + "\n")


def to_lonlat(grid: Array) -> tuple[Array, Array]:
    lon, lat = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform(grid[..., 0], grid[..., 1])
    return lon, lat
