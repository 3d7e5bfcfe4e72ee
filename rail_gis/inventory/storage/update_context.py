"""The state that the steps of one update share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from uuid import uuid4

import geopandas as gpd
import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route, routes_from_frame
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.layers import CONFIRMED_SIGNS, ROUTES, Layer

HANDHELD_SURVEYS_QUERY = "SELECT survey_id FROM surveys WHERE kind = 'handheld'"
_PANDAS_TYPES = {"INTEGER": "Int64", "BOOLEAN": "boolean"}


@dataclass
class UpdateContext:
    """The open inventory, its cached routes and survey dates, and what the update has determined so far."""

    tables: Tables
    reprocessed_id: str | None = None  # the survey that is being reprocessed
    regrouped: set[str] = field(default_factory=set)  # assets that have exchanged sightings
    renewed: set[str] = field(default_factory=set)  # rail segments that a renewal overlaps
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def routes(self) -> Mapping[str, Route]:
        return read_routes_by_id(self.tables)

    @cached_property
    def dates(self) -> dict[str, str | None]:
        """Each survey's ISO date, oldest first. An undated survey counts as the oldest.

        Within a day, flights and runs come first, then registers in the order of their import, then work.
        """
        order = "2, kind IS 'work', iif(kind IS 'register', fid, 0), 1"
        return dict(
            self.tables.db.execute(f"SELECT survey_id, date(surveyed_on) FROM surveys ORDER BY {order}")
        )

    @cached_property
    def handheld_ids(self) -> list[str]:
        """The IDs of the surveys that consist of phone photos."""
        return self.tables.query_column(HANDHELD_SURVEYS_QUERY)

    @cached_property
    def grades(self) -> dict[str, str]:
        """The steel grade of each confirmed sign."""
        return dict(
            self.tables.db.execute(f"SELECT sign, steel_grade FROM {CONFIRMED_SIGNS.name} ORDER BY fid")
        )

    def get_ranks(self, survey_ids: Array) -> Array:
        """Return each survey's index in date order, or -1 for an unknown ID."""
        return np.asarray(pd.Index(list(self.dates), object).get_indexer(survey_ids))

    def get_days(self, survey_ids: Array) -> Array:
        """Return each survey's date. An undated one has NaT, which is neither earlier nor later."""
        return np.asarray(np.array([*self.dates.values(), None], "datetime64[D]")[self.get_ranks(survey_ids)])

    def get_years(self, survey_ids: Array) -> Array:
        """Return each survey's year, or NaN for an undated one."""
        years = [float(day[:4]) if day else np.nan for day in (*self.dates.values(), None)]
        return np.asarray(np.array(years)[self.get_ranks(survey_ids)])

    def get_day(self, survey_id: str) -> np.datetime64:
        return np.datetime64(self.dates[survey_id] or "NaT", "D")

    def get_iso_dates(self, survey_ids: Array) -> Array:
        return np.asarray(np.array([*self.dates.values(), None], object)[self.get_ranks(survey_ids)])


def generate_asset_ids(count: int) -> Array:
    """Generate `count` random UUIDs in ascending order, which is the fastest to index."""
    octets = np.random.default_rng(uuid4().int).integers(0, 256, (count, 16), np.uint8)
    octets[:, 6], octets[:, 8] = octets[:, 6] & 0x0F | 0x40, octets[:, 8] & 0x3F | 0x80
    octets = octets[np.argsort(octets.view(">u8")[:, 0])]
    digits = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(count, 32)
    text = np.insert(digits, [8, 12, 16, 20, 32], list(b"---- "), axis=1)
    return np.array(text.tobytes().decode().split(), object)


def read_routes_by_id(tables: Tables) -> Mapping[str, Route]:
    return {route.route_id: route for route in routes_from_frame(read_geodataframe(tables, ROUTES))}


def read_geodataframe(tables: Tables, layer: Layer) -> gpd.GeoDataFrame:
    """Read all of `layer` with pandas' nullable types. Without geometry the result is a `DataFrame`."""
    rows = tables.read_rows(layer).infer_objects()
    rows = rows.astype({f.name: _PANDAS_TYPES[f.type] for f in layer.fields if f.type in _PANDAS_TYPES})
    if not layer.geometry:
        return rows
    return gpd.GeoDataFrame(
        rows.drop(columns="geom"), geometry=gpd.array.from_shapely(rows["geom"]), crs=tables.crs
    )
