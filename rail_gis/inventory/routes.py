"""Route operations on an inventory: load routes, and convert between chainage and coordinates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rail_gis.errors import InputError, InventoryError
from rail_gis.geo.crs import from_lonlat, to_lonlat
from rail_gis.geo.linear_referencing.chainage import MEASURE_TOLERANCE_M
from rail_gis.geo.linear_referencing.notation import Unit
from rail_gis.geo.linear_referencing.route import Route, compute_addresses
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_lookup import resolve_route
from rail_gis.geo.linear_referencing.route_sources import RejectedPost, RouteSources
from rail_gis.inventory.repository import read_inventory_crs, read_routes, resolve_inventory_crs, store_routes
from rail_gis.progress import Progress, ignore_progress

_MAX_OFFSET_M = 1000.0
_MIN_GAUGE_MM, _MAX_GAUGE_MM = 300, 3000


@dataclass(frozen=True)
class LoadedRoute:
    """The summary of one stored route.

    Attributes:
        route: The route's ID.
        km_from: The chainage at its start, in the route's notation.
        km_to: The chainage at its end.
        length_m: The centreline's length, without gaps.
        basis: The source of the chainage: `fields`, `m_values`, `posts` or `length`.
        jumps: The number of km jumps.
        holes: The number of gaps in the centreline.
        tracks: The names of the tracks that have a line of their own.
    """

    route: str
    km_from: str
    km_to: str
    length_m: float
    basis: str
    jumps: int
    holes: int
    tracks: list[str]


@dataclass(frozen=True)
class RoutesResult:
    """The result of `load_routes`.

    Attributes:
        inventory: The inventory's path.
        crs: The inventory's CRS, such as `EPSG:25832`.
        routes: The stored routes.
        rejected_posts: The km posts that were not used, each with the reason.
        warnings: Messages about lines that were left out or adjusted.
    """

    inventory: str
    crs: str
    routes: list[LoadedRoute]
    rejected_posts: list[RejectedPost]
    warnings: list[str]


@dataclass(frozen=True)
class Location:
    """The result of `locate`.

    Attributes:
        route: The route's ID.
        km: The chainage in km.
        km_text: The chainage in the route's notation.
        lon: WGS 84 longitude in degrees: of the input position, or of the centreline at the input km.
        lat: WGS 84 latitude in degrees.
        offset_m: The distance from the centreline, positive to the right when facing increasing km.
        measure_m: The length along the centreline from the route's start.
        basis: The source of the chainage. With `length`, it is only counted along the line.
    """

    route: str
    km: float
    km_text: str
    lon: float
    lat: float
    offset_m: float
    measure_m: float
    basis: str


def load_routes(
    lines: Path | str,
    inventory: Path | str,
    *,
    posts: Path | str | None = None,
    layer: str | None = None,
    id_field: str | None = None,
    from_field: str | None = None,
    to_field: str | None = None,
    km_field: str | None = None,
    track_field: str | None = None,
    start_km: str | float | None = None,
    unit: Unit | None = None,
    crs: str | None = None,
    gauge_mm: float | None = None,
    progress: Progress = ignore_progress,
) -> RoutesResult:
    """Store a file's routes in an inventory, replacing routes with the same IDs.

    Fields that are not named are detected by their common names.

    Args:
        lines: A vector or LandXML file of centrelines, or a file of km posts only.
        inventory: The GeoPackage, which is created if it does not exist.
        posts: A file of km posts that calibrate the chainage.
        layer: The layer of `lines` to read, if it has several.
        id_field: The field with the route's ID.
        from_field: The field with the km at each line's start.
        to_field: The field with the km at each line's end.
        km_field: The field of `posts` with the km.
        track_field: The field with the track's name.
        start_km: The km at the start of a line that has no chainage of its own.
        unit: The unit of chainage values that are plain numbers.
        crs: The CRS of files that state none; otherwise the CRS of a new inventory.
        gauge_mm: The track gauge of these routes in millimetres. By default a replaced route keeps its
            gauge, and a new route has standard gauge.
        progress: Called with the stage, the completed count and the total count.

    Returns:
        A summary of each route, the rejected km posts and the warnings.

    Raises:
        InputError: If a file or an option is invalid, or no route can be built.
    """
    if gauge_mm is not None and not _MIN_GAUGE_MM <= gauge_mm <= _MAX_GAUGE_MM:
        raise InputError(
            f"--gauge-mm {gauge_mm:g} is outside {_MIN_GAUGE_MM} to {_MAX_GAUGE_MM}. "
            "Give the track gauge in millimetres, such as 1000 or 1668."
        )
    inventory_crs = read_inventory_crs(Path(inventory))
    sources = RouteSources(
        lines=Path(lines),
        posts=Path(posts) if posts else None,
        layer=layer,
        id_field=id_field,
        from_field=from_field,
        to_field=to_field,
        km_field=km_field,
        track_field=track_field,
        start_km=start_km,
        unit=unit,
        crs=crs,
    )
    result = build_routes(sources, inventory_crs or crs, progress)
    if not result.crs_assigned:
        resolve_inventory_crs(Path(inventory), crs)
    stored_gauges = {route.route_id: route.gauge_mm for route in read_routes(Path(inventory))}
    routes = [
        replace(route, gauge_mm=gauge_mm or stored_gauges.get(route.route_id)) for route in result.routes
    ]
    store_routes(Path(inventory), routes)
    summaries = [_summarize_route(route) for route in routes]
    return RoutesResult(
        str(inventory), result.crs.to_string(), summaries, result.rejected_posts, result.warnings
    )


def locate(
    inventory: Path | str,
    route: str,
    *,
    km: str | float | None = None,
    lonlat: tuple[float, float] | None = None,
    unit: Unit | None = None,
) -> Location:
    """Convert a chainage on a route to coordinates, or coordinates to a chainage.

    Args:
        inventory: The GeoPackage.
        route: The route's ID.
        km: A chainage, such as `12.345` or `"12+345"`. Pass either this or `lonlat`.
        lonlat: WGS 84 longitude and latitude in degrees, within 1 km of the route.
        unit: The unit of `km` if it is a plain number.

    Returns:
        The position, in both forms.

    Raises:
        InputError: If the route is unknown, or the position is not on it.
    """
    resolved = find_route(Path(inventory), route)
    if km is not None and lonlat is None:
        measure_m, offset_m = resolved.parse_measure(km, unit), 0.0
        lon, lat = to_lonlat(resolved.crs, resolved.measure_to_point(measure_m))[0].tolist()
    elif lonlat is not None and km is None:
        (lon, lat), (measure_m, offset_m) = lonlat, _project_onto_route(resolved, *lonlat)
    else:
        raise InputError("Give either --km or --lonlat.")
    return Location(
        resolved.route_id,
        round(float(resolved.measure_to_km(measure_m)[0]), 6),
        resolved.measure_to_km_text(measure_m)[0],
        round(lon, 8),
        round(lat, 8),
        round(offset_m, 3),
        round(measure_m, 3),
        resolved.basis,
    )


def find_route(inventory: Path, route_id: str | None) -> Route:
    """Read the route of `inventory` that `resolve_route` selects for `route_id`."""
    if read_inventory_crs(inventory) is None:
        raise InventoryError(
            f"{inventory}: no such inventory. Make it with: rail-gis route LINES -o {inventory}"
        )
    return resolve_route(read_routes(inventory), route_id, inventory)


def _project_onto_route(route: Route, lon: float, lat: float) -> tuple[float, float]:
    """Return the measure and the offset in metres."""
    addresses = compute_addresses([route], from_lonlat(route.crs, [lon, lat], [lat, lon]), _MAX_OFFSET_M)
    (measure_m, offset_m), (swapped_measure_m, _) = addresses[["measure_m", "offset_m"]].to_numpy().tolist()
    if np.isnan(measure_m):
        remedy = (
            "Give the longitude first"
            if np.isfinite(swapped_measure_m)
            else "Check the route and the position"
        )
        raise InputError(f"{lon} {lat} is not within 1 km of route {route.route_id}. {remedy}.")
    return measure_m, offset_m


def _summarize_route(route: Route) -> LoadedRoute:
    sections, breaks = route.chainage.sections, route.chainage.list_breaks()
    km_from, km_to = route.measure_to_km_text([sections[0].from_m, sections[-1].to_m])
    gap_count = int(sum(after.from_m - before.to_m > MEASURE_TOLERANCE_M for before, after in breaks))
    length_m = round(float(sum(section.to_m - section.from_m for section in sections)), 1)
    tracks = sorted({track.name for track in route.tracks})
    return LoadedRoute(
        route.route_id, km_from, km_to, length_m, route.basis, len(breaks) - gap_count, gap_count, tracks
    )
