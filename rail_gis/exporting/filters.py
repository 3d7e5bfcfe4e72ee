"""Selecting the layers and rows to export."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.chainage import MEASURE_TOLERANCE_M
from rail_gis.geo.linear_referencing.measure_lookup import find_address_measures, find_next_measure
from rail_gis.geo.linear_referencing.notation import Unit, get_default_unit, parse_address
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.layers import ASSETS, Layer

STATUSES = next(field.values for field in ASSETS["poles"].fields if field.name == "status")
DEFAULT_LAYERS = (*ASSETS, "defects", "changes", "work_orders")
_DEPENDENT_LAYERS = ("observations", "changes")  # their rows are exported only with their asset


@dataclass(frozen=True)
class ExportFilter:
    """A row filter. `interval_m` is in measures along `route`, because km can repeat and jump."""

    statuses: tuple[str, ...]
    route: str | None = None
    interval_m: tuple[float, float] | None = None

    @property
    def parameters(self) -> dict[str, str | float | None]:
        from_m, to_m = self.interval_m or (None, None)
        return {"route": self.route, "from_m": from_m, "to_m": to_m}

    def build_where_clause(self, layer: Layer) -> str:
        """Return the SQL condition for `layer`, to be run with `parameters`."""
        status = f"coalesce(status, 'detected') IN ({', '.join(map(repr, self.statuses))})"
        if {*STATUSES} - {*self.statuses} <= {"rejected"}:  # keeps user-defined statuses
            status = "1" if "rejected" in self.statuses else "status IS NOT 'rejected'"
        if layer.name in ASSETS:
            return f"{status} AND {self._build_position_clause(layer)}"
        if layer.name not in _DEPENDENT_LAYERS:
            return self._build_position_clause(layer)
        has_route = "route" in layer.field_names
        excluded_ids = " UNION ALL ".join(
            f"SELECT asset_id FROM {name} WHERE asset_id IS NOT NULL "
            f"AND ({status if has_route else self.build_where_clause(assets)}) IS NOT 1"
            for name, assets in ASSETS.items()
        )
        return f"coalesce(asset_id, '') NOT IN ({excluded_ids}) AND {self._build_position_clause(layer)}"

    def build_warning(self, tables: Tables, layer: Layer) -> str | None:
        """Return a warning if the route filter cannot be applied to `layer`, or to some of its assets."""
        if self.route is None or layer.name in _DEPENDENT_LAYERS:
            return None
        if "route" not in layer.field_names:
            return f"{layer.name} has no route or km, so all of it was exported."
        query = f"SELECT count(*) FROM {layer.name} WHERE route IS NULL AND status IS NOT 'rejected'"
        if layer.name in ASSETS and (count := tables.db.execute(query).fetchone()[0]):
            return f"Left out because they have no route or km: {count} of {layer.name}."
        return None

    def _build_position_clause(self, layer: Layer) -> str:
        fields = layer.field_names
        if self.route is None or "route" not in fields:
            return "1"
        if self.interval_m is None:
            return "route = :route"
        start = [name for name in ("measure_from_m", "measure_m") if name in fields]
        end = [name for name in ("measure_to_m",) if name in fields]
        end += ["measure_m + length_m"] * ({"measure_m", "length_m"} <= {*fields}) + start
        start_m, end_m = (f"coalesce({', '.join(terms)}, NULL)" for terms in (start, end))
        # An interval that only touches the range is excluded, and a point on its boundary is included.
        tolerance_m = f"iif({end_m} > {start_m}, -{MEASURE_TOLERANCE_M}, {MEASURE_TOLERANCE_M})"
        return f"route = :route AND {end_m} >= :from_m - {tolerance_m} AND {start_m} <= :to_m + {tolerance_m}"


def parse_choices(requested: str | Iterable[str], choices: Iterable[str], noun: str) -> tuple[str, ...]:
    """Return the `requested` names, which may be separated by commas. `all` selects all `choices`."""
    tokens = ",".join([requested] if isinstance(requested, str) else requested).casefold().split(",")
    names, choices = tuple(dict.fromkeys(filter(None, map(str.strip, tokens)))), tuple(choices)
    if unknown := [name for name in names if name not in (*choices, "all")]:
        raise InputError(f"There is no {noun} '{unknown[0]}'. Choose from {', '.join(choices)}, or all.")
    return choices if "all" in names else names


def resolve_km_range(
    route: Route, km_from: str | float | None, km_to: str | float | None, unit: Unit | None
) -> tuple[float, float]:
    """Convert a km range, in either order, to measures. It may start in a jump or pass the route's end."""
    ends, cause = [], ""
    for text, default_m in ((km_from, -np.inf), (km_to, np.inf)):
        if text is None:
            ends.append(np.full(2, default_m))
            continue
        address = parse_address(text, unit or get_default_unit(route.chainage.notation))
        (measures_m,) = find_address_measures(route, [address])
        is_on_route = np.isfinite(measures_m[0])
        ends.append(measures_m if is_on_route else find_next_measure(route, np.full(2, address.km)))
        if not is_on_route:
            cause = (
                f"km {text} is not on route {route.route_id}: {route.chainage.explain_missing_km(address.km)}"
            )
    from_m, to_m = float(np.min(ends)), float(np.max(ends))
    sections = route.chainage.sections
    if cause and min(to_m, sections[-1].to_m) <= max(from_m, sections[0].from_m):
        raise InputError(f"{cause}. Give a range that reaches the route; for metres, add --unit m.")
    return from_m, to_m
