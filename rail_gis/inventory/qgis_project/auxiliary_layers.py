"""The map's auxiliary layers: `km_posts` and `flight_paths`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.notation import MILE_KM
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.storage.tables import Tables, coerce_column_types
from rail_gis.inventory.storage.update_context import read_routes_by_id
from rail_gis.schema.layers import PHOTOS, Layer
from rail_gis.schema.map_layers import FLIGHT_PATHS, KM_POSTS

_MAX_POST_COUNT = 20_000
# Each spacing is a multiple of the one before it.
_METRIC_SPACINGS = np.array([10, 50, 100, 500, 1000, 5000, 10_000, 50_000])
_CHAIN_SPACINGS = np.array([1, 5, 10, 20, 40, 80, 400, 800, 4000])
_CHAIN_M = MILE_KM * 1000 / 80


def list_round_addresses(route: Route, min_spacing_m: float = 0.0) -> tuple[Array, Array]:
    """List the round addresses of a route. Over-lengths have none, because their km repeat.

    Args:
        route: The route.
        min_spacing_m: The minimum distance between two addresses.

    Returns:
        Each address's measure, and the largest spacing of which it is a multiple, both in metres.
    """
    spacings, unit_m = (
        (_CHAIN_SPACINGS, _CHAIN_M) if route.chainage.notation.startswith("7m") else (_METRIC_SPACINGS, 1.0)
    )
    spacings = spacings[min(np.searchsorted(spacings * unit_m, min_spacing_m), len(spacings) - 1) :]
    step_km = spacings[0] * unit_m / 1000
    measures, counts = [np.empty(0)], [np.empty(0)]
    for section in route.chainage.sections:
        if np.isnan(section.overlength_km):
            first, last = np.round([section.km_from / step_km, section.km_to / step_km], 6)
            counts.append(np.arange(np.ceil(first), np.floor(last) + 1))
            measures.append(np.interp(counts[-1], [first, last], [section.from_m, section.to_m]))
    measure_m, count = np.concatenate(measures), np.concatenate(counts)
    keep = np.diff(measure_m, append=np.inf) > 0.5  # where two sections meet, the second one's
    is_multiple = (count[keep, None] * spacings[0]) % spacings == 0
    return measure_m[keep], spacings[is_multiple.sum(axis=1) - 1] * unit_m


def write_km_posts(tables: Tables) -> None:
    _replace_rows(
        tables, KM_POSTS, _build_km_posts(list(read_routes_by_id(tables).values())), ["route", "km_text"]
    )


def _build_km_posts(routes: Sequence[Route]) -> pd.DataFrame:
    min_spacing_m = sum(route.length_m for route in routes) / _MAX_POST_COUNT
    posts = []
    for route in routes:
        measure_m, spacing_m = list_round_addresses(route, min(min_spacing_m, 1000))
        if len(measure_m):
            east, north = (route.measure_to_point(measure_m + 1) - route.measure_to_point(measure_m - 1)).T
            columns = {
                "geom": shapely.points(route.measure_to_point(measure_m)),
                "route": route.route_id,
                "km_text": route.measure_to_km_text(measure_m),
                "measure_m": measure_m.round(3),
                "spacing_m": spacing_m,
                "bearing": (np.degrees(np.arctan2(east, north)) % 360).round(1),
            }
            posts.append(pd.DataFrame(columns))
    return pd.concat(posts) if posts else pd.DataFrame()


def write_flight_paths(tables: Tables) -> None:
    photos = tables.read_rows(PHOTOS, "geom IS NOT NULL").sort_values(["taken_at", "name"])
    paths = [
        {"survey_id": survey_id, "geom": shapely.linestrings(shapely.get_coordinates(flight["geom"]))}
        for survey_id, flight in photos.groupby("survey_id")
        if len(flight) > 1
    ]
    _replace_rows(tables, FLIGHT_PATHS, pd.DataFrame(paths), ["survey_id"])


def _replace_rows(tables: Tables, layer: Layer, rows: pd.DataFrame, key: list[str]) -> None:
    """Make `rows` the layer's content. A row whose `key` stays keeps its `fid` and users' own columns."""
    stored = tables.read_rows(layer)[key]
    rows = coerce_column_types(layer, rows).merge(stored.drop_duplicates().reset_index(), how="left", on=key)
    retained = rows.dropna(subset="fid").astype({"fid": int}).set_index("fid")
    tables.delete_rows(layer, stored.index.difference(retained.index).tolist())
    tables.update_rows(layer, retained)
    tables.insert_rows(layer, rows[rows["fid"].isna()])
