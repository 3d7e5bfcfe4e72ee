"""Converting completed work orders into records, and keeping both consistent with users' edits."""

from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.interval_join import expand_to_both_rails, subtract_interval_rows
from rail_gis.inventory.assets.addressing import build_rail_lines
from rail_gis.inventory.assets.rail_segments import MIN_GAP_M, Reading
from rail_gis.inventory.linking.matching import INTERVAL_COLUMNS, add_intervals
from rail_gis.inventory.storage.ddl import ENTRY_TABLES, SURVEY_DATES
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext, generate_asset_ids
from rail_gis.inventory.updating.entry_records import EntryRecord, update_records
from rail_gis.schema.layers import LAYERS, SURVEYS
from rail_gis.schema.planning_layers import WORK_ORDERS
from rail_gis.schema.register_layers import DEFECTS

_RAIL_LAYER = "rail_segments"
_WHOLE_ORDER_M = (-np.inf, np.inf)
_POSITION_COLUMNS = ["geom", "route", "track", "rail", "side", "measure_m", "offset_m"]
_DONE_WHERE_CLAUSE = "lower(trim(state)) = 'done'"


def read_numbered_orders(tables: Tables, where: str = "1") -> pd.DataFrame:
    """Read the work orders that have a number. Of a pasted copy and its original, the original counts."""
    return tables.read_rows(WORK_ORDERS, f"order_id <> '' AND {where}").drop_duplicates("order_id")


def build_work_record(
    context: UpdateContext,
    order: Any,
    done_on: date,
    reading: Reading,
    interval_m: tuple[float, float] = _WHOLE_ORDER_M,
    earlier: Collection[EntryRecord] = (),
    is_correction: bool = False,
) -> EntryRecord:
    """Build the record of the work of `order` that lies in `interval_m` and is not yet recorded.

    Args:
        context: The update.
        order: A row of `work_orders`.
        done_on: The day on which the work was finished.
        reading: The known rolling mark fields of the new rail.
        interval_m: The measures of the completed part.
        earlier: Records of the same order that are not yet stored.
        is_correction: Whether the record replaces the stored one that closed the order.

    Returns:
        A record, without entries if the work changes no asset.
    """
    is_renewal = order.kind == "renewal" or (order.layer == _RAIL_LAYER and order.unit == "m")
    name = _RAIL_LAYER if is_renewal else order.layer
    entries, closes_order = pd.DataFrame(), interval_m == _WHOLE_ORDER_M
    if order.kind != "verify" and name in ENTRY_TABLES and (is_renewal or name != _RAIL_LAYER):
        survey_ids = list_order_records(context.tables, [order.order_id], False if is_correction else None)
        stored = context.tables.read_rows(ENTRY_TABLES[name], *build_in_clause("survey_id", survey_ids))
        recorded = pd.concat([stored, *(rows for record in earlier for rows in record.entries.values())])
        if is_renewal:
            entries, closes_order = _build_rail_entries(context, order, interval_m, recorded)
            entries = entries.assign(laid_year=done_on.year, **reading)
        else:
            entries, closes_order = _build_repair_entries(context, order, interval_m, recorded)
    survey_id = f"work-{order.order_id}-{uuid4().hex[:6]}"
    entries_by_layer = {name: entries} if len(entries) else {}
    return EntryRecord(
        survey_id, "work", order.order_id, done_on, entries_by_layer, closes_order=closes_order
    )


def list_order_records(
    tables: Tables, order_ids: Collection[str], closes_order: bool | None = None
) -> list[str]:
    """List the IDs of the work records of `order_ids`: all, or those with this value of `closes_order`."""
    where, parameters = build_in_clause("order_id", order_ids)
    return tables.query_column(
        f"SELECT survey_id FROM {SURVEY_DATES.name} "
        f"WHERE {where} AND closes_order = coalesce(?, closes_order)",
        [*parameters, closes_order],
    )


def close_orders(tables: Tables, done_on: Mapping[str, date]) -> None:
    """Set each order in `done_on` to `done`, with its date."""
    order_ids = read_numbered_orders(tables)["order_id"]
    days = order_ids[order_ids.isin(list(done_on))].map(lambda order_id: done_on[order_id].isoformat())
    tables.update_rows(WORK_ORDERS, days.to_frame("done_on").assign(state="done"))


def reopen_orders(tables: Tables, order_ids: Collection[str]) -> None:
    """Set those of `order_ids` that are done to `open`. Their remaining records count as parts."""
    where, parameters = build_in_clause("order_id", order_ids)
    fids = tables.query_column(
        f"SELECT fid FROM work_orders WHERE {where} AND {_DONE_WHERE_CLAUSE}", parameters
    )
    tables.update_rows(WORK_ORDERS, pd.DataFrame({"state": "open", "done_on": None}, fids))
    tables.db.execute(f"UPDATE {SURVEY_DATES.name} SET closes_order = 0 WHERE {where}", parameters)


