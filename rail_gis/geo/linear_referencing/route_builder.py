"""Construction of routes from a file of centrelines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing import route_reader
from rail_gis.geo.linear_referencing.calibration import (
    ChainageCalibration,
    LinePart,
    find_conflicting_ranges,
    infer_m_unit,
    normalize_sections,
    select_distinct_lines,
)
from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.geo.linear_referencing.km_posts import KmPost
from rail_gis.geo.linear_referencing.line_merging import (
    ALONGSIDE_M,
    Centreline,
    find_hook_free_slice,
    merge_line_parts,
)
from rail_gis.geo.linear_referencing.notation import Address, parse_address
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.geo.linear_referencing.post_routes import (
    assign_posts,
    build_routes_from_posts,
    calibrate_route_by_posts,
)
from rail_gis.geo.linear_referencing.route import Basis, Route
from rail_gis.geo.linear_referencing.route_sources import (
    RouteBuildResult,
    RouteSources,
    create_build_result,
    parse_km_field,
    select_notation,
)
from rail_gis.geo.linear_referencing.row_calibration import ROW_TOLERANCE_M, calibrate_by_rows
from rail_gis.geo.linear_referencing.tracks import find_tracks
from rail_gis.progress import Progress, ignore_progress

_MIN_LINE_LENGTH_M = 0.05
_MAX_OFF_ROUTE_FRACTION = (
    0.2  # of the centreline's length, before unnamed lines are taken to be several routes
)
_MAX_START_KM = 10_000
_SAMPLE_FRACTIONS = np.linspace(0.1, 0.9, 5)


def build_routes(
    sources: RouteSources, crs: CRS | str | None = None, progress: Progress = ignore_progress
) -> RouteBuildResult:
    """Build every route of `sources`.

    Args:
        sources: The files and the options for reading them.
        crs: The CRS of an existing inventory, the text of the user's `--crs`, or None to choose one.
        progress: Called after each route.

    Raises:
        InputError: If the input is invalid or yields no route.
    """
    if sources.start_km is not None and (sources.posts or sources.from_field or sources.to_field):
        raise InputError("--start-km is for a line without km. Leave it out with --posts or --from-field.")
    try:
        lines = route_reader.read_lines(sources.lines, sources.layer, sources.crs)
    except route_reader.NoGeometryError:
        if (post_result := build_routes_from_posts(sources, crs)) is None:
            raise
        return post_result
    if sources.km_field and not sources.posts:
        raise InputError("--km-field names a field of the km posts. Add --posts FILE.")
    result = create_build_result(sources.lines, route_reader.select_geometries(lines, 1), crs)
    id_field = route_reader.find_field(sources.lines, lines, sources.id_field, route_reader.ID_FIELDS)
    parts = _read_line_parts(sources, lines, id_field, result)
    posts = assign_posts(sources, sources.posts, parts, result) if sources.posts else {}
    for done, (route_id, route_parts) in enumerate(parts.items(), 1):
        _add_route(sources, route_id, route_parts, posts.get(route_id, []), id_field is not None, result)
        progress("routes", done, len(parts))
    if sources.posts and not any(route.basis == "posts" for route in result.routes):
        raise InputError(
            f"{sources.posts}: no two posts agree with the length of line between them. If they are in "
            "metres or miles, give --unit; else check --km-field, and that they stand by these lines."
        )
    if not result.routes:
        raise InputError(
            f"{sources.lines}: {result.warnings[-1]}. If the values are in metres or miles, give --unit. "
            "If the line was clipped, correct its km, or measure it from --start-km. "
            "Swapped longitude and latitude also change its length."
        )
    return result


def _read_line_parts(
    sources: RouteSources, lines: gpd.GeoDataFrame, id_field: str | None, result: RouteBuildResult
) -> dict[str, list[LinePart]]:
    """Return the usable lines by route ID, in the CRS of `result`. Warn of the others in `result`."""
    path = sources.lines
    route_ids = route_reader.read_text_column(lines, id_field) if id_field else [path.stem] * len(lines)
    track_field = route_reader.find_field(path, lines, sources.track_field, route_reader.TRACK_FIELDS)
    tracks = route_reader.read_text_column(lines, track_field)
    if track_field and track_field.casefold() == "richtung":  # its 0 is the centreline of both tracks
        tracks = ["" if track == "0" else track for track in tracks]
    starts, ends = _read_km_ranges(sources, lines)
    jumps = route_reader.read_text_column(
        lines, route_reader.find_field(path, lines, None, ["kmspru_typ_anf", "kmspru_typ"])
    )
    parts, causes = defaultdict(list), {}
    for i, (source_line, line) in enumerate(
        zip(lines.geometry, lines.geometry.to_crs(result.crs), strict=True)
    ):
        if cause := _describe_unusable_geometry(line):
            if starts[i] and ends[i]:
                causes[route_ids[i], f"{starts[i]} to {ends[i]}"] = cause
            continue
        xy = shapely.get_coordinates(line)
        vertices = find_hook_free_slice(xy)
        if (hook_m := np.linalg.norm(xy[[0, -1]] - xy[vertices][[0, -1]], axis=1).max()) > ROW_TOLERANCE_M:
            row = f"km {starts[i]} to {ends[i]}" if starts[i] and ends[i] else "a line"
            result.warnings.append(
                f"route {route_ids[i]}: {row} doubles back at one end, "
                f"and that hook of {hook_m:.0f} m is cut off"
            )
        xy, xym = (
            xy[vertices],
            np.c_[xy, shapely.get_coordinates(source_line, include_m=True)[:, 2]][vertices],
        )
        xym = xym[np.abs(xym[:, 2]) < 1e12]  # a shapefile marks a missing M with a huge number
        opens = jumps[i].endswith("ngenanfang")
        part = LinePart(Polyline(xy), tracks[i], starts[i], ends[i], opens, xym if len(xym) > 1 else None)
        for route_id in route_ids[i].split(";"):
            parts[route_id.strip()].append(part)
    result.warnings += [
        f"route {route_id}: km {km_range} is left out: {cause}"
        for (route_id, km_range), cause in causes.items()
        if not any(f"{part.start} to {part.end}" == km_range for part in parts.get(route_id, []))
    ]
    if unnamed := parts.pop("", None):
        result.warnings.append(f"{len(unnamed)} lines with no {id_field} are left out")
    if not parts:
        raise InputError(f"{path} has no line with both a length and a route ID. Check it, and --id-field.")
    return dict(sorted(parts.items()))


def _describe_unusable_geometry(geometry: shapely.Geometry | None) -> str | None:
    if geometry is None or geometry.is_empty:
        return "its geometry is empty or invalid"
    if shapely.get_dimensions(geometry) != 1:
        return f"its geometry is a {geometry.geom_type}, not a line"
    if not np.isfinite(geometry.length):
        return "its coordinates are not finite in the inventory's CRS"
    return None if geometry.length > _MIN_LINE_LENGTH_M else "its line has no length"


def _read_km_ranges(sources: RouteSources, lines: gpd.GeoDataFrame) -> list[list[Address | None]]:
    """Return the addresses at the lines' starts, and those at their ends."""
    fields = (sources.from_field, route_reader.FROM_FIELDS), (sources.to_field, route_reader.TO_FIELDS)
    names = [
        route_reader.find_field(sources.lines, lines, name, default_names) for name, default_names in fields
    ]
    if sources.start_km is not None or not any(names):
        return [[None] * len(lines)] * 2
    if not all(names):
        raise InputError(f"{sources.lines}: only one end's km was found. Give --from-field and --to-field.")
    try:
        columns = [
            [parse_km_field(t, sources.unit) if t else None for t in route_reader.read_text_column(lines, n)]
            for n in names
        ]
    except InputError as error:
        raise InputError(f"{sources.lines}, field {names[0]} or {names[1]}: {error}.") from error
    if str(names[0]).casefold().startswith("pk"):  # a point kilométrique is written 12+345, however stored
        return [
            [replace(a, notation="12+345") if a and a.notation == "12.345" else a for a in c] for c in columns
        ]
    return columns


