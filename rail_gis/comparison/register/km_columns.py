"""Converting a register's chainage columns to measures along its routes."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.records import map_distinct_texts
from rail_gis.errors import InputError, RailGisError
from rail_gis.geo.linear_referencing.measure_lookup import find_address_measures, find_next_measure
from rail_gis.geo.linear_referencing.notation import Address, Unit, get_default_unit, parse_address
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.io.tables import normalize_name

_RANGE = r"^(.*\d.*?)(?:\s+(?:-|to|bis)\s+|\s*\N{EN DASH}\s*|(?<=\d)-(?=\d))(.*\d.*)$"
_UNITLESS_NUMBER = re.compile(
    "[-+]?\\d[\\d.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}]*m?"
)
_GROUPED_KM = re.compile(r"\d{1,3}\D\d{3}[.,]\d+")
_DB_INTEGER = re.compile(r"(?:1\d|9)\d{7}")
_MILES_HEADING = re.compile(r"(?<![a-z])mi(les|leage)?(?![a-z])")
_MAX_PLAUSIBLE_KM = 1000


def read_km_texts(register: RegisterFile) -> pd.DataFrame:
    """Return each row's chainage as text, in the columns `start` and `end`. `end` is null for a point."""
    start, end = register.get_text_column("km_from"), register.get_text_column("km_to")
    start = map_distinct_texts(
        start.where(start.notna(), register.get_text_column("km")), lambda text: text.removeprefix("'")
    )
    if "km" in register.table and "km_from" not in register.table:  # km and metres in separate columns
        plus_m = register.get_text_column("plus_m")
        is_split = plus_m.notna() & start.astype("string").str.fullmatch(r"\d+([.,]\d)?", na=False)
        start[is_split] = start[is_split] + " + " + plus_m[is_split]
    bounds = start.astype("string").str.extract(_RANGE).astype(object)
    in_one_cell = end.isna() & bounds[0].notna()
    return pd.DataFrame(
        {"start": start.mask(in_one_cell, bounds[0]), "end": end.mask(in_one_cell, bounds[1])}
    )


def resolve_measures(
    register: RegisterFile, rows: pd.DataFrame, routes: Mapping[str, Route], unit: Unit | None
) -> pd.DataFrame:
    """Convert the columns `start`, `end` and `route` to `from_m` and `to_m`, or else `error` and `remark`."""
    heading = register.headings.get("km_from") or register.headings["km"]
    unit = unit or _parse_heading_unit(heading)
    is_in_miles = unit is None and _MILES_HEADING.search(normalize_name(heading)) is not None
    fields = {"start": "km_from" if "km_from" in register.table else "km", "end": "km_to"}
    if is_in_miles:
        cause = "has no definite unit. Add --unit miles.chains, miles.yards, miles or km"
        is_unitless = map_distinct_texts(rows["start"], _UNITLESS_NUMBER.fullmatch).notna()
        register.reject_rows(fields["start"], rows.index[is_unitless], cause)
    elif unit is None:
        _check_not_metres(register, rows, routes)
    if unit in (None, "km", "m"):
        rows = rows.assign(
            **{key: _remove_thousands_marks(register, fields[key], rows[key], unit) for key in fields}
        )
    length_m = pd.Series(np.nan, register.table.cells.index)
    if {"km_from", "length_m"} <= set(register.headings) and "km_to" not in register.headings:
        length_m = register.read_position_numbers("length_m", register.table.cells["length_m"])
    frames = [pd.DataFrame()]
    for route_id, group in rows.groupby("route"):
        if route_id in routes:
            frames.append(_resolve_on_route(routes[route_id], group.assign(length_m=length_m), unit))
        else:
            remark = f"route {route_id} is not loaded"
            frames.append(pd.DataFrame({"error": "off_route", "remark": remark}, group.index))
    return pd.concat(frames).reindex(rows.index, columns=["from_m", "to_m", "error", "remark"])


def _parse_heading_unit(heading: str) -> Unit | None:
    last_token = re.split(r"[\W_]+", normalize_name(heading).strip(")] "))[-1]
    return "m" if last_token == "m" else None


