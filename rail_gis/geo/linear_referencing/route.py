"""A route: its centreline, its chainage and, where known, its tracks.

The measure is the length in metres along the centreline from its start, and increases with km. Offsets are
positive to the right, facing increasing km. Undefined values are NaN, or None for text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.chainage import Chainage, Section, select_unique_measure
from rail_gis.geo.linear_referencing.notation import Unit, get_default_unit, parse_address
from rail_gis.geo.linear_referencing.polyline import Polyline, compute_cumulative_lengths

Basis = Literal["fields", "m_values", "posts", "length"]

NEAR_ROUTE_M = 100.0
STANDARD_GAUGE_MM = 1435
STANDARD_RAIL_OFFSET_M = 0.75  # half the gauge plus half the width of a rail head
_ON_TRACK_M = 1.5  # under half the spacing of two tracks
_TRACK_STEP_M = 5.0
_MIN_METRE_LIKE_KM = 100

ROUTE_FIELDS: dict[str, tuple[type, str]] = {
    "route": (str, "The route's ID."),
    "track": (str, "The track that this line draws. NULL on the route's centreline, which carries the km."),
    "km_from": (float, "Km at the line's start."),
    "km_to": (float, "Km at the line's end. Where the next section starts at another km, km jumps."),
    "measure_from_m": (float, "Length along the centreline, from the route's start to the line's start."),
    "measure_to_m": (float, "Length along the centreline, from the route's start to the line's end."),
    "overlength_km": (float, "In an over-length, the post that the metres count from."),
    "basis": (str, "The km's source: fields, m_values, posts, or length for a bare line."),
    "notation": (str, "How the route's chainage is written, by example."),
    "gauge_mm": (float, "Track gauge in millimetres. NULL is standard gauge, 1435."),
    "accuracy_m": (float, "Estimated lateral error of a centreline interpolated between posts; else NULL."),
}
"""The `routes` layer's fields, as name -> (type, meaning). Each row is a 2D LineString."""


@dataclass(frozen=True, eq=False)
class Track:
    """One continuous line of a track, directed towards increasing km."""

    name: str
    xy: Array


