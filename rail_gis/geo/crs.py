"""Selection and validation of a projected CRS with a small scale error, and conversion to and from WGS 84."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError

from rail_gis.array_types import Array
from rail_gis.errors import InputError

WGS84 = CRS.from_epsg(4326)
PREFERRED_SCALE_ERROR = 0.001
MAX_SCALE_ERROR = 0.01  # beyond this, rail offsets and lengths are unusable
_PROBE_M = 100.0
_SAMPLE_COUNT = 1000
_MARGIN_DEG = (20, 10)  # countries use one UTM zone far beyond its own longitudes


def choose_crs(
    lon: ArrayLike, lat: ArrayLike, preferred: CRS | None = None, override: str | None = None
) -> CRS:
    """Return `override`, else `preferred` if its scale error is small enough, else the positions' UTM zone.

    Args:
        lon: (N,) WGS 84 longitudes in degrees.
        lat: (N,) WGS 84 latitudes in degrees.
        preferred: The input's CRS, if known.
        override: The user's `--crs`.

    Raises:
        InputError: If `override` is unknown, or its scale error exceeds `MAX_SCALE_ERROR`.
    """
    if override is not None:
        return _validate_crs_override(override, lon, lat)
    if preferred is not None and compute_scale_error(preferred, lon, lat) <= PREFERRED_SCALE_ERROR:
        return preferred.to_2d()
    zone = int((np.median(np.asarray(lon)) + 180) // 6) % 60 + 1
    return CRS.from_epsg((32600 if np.median(np.asarray(lat)) >= 0 else 32700) + zone)


def compute_scale_error(crs: CRS, lon: ArrayLike, lat: ArrayLike) -> float:
    """Return the largest scale error at `lon`, `lat` (degrees). Infinite unless `crs` is in metres."""
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        return np.inf
    azimuths = np.array([0.0, 45.0, 90.0, 135.0])
    lons, lats, bearings = (a.ravel() for a in np.broadcast_arrays(np.c_[lon], np.c_[lat], azimuths))
    probe_lonlat = Geod(ellps="WGS84").fwd(lons, lats, bearings, np.full(len(lons), _PROBE_M))[:2]
    xy = from_lonlat(crs, np.r_[lons, probe_lonlat[0]], np.r_[lats, probe_lonlat[1]])
    if not np.isfinite(xy).all():
        return np.inf
    lengths_m = np.linalg.norm(xy[: len(lons)] - xy[len(lons) :], axis=1)
    return float(np.abs(lengths_m / _PROBE_M - 1).max())


def is_in_area_of_use(crs: CRS, lon: ArrayLike, lat: ArrayLike) -> bool:
    """Return whether at least half of the positions `lon`, `lat` (degrees) are in or near the CRS's area."""
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width_deg = east - west + 360 * (east < west) + 2 * _MARGIN_DEG[0]
    lons, lats = np.asarray(lon, float), np.asarray(lat, float)
    with np.errstate(invalid="ignore"):
        inside = (lons - west + _MARGIN_DEG[0]) % 360 <= width_deg
    inside &= (lats >= max(south - _MARGIN_DEG[1], -90)) & (lats <= min(north + _MARGIN_DEG[1], 90))
    return bool(inside.mean() >= 0.5)


def are_axes_swapped(crs: CRS, lon: ArrayLike, lat: ArrayLike) -> bool:
    """Return whether `lon` and `lat` (degrees) are in the area of use of `crs` only when exchanged."""
    return not is_in_area_of_use(crs, lon, lat) and is_in_area_of_use(crs, lat, lon)


def explain_crs_mismatch(crs: CRS, xy: Array) -> str | None:
    """Return why the (N, 2) eastings and northings `xy` cannot be in `crs`, or None if they can."""
    if not crs.is_projected:
        return None
    if (np.abs(xy) <= 180).all():
        return f"its coordinates look like degrees, not like {crs.name}"
    xy = xy[:: 1 + len(xy) // _SAMPLE_COUNT]
    if is_in_area_of_use(crs, *to_lonlat(crs, xy).T):
        return None
    if is_in_area_of_use(crs, *to_lonlat(crs, xy[:, ::-1]).T):
        return f"its easting and northing look swapped for {crs.name}"
    return f"its coordinates lie far outside {crs.name}"


def from_lonlat(crs: CRS, lon: ArrayLike, lat: ArrayLike) -> Array:
    """Convert (N,) WGS 84 `lon` and `lat` in degrees to (N, 2) easting and northing in `crs`."""
    return _transform_points(WGS84, crs, np.c_[lon, lat])


def to_lonlat(crs: CRS, xy: Array) -> Array:
    """Convert (N, 2) easting and northing in `crs` to (N, 2) WGS 84 longitude and latitude in degrees."""
    return _transform_points(crs, WGS84, xy)


@lru_cache(maxsize=16)
def _create_transformer(source: CRS, target: CRS) -> Transformer:
    """Cached, because the search of the PROJ database takes far longer than converting a point."""
    return Transformer.from_crs(source, target, always_xy=True)


def _transform_points(source: CRS, target: CRS, xy: Array) -> Array:
    transformer = _create_transformer(source, target)
    return np.column_stack(transformer.transform(xy[:, 0].tolist(), xy[:, 1].tolist()))


def parse_crs(text: str) -> CRS:
    """Return the 2D CRS that the option value `text` names, or raise `InputError`."""
    try:
        return CRS.from_user_input(text).to_2d()
    except CRSError as error:
        raise InputError(f"--crs {text:.80}: no such coordinate system. Write it like EPSG:25832.") from error


def _validate_crs_override(text: str, lon: ArrayLike, lat: ArrayLike) -> CRS:
    crs = parse_crs(text)
    error = compute_scale_error(crs, lon, lat)
    if error > MAX_SCALE_ERROR:
        cause = f"distorts lengths here by {error:.0%}" if np.isfinite(error) else "is not a grid in metres"
        raise InputError(
            f"--crs {text}: {crs.name} {cause}. "
            f"Leave the option out, or use a local grid such as {choose_crs(lon, lat).to_string()}."
        )
    return crs