def _check_not_metres(register: RegisterFile, rows: pd.DataFrame, routes: Mapping[str, Route]) -> None:
    """Raise if the unitless numbers fit the routes better as metres, and are implausible as km."""
    texts = rows["start"].str.replace(",", ".")
    numbers = pd.to_numeric(texts.mask(texts.str.fullmatch(_DB_INTEGER)), errors="coerce").dropna()
    km_hit_count = metre_hit_count = 0
    for name, values in numbers.groupby(rows["route"]):
        if name in routes:
            as_km, as_m = (routes[name].chainage.km_to_measures(values / scale) for scale in (1, 1000))
            km_hit_count += int(np.isfinite(as_km).any(axis=1).sum())
            metre_hit_count += int(np.isfinite(as_m).any(axis=1).sum())
    if metre_hit_count > km_hit_count and (
        not km_hit_count or numbers.max() > _MAX_PLAUSIBLE_KM or (numbers % 1 == 0).all()
    ):
        line = numbers.idxmax()
        raise InputError(
            f"{register.path}, line {line}: km {rows['start'][line]} looks like metres. "
            "If the numbers are metres, add --unit m; if they are km, --unit km."
        )


def _remove_thousands_marks(
    register: RegisterFile, field: str, texts: pd.Series, unit: Unit | None
) -> pd.Series:
    """Rewrite unitless numbers with a decimal point only: `1.200,5` becomes `1200.5`."""
    unitless = texts[map_distinct_texts(texts, _UNITLESS_NUMBER.fullmatch).notna()].astype("string")
    if unit == "m":
        # The file's decimal marks were collected on the assumption that this column holds km.
        register = replace(register, table=replace(register.table, delimiter="", decimal_marks=frozenset()))
        numbers = register.read_position_numbers(field, unitless.rename("chainage_m"))
    elif any(map(_GROUPED_KM.fullmatch, unitless.unique())):
        numbers = register.read_position_numbers(field, unitless.rename("km"))
    else:
        return texts
    return texts.mask(texts.index.isin(numbers.dropna().index), numbers.astype(str))


def _resolve_on_route(route: Route, rows: pd.DataFrame, unit: Unit | None) -> pd.DataFrame:
    start = _resolve_addresses(route, rows["start"], unit)
    end = _resolve_addresses(route, rows["end"].where(rows["end"].notna(), rows["start"]), unit)
    end["measure_m"] += rows["length_m"].fillna(0)
    from_m, to_m = np.sort([start["measure_m"], end["measure_m"].clip(upper=route.length_m)], axis=0)
    measures = pd.DataFrame({"from_m": from_m, "to_m": to_m, "error": None, "remark": None}, rows.index)
    off_route = (from_m == to_m) & start["is_off_route"] & end["is_off_route"]
    sections = route.chainage.sections
    is_beyond_ends = off_route & ~start["km"].between(sections[0].km_from, sections[-1].km_to)
    measures.loc[off_route, "remark"] = [
        f"km {text} is not on route {route.route_id}: {route.chainage.explain_missing_km(km)}"
        for text, km in zip(rows["start"][off_route], start["km"][off_route], strict=True)
    ]
    measures["remark"] = start["message"].fillna(end["message"]).fillna(measures["remark"])
    has_error = measures["remark"].notna()
    measures.loc[has_error, ["from_m", "to_m", "error"]] = np.nan, np.nan, "invalid"
    measures.loc[is_beyond_ends & end["message"].isna(), "error"] = "off_route"
    return measures


def _resolve_addresses(route: Route, texts: pd.Series, unit: Unit | None) -> pd.DataFrame:
    """Return each text's `km`, `measure_m`, `is_off_route` and error `message`.

    A km that is not on the route gets the measure of the next km that is.
    """
    codes, distinct = pd.factorize(texts)
    addresses, errors = [], np.full(len(distinct), None)
    for index, text in enumerate(distinct):
        default_unit = "db" if _DB_INTEGER.fullmatch(text) else get_default_unit(route.chainage.notation)
        try:
            addresses.append(parse_address(text, unit or default_unit))
        except RailGisError as error:
            addresses.append(Address(np.nan))
            errors[index] = str(error)
    km = np.array([address.km for address in addresses])
    first_m, last_m = find_address_measures(route, addresses).T
    for index in np.flatnonzero(last_m - first_m > 1).tolist():
        alternatives = " or ".join(
            f"'{text}'" for text in route.measure_to_km_text([first_m[index], last_m[index]])
        )
        errors[index] = (
            f"km {distinct[index]} repeats in an over-length of route {route.route_id}. Write {alternatives}"
        )
    is_off_route = np.isnan(first_m) & np.isfinite(km)
    first_m[is_off_route] = find_next_measure(route, km[is_off_route])
    resolved = pd.DataFrame({"km": km, "measure_m": first_m, "is_off_route": is_off_route})
    return resolved.assign(message=pd.Series(errors, dtype=object)).iloc[codes].set_axis(texts.index)