@dataclass(frozen=True, eq=False)
class Route:
    """A reference line with its chainage.

    `gauge_mm` is None for standard gauge. `accuracy_m` is None unless the centreline is interpolated between
    km posts.
    """

    route_id: str
    crs: CRS
    centreline: Polyline
    chainage: Chainage
    basis: Basis = "fields"
    tracks: list[Track] = field(default_factory=list)
    gauge_mm: float | None = None
    accuracy_m: float | None = None

    @classmethod
    def from_line(cls, route_id: str, crs: CRS, xy: ArrayLike, km_from: float = 0.0) -> Route:
        """Create a route along (N, 2) vertices, with km counted by length from `km_from`."""
        centreline = Polyline(np.asarray(xy, float))
        chainage = Chainage([Section(0.0, centreline.end_m, km_from, km_from + centreline.end_m / 1000)])
        return cls(route_id, crs, centreline, chainage, "length")

    @property
    def length_m(self) -> float:
        return self.centreline.end_m

    @property
    def rail_offset_m(self) -> float:
        """The distance from a track's centre to the centre of each rail head: 0.75 at standard gauge."""
        return STANDARD_RAIL_OFFSET_M + ((self.gauge_mm or STANDARD_GAUGE_MM) - STANDARD_GAUGE_MM) / 2000

    @property
    def rail_offsets_m(self) -> dict[str, float]:
        """The offset of the `left` and the `right` rail's centre from the centre of its track."""
        return {"left": -self.rail_offset_m, "right": self.rail_offset_m}

    def add_centreline_error(self, accuracy_m: ArrayLike) -> Array:
        """Return the position errors `accuracy_m` combined with the centreline's own, in metres."""
        return np.asarray(np.hypot(accuracy_m, self.accuracy_m or 0.0))

    def km_to_measure(self, km: ArrayLike) -> Array:
        """Return (N,) measures: NaN for a km that the route lacks or has twice."""
        return select_unique_measure(self.chainage.km_to_measures(km))

    def measure_to_km(self, measure_m: ArrayLike) -> Array:
        """Return (N,) km: NaN past the ends and in gaps. At a jump, the km after it."""
        return self.chainage.measure_to_km(measure_m)

    def measure_to_km_text(self, measure_m: ArrayLike) -> Array:
        """Return (N,) addresses in the route's notation. Unlike km, they are unique in an over-length."""
        return self.chainage.measure_to_km_text(measure_m)

    def measure_to_point(self, measure_m: ArrayLike, offset_m: ArrayLike = 0.0) -> Array:
        """Return (N, 2) coordinates. The centreline is extrapolated past its ends and across gaps."""
        return self.centreline.measure_to_point(measure_m, offset_m)

    def extract_line(self, from_m: float, to_m: float, offset_m: float = 0.0) -> Any:
        """Return the shapely LineString from `from_m` to `to_m`, at the lateral offset `offset_m`."""
        return self.centreline.extract_line(from_m, to_m, offset_m)

    def project_points(self, xy: ArrayLike) -> tuple[Array, Array]:
        """Return (N,) measures and offsets of (N, 2) points. Past an end, the measure is extrapolated."""
        return self.centreline.project_points(xy)

    def project_line_ends(self, lines: Array) -> Array:
        """Return (N, 2) measures of the two ends of (N,) shapely LineStrings, the lower one first."""
        ends = (shapely.get_coordinates(shapely.get_point(lines, end)) for end in (0, -1))
        return np.sort([self.project_points(xy)[0] for xy in ends], axis=0).T

    def parse_measure(self, text: str | float, unit: Unit | None = None) -> float:
        """Return the measure of the address `text`. A plain number is in `unit`.

        Raises:
            InputError: If the address is malformed, or the route lacks it or has it twice.
        """
        address = parse_address(text, unit or get_default_unit(self.chainage.notation))
        candidates = self.chainage.address_to_measures(address)
        measure_m = float(select_unique_measure(candidates[None])[0])
        if np.isfinite(measure_m):
            return measure_m
        if np.isfinite(candidates).any():
            alternatives = " or ".join(
                f"'{t}'" for t in self.measure_to_km_text(candidates[np.isfinite(candidates)])
            )
            raise InputError(
                f"km {text} is ambiguous on route {self.route_id}: it repeats in an over-length. "
                f"Write {alternatives}"
            )
        cause = (
            "no over-length reaches it"
            if address.in_overlength
            else self.chainage.explain_missing_km(address.km)
        )
        if (
            abs(address.km) >= _MIN_METRE_LIKE_KM
            and np.isfinite(self.chainage.km_to_measures(address.km / 1000)).any()
        ):
            cause += f". If that is in metres, write {address.km / 1000:.3f}"
        raise InputError(f"km {text} is not on route {self.route_id}: {cause}")

    def get_track_offset(self, name: str, measure_m: ArrayLike) -> Array:
        """Return (N,) offsets of the centre of track `name`: NaN where the route has no line for it."""
        measures = np.atleast_1d(np.asarray(measure_m, float))
        offset_m = np.full(len(measures), np.nan)
        for track in self.tracks:
            if track.name == name:
                dense = shapely.segmentize(shapely.linestrings(track.xy), _TRACK_STEP_M)
                along, across = self.project_points(shapely.get_coordinates(dense))
                is_covered = (measures >= along[0] - 0.5) & (measures <= along[-1] + 0.5)
                offset_m[is_covered] = np.interp(measures[is_covered], np.maximum.accumulate(along), across)
        return offset_m

    def find_track(self, measure_m: Array, offset_m: Array) -> Array:
        """Return (N,) names of the track at each position: None if no track or more than one is there."""
        names, count = np.full(len(measure_m), None, object), np.zeros(len(measure_m), int)
        for name in {track.name for track in self.tracks}:
            on_track = np.abs(self.get_track_offset(name, measure_m) - offset_m) <= _ON_TRACK_M
            names[on_track] = name
            count += on_track
        names[count > 1] = None
        return names


