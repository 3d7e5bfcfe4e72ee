"""Use of a file of km posts: to calibrate centrelines, or to build routes without any."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing import route_reader
from rail_gis.geo.linear_referencing.calibration import (
    ChainageCalibration,
    LinePart,
    normalize_sections,
)
from rail_gis.geo.linear_referencing.chainage import Chainage
from rail_gis.geo.linear_referencing.km_posts import KmPost, calibrate_by_posts
from rail_gis.geo.linear_referencing.line_merging import (
    ALONGSIDE_M,
    Centreline,
    append_line,
)
from rail_gis.geo.linear_referencing.post_lines import interpolate_lines
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.linear_referencing.route_sources import (
    RouteBuildResult,
    RouteSources,
    create_build_result,
    parse_km_field,
    select_notation,
)


def build_routes_from_posts(sources: RouteSources, crs: CRS | str | None) -> RouteBuildResult | None:
    """Build routes along splines through the points of `sources.lines`; None unless they have a km field."""
    path = sources.lines
    if sources.posts not in (None, path):
        return None
    try:
        points = route_reader.read_posts(path, sources.km_field, sources.id_field, sources.crs)
    except route_reader.NoGeometryError:
        return None
    if route_reader.find_field(path, points, sources.km_field, route_reader.KM_FIELDS) is None:
        return None
    result, posts = create_build_result(path, points, crs), defaultdict(list)
    for route_id, post in _parse_posts(sources, path, points.to_crs(result.crs), result):
        posts[route_id or path.stem].append(post)
    for route_id, route_posts in sorted(posts.items()):
        lines, accuracy_m = interpolate_lines(route_posts)
        if not lines:
            result.warnings.append(
                f"route {route_id} is left out: no two posts within 2 km agree with their distance"
            )
            continue
        centreline = reduce(append_line, lines[1:], Centreline(lines[0], []))
        is_near = shapely.dwithin(
            shapely.multilinestrings([shapely.linestrings(line.xy) for line in lines]),
            shapely.points([post.xy for post in route_posts]),
            ALONGSIDE_M,
        )
        for post in compress(route_posts, ~is_near):
            result.reject_post(
                route_id, post.text, post.xy, "its position contradicts the km of the other posts"
            )
        near_posts = list(compress(route_posts, is_near))
        calibration = calibrate_route_by_posts(route_id, centreline, near_posts, result)
        messages = [
            f"its line is interpolated between posts and may be {accuracy_m:.0f} m off, "
            "which widens its assets' accuracy_m",
            *calibration.notes,
        ]
        result.warnings += [f"route {route_id}: {note}" for note in messages]
        if calibration.sections:
            chainage = Chainage(calibration.sections, select_notation(post.address for post in near_posts))
            line = calibration.centreline.line
            result.routes.append(Route(route_id, result.crs, line, chainage, "posts", accuracy_m=accuracy_m))
    if not result.routes:
        raise InputError(
            f"{path}: no two posts within 2 km agree with their distance. If they are in metres or "
            "miles, give --unit; else check --km-field and --id-field, or give centrelines."
        )
    return result


def assign_posts(
    sources: RouteSources, path: Path, parts: dict[str, list[LinePart]], result: RouteBuildResult
) -> dict[str, list[KmPost]]:
    """Return the posts by route ID: that which each names, else that of the nearest line."""
    frame = route_reader.read_posts(path, sources.km_field, sources.id_field, sources.crs)
    route_ids = [route_id for route_id, route_parts in parts.items() for _ in route_parts]
    tree = shapely.STRtree(
        [shapely.linestrings(part.line.xy) for route_parts in parts.values() for part in route_parts]
    )
    _check_axis_order(path, frame, tree, result.crs)
    posts = defaultdict(list)
    for named_route_id, post in _parse_posts(sources, path, frame.to_crs(result.crs), result):
        point = shapely.points(post.xy)
        near = tree.query(point, "dwithin", ALONGSIDE_M)
        nearest_first = [
            route_ids[n] for n in near[np.argsort(shapely.distance(tree.geometries[near], point))]
        ]
        if candidates := [
            route_id
            for route_id in nearest_first
            if named_route_id not in parts or route_id == named_route_id
        ]:
            posts[candidates[0]].append(post)
        else:
            result.reject_post(
                None, post.text, post.xy, f"no line of its route is within {ALONGSIDE_M:.0f} m"
            )
    return posts


def calibrate_route_by_posts(
    route_id: str, centreline: Centreline, posts: Sequence[KmPost], result: RouteBuildResult
) -> ChainageCalibration:
    """Return the calibration with normalized sections, and add the rejected posts to `result`."""
    calibration, rejected = calibrate_by_posts(centreline, posts)
    for post, reason in rejected:
        result.reject_post(route_id, post.text, post.xy, reason)
    return replace(
        calibration,
        sections=normalize_sections(
            calibration.centreline, calibration.sections, select_notation(p.address for p in posts)
        ),
    )


def _parse_posts(
    sources: RouteSources, path: Path, frame: gpd.GeoDataFrame, result: RouteBuildResult
) -> Iterator[tuple[str, KmPost]]:
    """Yield each post of `frame` with the route ID that it names, or "". Unreadable posts are rejected."""
    km_field = route_reader.find_field(path, frame, sources.km_field, route_reader.KM_FIELDS)
    if km_field is None:
        raise InputError(f"{path}: found no field with the posts' km. Name it with --km-field.")
    unit = sources.unit or ("miles.yards" if km_field.casefold() == "waymark_va" else None)
    id_fields = [(sources.id_field or "").casefold(), *route_reader.ID_FIELDS]
    columns = (
        route_reader.read_text_column(frame, route_reader.find_field(path, frame, None, names))
        for names in ([km_field.casefold()], [f"{km_field.casefold()}:exact"], id_fields, ["m_system"])
    )
    for point, rounded, exact, route_id, system in zip(frame.geometry, *columns, strict=True):
        for text in (exact or rounded).split(";"):
            try:  # Network Rail's M_SYSTEM is M for miles and K for km
                address = parse_km_field(text.strip(), "km" if system.casefold() == "k" else unit)
            except InputError as error:
                result.reject_post(
                    route_id or None, text, (point.x, point.y), str(error) if text else "it has no km"
                )
            else:
                yield route_id, KmPost(text, address, (point.x, point.y))


def _check_axis_order(path: Path, posts: gpd.GeoDataFrame, lines: shapely.STRtree, crs: CRS) -> None:
    """Raise `InputError` if more posts are near the lines with their x and y swapped."""

    def count_near_lines(points: gpd.GeoSeries) -> int:
        projected = points.to_crs(crs)
        projected = projected[np.isfinite(projected.x + projected.y)]
        return len(set(lines.query(projected.to_numpy(), "dwithin", ALONGSIDE_M)[0]))

    if count_near_lines(posts.geometry.transform(np.fliplr)) > count_near_lines(posts.geometry):
        axes = "longitude and latitude" if posts.crs.is_geographic else "easting and northing"
        raise InputError(f"{path}: {axes} are swapped, here or in the lines. Swap them back.")
