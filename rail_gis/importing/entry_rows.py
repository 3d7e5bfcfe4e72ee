"""Converting a located register to rows of the inventory's entry tables."""

from collections.abc import Iterator, Mapping
from functools import partial
from uuid import NAMESPACE_OID, uuid5

import numpy as np
import pandas as pd
import shapely

from rail_gis.comparison.register.loading import LocatedRegister
from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.records import (
    RAIL_TEXT_FIELDS,
    format_row_warning,
    map_distinct_texts,
    parse_number_column,
)
from rail_gis.geo.linear_referencing.interval_join import RAIL_KEY_COLUMNS, expand_to_both_rails
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.importing.entry_values import parse_import_values, serialize_attributes
from rail_gis.importing.list_types import DEFECT_LIST, MEASUREMENT_LIST
from rail_gis.importing.track_offsets import compute_track_offsets_m
from rail_gis.inventory.assets.addressing import build_rail_lines, compute_address_fields, locate_by_measure
from rail_gis.inventory.assets.rail_segments import MIN_GAP_M
from rail_gis.inventory.assets.register_overlay import CHAINAGE_TOLERANCE_M
from rail_gis.inventory.storage.ddl import ENTRY_TABLES
from rail_gis.inventory.storage.tables import coerce_column_types
from rail_gis.inventory.updating.rail_measurements import MEASUREMENT_COLUMNS
from rail_gis.rolling_marks.name_aliases import to_catalogue_name
from rail_gis.schema.asset_classes import RUN_LAYERS
from rail_gis.schema.layers import LAYERS

RAIL_LAYER = "rail_segments"
_DEFAULT_TRACK = "1"
_POLE_OFFSET_M = 3.0  # from the track's centre, where a register states only the side
_SIDE_SIGNS = {"left": -1.0, "right": 1.0}