def _check_off_route_lines(
    sources: RouteSources, centreline: Centreline, parts: Sequence[LinePart], has_route_ids: bool
) -> list[str]:
    """Return a note on the length of line that is neither on `centreline` nor one of its tracks.

    Raises:
        InputError: If the file has no route IDs and much of it is off the centreline.
    """
    off_route_m = 0.0
    for part in parts:
        offset_m = centreline.compute_lateral_distance_m(
            part.line.measure_to_point(_SAMPLE_FRACTIONS * part.line.end_m)
        )
        off_route_m += (np.isinf(offset_m) if part.track else offset_m > ALONGSIDE_M).mean() * part.line.end_m
    if not has_route_ids and off_route_m > _MAX_OFF_ROUTE_FRACTION * centreline.line.end_m:
        raise InputError(
            f"{sources.lines} holds several routes. Name the field of their IDs with --id-field."
        )
    return [f"{off_route_m:.0f} m of line off its centreline are left out"] if off_route_m >= 1 else []


def _add_route(
    sources: RouteSources,
    route_id: str,
    parts: Sequence[LinePart],
    posts: Sequence[KmPost],
    has_route_ids: bool,
    result: RouteBuildResult,
) -> None:
    """Calibrate by the first source that the route has: posts, fields, M values, length."""
    distinct, ranks = select_distinct_lines(parts)
    centreline = merge_line_parts([part.line for part in distinct], ranks)
    basis: Basis = "posts"
    calibration, notation = (
        ChainageCalibration(centreline, [], []),
        select_notation(post.address for post in posts),
    )
    if posts:
        calibration = calibrate_route_by_posts(route_id, centreline, posts, result)
    if not calibration.sections:
        if addresses := [end for p in parts if p.start and p.end for end in (p.start, p.end)]:
            basis, notation = "fields", select_notation(addresses)
            calibration = calibrate_by_rows(centreline, parts, notation)
            calibration.notes.extend(find_conflicting_ranges(parts))
        elif sources.start_km is None and (inferred := infer_m_unit(parts)):
            unit = sources.unit or inferred
            basis, notation = "m_values", parse_address(0, unit).notation
            calibration = calibrate_by_rows(centreline, parts, notation, unit)
        else:
            basis, start = "length", parse_address(sources.start_km or 0, sources.unit or "km")
            if abs(start.km) > _MAX_START_KM:
                raise InputError(
                    f"--start-km {sources.start_km} looks like metres. Give km, or add --unit m."
                )
            section = Section(0.0, centreline.line.end_m, start.km, start.km + centreline.line.end_m / 1000)
            calibration, notation = (
                ChainageCalibration(centreline, normalize_sections(centreline, [section]), []),
                start.notation,
            )
    notes = [
        *_check_off_route_lines(sources, calibration.centreline, distinct, has_route_ids),
        *calibration.notes,
    ]
    result.warnings += [f"route {route_id}: {note}" for note in notes]
    if calibration.sections:
        chainage, tracks = (
            Chainage(calibration.sections, notation),
            find_tracks(calibration.centreline, parts),
        )
        result.routes.append(
            Route(route_id, result.crs, calibration.centreline.line, chainage, basis, tracks)
        )
    elif not calibration.notes:
        result.warnings.append(f"route {route_id} is left out: its km do not change along it")
