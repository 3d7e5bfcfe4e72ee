"""The inputs and the result of building routes, shared by the readers of lines and of km posts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.crs import (
    PREFERRED_SCALE_ERROR,
    are_axes_swapped,
    choose_crs,
    compute_scale_error,
    parse_crs,
    to_lonlat,
)
from rail_gis.geo.linear_referencing.notation import Address, Notation, Unit, parse_address
from rail_gis.geo.linear_referencing.route import Route

_MIN_DB_INTEGER = 50_000_000


@dataclass(frozen=True)
class RouteSources:
    """The input files, and options as in `load_routes`."""

    lines: Path
    posts: Path | None = None
    layer: str | None = None
    id_field: str | None = None
    from_field: str | None = None
    to_field: str | None = None
    km_field: str | None = None
    track_field: str | None = None
    start_km: str | float | None = None
    unit: Unit | None = None
    crs: str | None = None  # of files that state none


@dataclass(frozen=True)
class RejectedPost:
    """A km post that was not used.

    Attributes:
        route: The route's ID, if known.
        km_text: The post's km as the file has it.
        lon: WGS 84 longitude in degrees.
        lat: WGS 84 latitude in degrees.
        reason: Why it was rejected.
    """

    route: str | None
    km_text: str
    lon: float
    lat: float
    reason: str


@dataclass
class RouteBuildResult:
    crs: CRS
    routes: list[Route] = field(default_factory=list)
    rejected_posts: list[RejectedPost] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    crs_assigned: bool = False  # `RouteSources.crs` was taken as the input's CRS

    def reject_post(self, route_id: str | None, text: str, xy: tuple[float, float], reason: str) -> None:
        lon, lat = to_lonlat(self.crs, np.array([xy]))[0].round(7).tolist()
        self.rejected_posts.append(RejectedPost(route_id, text, lon, lat, reason))


def create_build_result(path: Path, lines: gpd.GeoDataFrame, crs: CRS | str | None) -> RouteBuildResult:
    """Return an empty result in the CRS that suits `lines`. `crs` is as in `build_routes`."""
    xy = shapely.get_coordinates(lines.geometry.to_numpy())
    if (crs_assigned := bool(lines.attrs.get("crs_assigned"))) and isinstance(crs, str):
        crs = None  # the option describes the input, which may be in feet or degrees
    lon, lat = to_lonlat(lines.crs, xy[:: 1 + len(xy) // 2000]).T
    if crs is not None and are_axes_swapped(
        grid := crs if isinstance(crs, CRS) else parse_crs(crs), lon, lat
    ):
        raise InputError(
            f"{path}: its longitude and latitude look swapped, as it lies far outside {grid.name}. "
            "Swap them back, for example with QGIS's Swap X and Y coordinates."
        )
    result = RouteBuildResult(crs if isinstance(crs, CRS) else choose_crs(lon, lat, lines.crs, crs))
    result.crs_assigned = crs_assigned
    if (error := compute_scale_error(result.crs, lon, lat)) > PREFERRED_SCALE_ERROR:
        result.warnings.append(
            f"lengths in {result.crs.name} are up to {error:.2%} off along these lines; "
            "a new inventory with --crs, or one for each region, would be truer"
        )
    return result


def parse_km_field(text: str, unit: Unit | None) -> Address:
    """Parse a field's value. Without `unit`, a number is in km unless it is a Deutsche Bahn integer."""
    return parse_address(text, unit or ("db" if text.isdecimal() and float(text) > _MIN_DB_INTEGER else "km"))


def select_notation(addresses: Iterable[Address]) -> Notation:
    """Return the most frequent notation of `addresses`."""
    counts = Counter(address.notation for address in addresses)
    return max(counts, key=counts.__getitem__, default="12.345")