def compute_addresses(
    routes: Sequence[Route], xy: ArrayLike, max_offset_m: float = NEAR_ROUTE_M
) -> pd.DataFrame:
    """Project points onto the nearest route.

    Args:
        routes: The candidates.
        xy: (N, 2) coordinates in the routes' CRS.
        max_offset_m: A point farther than this from every route gets nulls.

    Returns:
        N rows with the columns `route`, `track`, `km`, `km_text`, `measure_m` and `offset_m`.
    """
    points = np.atleast_2d(np.asarray(xy, float))[:, :2]
    route_id, track, km_text = np.full((3, len(points)), None, object)
    km, measure_m, offset_m = np.full((3, len(points)), np.nan)
    nearest_m = np.full(len(points), max_offset_m, float)
    for route in routes:
        low, high = (
            route.centreline.xy.min(axis=0) - max_offset_m,
            route.centreline.xy.max(axis=0) + max_offset_m,
        )
        rows = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
        along, across = route.project_points(points[rows])
        nearer = (np.abs(across) < nearest_m[rows]) & np.isfinite(route.measure_to_km(along))
        rows, along, across = rows[nearer], along[nearer], across[nearer]
        if len(rows):
            nearest_m[rows], measure_m[rows], offset_m[rows] = np.abs(across), along, across
            route_id[rows], track[rows] = route.route_id, route.find_track(along, across)
            km[rows], km_text[rows] = route.measure_to_km(along), route.measure_to_km_text(along)
    columns = {"route": route_id, "track": track, "km": km, "km_text": km_text}
    return pd.DataFrame({**columns, "measure_m": measure_m, "offset_m": offset_m})


def routes_to_frame(routes: Sequence[Route]) -> gpd.GeoDataFrame:
    """Return the rows of the `routes` layer: one for each chainage section, and one for each `Track`."""
    rows = [
        {
            "route": route.route_id,
            "basis": route.basis,
            "notation": route.chainage.notation,
            "gauge_mm": route.gauge_mm,
            "accuracy_m": route.accuracy_m,
            **row,
        }
        for route in routes
        for row in _build_rows(route)
    ]
    frame = pd.DataFrame(rows, columns=[*ROUTE_FIELDS, "geometry"]).astype(
        dict.fromkeys(_OPTIONAL_FIELDS, float)
    )
    return gpd.GeoDataFrame(frame, geometry="geometry", crs=routes[0].crs if routes else None)


def routes_from_frame(frame: gpd.GeoDataFrame) -> list[Route]:
    """Rebuild routes from the rows of the `routes` layer; the inverse of `routes_to_frame`."""
    by_route: dict[str, list[Any]] = {}  # plain rows, since a network has thousands of routes
    for row in frame.astype(dict.fromkeys(_SECTION_FIELDS, float)).dropna(subset="route").itertuples():
        by_route.setdefault(row.route, []).append(row)
    crs = frame.crs
    return [_build_route(route_id, crs, rows) for route_id, rows in by_route.items()]


_SECTION_FIELDS = ["measure_from_m", "measure_to_m", "km_from", "km_to", "overlength_km"]
_OPTIONAL_FIELDS = ["gauge_mm", "accuracy_m"]


def _build_rows(route: Route) -> Iterator[dict[str, Any]]:
    for section in route.chainage.sections:
        line = route.extract_line(section.from_m, section.to_m)
        yield {**dict(zip(_SECTION_FIELDS, section, strict=True)), "track": None, "geometry": line}
    for track in route.tracks:
        ends_m = route.project_points(track.xy[[0, -1]])[0].clip(0, route.length_m)
        values = zip(_SECTION_FIELDS, [*ends_m, *route.measure_to_km(ends_m), np.nan], strict=True)
        yield {**dict(values), "track": track.name, "geometry": shapely.linestrings(track.xy)}


def _build_route(route_id: str, crs: CRS, rows: Sequence[Any]) -> Route:
    centreline_rows = sorted((row for row in rows if pd.isna(row.track)), key=lambda row: row.measure_from_m)
    sections = [Section(*(getattr(row, name) for name in _SECTION_FIELDS)) for row in centreline_rows]
    lines = [shapely.get_coordinates(row.geometry) for row in centreline_rows]
    measures = [
        np.interp(along, [0, along[-1]], [section.from_m, section.to_m])
        for along, section in zip(map(compute_cumulative_lengths, lines), sections, strict=True)
    ]
    optional_values = [getattr(centreline_rows[0], name) for name in _OPTIONAL_FIELDS]
    return Route(
        route_id,
        crs,
        Polyline(np.concatenate(lines), np.concatenate(measures)),
        Chainage(sections, centreline_rows[0].notation),
        centreline_rows[0].basis,
        [Track(row.track, shapely.get_coordinates(row.geometry)) for row in rows if pd.notna(row.track)],
        *(None if pd.isna(value) else float(value) for value in optional_values),
    )