def build_entry_rows(
    file: RegisterFile, located: LocatedRegister, list_type: str | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each layer's name and entry rows. Unusable rows are added to `file.row_errors`."""
    entries = located.entries[located.entries["error"].isna()].join(parse_import_values(file), "register_row")
    without_track = entries["layer"].isin(RUN_LAYERS) & entries["track"].isna()
    if without_track.any():
        cause = f"it names no track, so it is on track {_DEFAULT_TRACK}. Give another with --track"
        file.warnings.append(format_row_warning(pd.Index(entries["register_row"][without_track]), cause))
    entries = entries.assign(
        track=entries["track"].mask(without_track, _DEFAULT_TRACK),
        measure_from_m=entries["from_m"],
        measure_to_m=entries["to_m"],
    )
    entries["track_offset_m"] = compute_track_offsets_m(entries, located.tracks)
    groups = [(list_type, entries)] if list_type else entries.groupby("layer")
    for name, rows in groups:
        if list_type:
            rows = _drop_rows(file, rows, rows["from_m"].isna(), "it is near no loaded route")
        layer_name = RAIL_LAYER if name == MEASUREMENT_LIST else name
        stored_fields = [
            *LAYERS[layer_name].field_names,
            *["type"] * ("kind" in LAYERS[layer_name].field_names),
        ]
        rows = rows.assign(owner_attributes=serialize_attributes(file, rows["register_row"], stored_fields))
        if name == DEFECT_LIST:
            rows = _build_defect_rows(rows, located.tracks.routes)
        elif name == MEASUREMENT_LIST:
            rows = _build_measurement_rows(file, rows, located.tracks.routes)
        elif name == RAIL_LAYER:
            rows = _build_rail_rows(file, rows, located.tracks.routes)
        else:
            rows = _build_point_rows(file, name, rows, located.tracks.routes)
        table = ENTRY_TABLES[layer_name]
        if len(rows):
            yield (
                layer_name,
                coerce_column_types(table, rows[rows.columns.intersection(["geom", *table.field_names])]),
            )


def _drop_rows(file: RegisterFile, rows: pd.DataFrame, mask: pd.Series, cause: str) -> pd.DataFrame:
    file.row_errors.update(dict.fromkeys(rows["register_row"][mask], cause))
    return rows[~mask]


def _compute_rail_offsets_m(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.Series:
    """Return the offset of each row's `rail` from its track's centre; 0 without a rail."""
    half_gauge_m = map_distinct_texts(rows["route"], lambda route_id: routes[route_id].rail_offset_m)
    return (rows["rail"].map(_SIDE_SIGNS).astype(float) * half_gauge_m.astype(float)).fillna(0)


def _add_rail_lines(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Return a row for each rail, with its line. A row with a geometry keeps that geometry's offset."""
    drawn_centre_m = rows["offset_m"] - _compute_rail_offsets_m(rows, routes)
    rows = expand_to_both_rails(rows.assign(track_offset_m=drawn_centre_m.fillna(rows["track_offset_m"])))
    rows["offset_m"] = (rows["track_offset_m"] + _compute_rail_offsets_m(rows, routes)).round(3)
    return rows.assign(**build_rail_lines(rows, routes))


def _build_rail_rows(file: RegisterFile, rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    is_point = rows["to_m"] - rows["from_m"] <= MIN_GAP_M
    rows = _drop_rows(file, rows, is_point, "it has no length. Give km_from and km_to, or another --layer")
    names = {
        name: map_distinct_texts(rows[name], partial(to_catalogue_name, name)) for name in RAIL_TEXT_FIELDS
    }
    rows = _add_rail_lines(rows.assign(**names), routes)
    in_order = rows.sort_values("from_m")
    by_rail = [in_order[name] for name in RAIL_KEY_COLUMNS]
    overlap_m = in_order["to_m"].groupby(by_rail).cummax().groupby(by_rail).shift() - in_order["from_m"]
    if len(lines := pd.Index(in_order["register_row"][overlap_m > CHAINAGE_TOLERANCE_M].unique())):
        cause = "it overlaps another row on the same rail, and the shorter one applies there"
        file.warnings.append(format_row_warning(lines.sort_values(), cause))
    return rows


def _build_measurement_rows(
    file: RegisterFile, rows: pd.DataFrame, routes: Mapping[str, Route]
) -> pd.DataFrame:
    rows = _drop_rows(
        file, rows, rows[MEASUREMENT_COLUMNS].isna().all(axis=1), "it has no wear or annual tonnage"
    )
    padding_m = np.where(rows["to_m"] - rows["from_m"] > MIN_GAP_M, 0, MIN_GAP_M)
    rows = rows.assign(measure_from_m=rows["from_m"] - padding_m, measure_to_m=rows["to_m"] + padding_m)
    return _add_rail_lines(rows, routes).assign(is_measurement=True)


def _build_defect_rows(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    rows = rows.assign(
        measure_m=(rows["from_m"] + rows["to_m"]) / 2,
        offset_m=rows["offset_m"].fillna(rows["track_offset_m"] + _compute_rail_offsets_m(rows, routes)),
    )
    keys = rows[[*RAIL_KEY_COLUMNS, "kind", "code"]].fillna("").assign(measure_m=rows["measure_m"].round(1))
    keys["ordinal"] = keys.groupby(list(keys)).cumcount()
    defect_ids = [str(uuid5(NAMESPACE_OID, "|".join(map(str, key)))) for key in keys.to_numpy()]
    return rows.assign(**locate_by_measure(rows, routes), defect_id=defect_ids)


def _build_point_rows(
    file: RegisterFile, name: str, rows: pd.DataFrame, routes: Mapping[str, Route]
) -> pd.DataFrame:
    if name in RUN_LAYERS:
        rows, lateral_m = rows.assign(side=None), _compute_rail_offsets_m(rows, routes)
    else:
        stated_m = rows["register_row"].map(parse_number_column(file, "offset_m"))
        signs = rows["side"].map(_SIDE_SIGNS).astype(float)
        lateral_m = (signs * stated_m.abs().fillna(_POLE_OFFSET_M)).fillna(stated_m).fillna(0)
        rows = rows.drop(columns="rail")
    by_km = rows[rows["by_km"]].assign(
        measure_m=rows["from_m"], offset_m=rows["track_offset_m"] + lateral_m, accuracy_m=CHAINAGE_TOLERANCE_M
    )[: rows["by_km"].sum()]
    by_coordinates = rows[~rows["by_km"]]
    rows = pd.concat(
        [
            by_km.assign(**locate_by_measure(by_km, routes)),
            by_coordinates.assign(**compute_address_fields(by_coordinates, routes)),
        ]
    ).sort_index()
    points = shapely.force_2d(rows["geom"].to_numpy())
    return rows.assign(geom=points if name in RUN_LAYERS else shapely.force_3d(points))