def apply_order_edits(tables: Tables, path: Path) -> bool:
    """Record the orders that a user set to `done`, and delete the records of those that were reopened.

    Without a valid `done_on`, the work is dated on the day of its evidence, so that it hides no fault that a
    later survey shows.

    Returns:
        Whether a changed `done_on` gave a record another date, so that the assets must be derived again.
    """
    done = read_numbered_orders(tables, _DONE_WHERE_CLAUSE)
    done = done.assign(
        done_on=_parse_past_dates(done["done_on"]), found_on=_parse_past_dates(done["found_on"])
    )
    closing = tables.read_rows(
        SURVEY_DATES, "closes_order AND order_id IN (SELECT order_id FROM work_orders)"
    )
    reopened_ids = closing["survey_id"][~closing["order_id"].isin(done["order_id"])].tolist()
    context = UpdateContext(tables)
    records = [
        build_work_record(context, order, order.done_on or order.found_on or date.today(), {})
        for order in done[~done["order_id"].isin(closing["order_id"])].itertuples()
    ]
    records = [record for record in records if record.entries]
    undated_ids = set(done["order_id"][done["done_on"].isna()])
    for record in records:
        if record.name in undated_ids and _RAIL_LAYER in record.entries:
            record.entries[_RAIL_LAYER]["laid_year"] = date.today().year
    if records or reopened_ids:
        ensure_snapshot(tables, path, "complete")
        update_records(tables, records, reopened_ids)
    dates = done.set_index("order_id")["done_on"].dropna().to_dict()
    redated = {
        record.survey_id: dates[record.order_id]
        for record in closing.itertuples()
        if record.order_id in dates and dates[record.order_id].isoformat() != record.given
    }
    for survey_id, day in redated.items():
        for table, values in (
            (SURVEYS, {"surveyed_on": day.isoformat()}),
            (SURVEY_DATES, dict.fromkeys(["given", "linked"], day.isoformat())),
            (ENTRY_TABLES[_RAIL_LAYER], {"laid_year": day.year}),
        ):
            fids = tables.query_column(f"SELECT fid FROM {table.name} WHERE survey_id = ?", [survey_id])
            tables.update_rows(table, pd.DataFrame(values, fids))
    return bool(redated)


def _parse_past_dates(texts: pd.Series) -> Array:
    """Return a `date` for each ISO date up to today, and None for any other value."""
    days = pd.to_datetime(texts.astype(str).str[:10], format="%Y-%m-%d", errors="coerce")
    return np.array([day.date() if day <= pd.Timestamp(date.today()) else None for day in days], object)


def _build_rail_entries(
    context: UpdateContext, order: Any, interval_m: tuple[float, float], recorded: pd.DataFrame
) -> tuple[pd.DataFrame, bool]:
    """Return the renewed intervals, and whether they leave nothing of the order."""
    route, ends_m = context.routes.get(order.route), [order.measure_from_m, order.measure_to_m]
    if route is None or pd.isna([order.track, *ends_m]).any():
        return pd.DataFrame(), interval_m == _WHOLE_ORDER_M
    if order.geom is not None:  # a user may have moved its ends, or replaced the route
        drawn_m = route.project_line_ends(np.array([order.geom]))[0]
        ends_m = drawn_m.round(2).tolist() if np.abs(drawn_m - ends_m).max() > 1 else ends_m
    position = {"route": order.route, "track": order.track, "rail": order.rail}
    rails = expand_to_both_rails(pd.DataFrame([position | dict(zip(INTERVAL_COLUMNS, ends_m, strict=True))]))
    pending = subtract_interval_rows(add_intervals(rails), add_intervals(recorded)).reset_index(drop=True)
    from_m, to_m = (pending[name].clip(*interval_m) for name in ("from_m", "to_m"))
    closes_order = bool((pending["to_m"] - pending["from_m"] - (to_m - from_m) <= MIN_GAP_M).all())
    rows = pending.assign(measure_from_m=from_m, measure_to_m=to_m)[to_m - from_m > MIN_GAP_M]
    rows = rows[[*position, *INTERVAL_COLUMNS]].assign(asset_id=generate_asset_ids(len(rows)))
    rows["offset_m"] = [_find_rail_offset_m(context, row) for row in rows.itertuples()]
    return rows.assign(**build_rail_lines(rows, context.routes)), closes_order


def _find_rail_offset_m(context: UpdateContext, row: Any) -> float:
    """Return the offset of the nearest stored segment of the same rail, or that of a track at offset 0."""
    offsets_m = context.tables.query_column(
        "SELECT offset_m FROM rail_segments WHERE (route, track, rail) = (?, ?, ?) AND offset_m NOT NULL "
        "ORDER BY abs(measure_m - ?) LIMIT 1",
        [row.route, row.track, row.rail, (row.measure_from_m + row.measure_to_m) / 2],
    )
    return float(offsets_m[0] if offsets_m else context.routes[row.route].rail_offsets_m[row.rail])


def _build_repair_entries(
    context: UpdateContext, order: Any, interval_m: tuple[float, float], recorded: pd.DataFrame
) -> tuple[pd.DataFrame, bool]:
    """Return the repaired assets or defects, and whether they leave nothing of the order."""
    id_column = "defect_id" if order.layer == DEFECTS.name else "asset_id"
    rows = context.tables.read_rows(
        LAYERS[order.layer], *build_in_clause(id_column, (order.asset_ids or "").split(","))
    )
    rows = rows[~rows[id_column].isin(recorded[id_column])]
    is_outside = (rows["measure_m"] < interval_m[0] - MIN_GAP_M) | (
        rows["measure_m"] > interval_m[1] + MIN_GAP_M
    )
    return rows.loc[
        ~is_outside, rows.columns.intersection([id_column, *_POSITION_COLUMNS])
    ], not is_outside.any()
