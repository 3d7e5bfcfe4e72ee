"""Reading tracks and km posts from OpenStreetMap files."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

OSM_SUFFIXES = (".osm", ".pbf")
_TRACK_FILTER = "railway IN ('rail', 'light_rail', 'narrow_gauge', 'subway', 'tram')"
_TRACK_TAGS = ("ref", "railway:ref", "railway:track_ref")
_POST_TAGS = ("railway:position", "railway:position:exact")


def read_osm_tracks(path: Path) -> gpd.GeoDataFrame:
    """Return the ways that are running tracks, with their name and reference tags as columns."""
    tracks = _read_layer(path, "lines", ["name", "railway"], _TRACK_FILTER, (*_TRACK_TAGS, "service"))
    return tracks[tracks["service"].isna()].reset_index(drop=True)  # sidings, yards, spurs and crossovers


def read_osm_posts(path: Path) -> gpd.GeoDataFrame:
    """Return the nodes that state a km, with `railway:position` and its `:exact` as columns."""
    posts = _read_layer(path, "points", [], "other_tags LIKE '%railway:position%'", _POST_TAGS)
    posts[_POST_TAGS[0]] = posts[_POST_TAGS[0]].fillna(posts[_POST_TAGS[1]])
    return posts


def _read_layer(
    path: Path, layer: str, columns: list[str], where: str, tags: tuple[str, ...]
) -> gpd.GeoDataFrame:
    frame = pyogrio.read_dataframe(
        path, layer=layer, columns=[*columns, "other_tags"], where=where, TAGS_FORMAT="JSON"
    )
    records = [value if isinstance(value, dict) else {} for value in frame.pop("other_tags")]
    return frame.join(pd.DataFrame(records, columns=list(tags), dtype=object))
