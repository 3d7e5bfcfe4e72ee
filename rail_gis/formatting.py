"""Text formatting of counts, amounts, lengths and km intervals."""

from collections.abc import Sequence

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route

ORDER_KIND_LABELS = {"inspect_now": "Inspect now", "renewal": "Renew", "repair": "Repair", "verify": "Verify"}
_INSET_M = 0.01


def format_count(count: float, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, such as `3 orders`."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], max_count: int = 8) -> str:
    """Join `items` like `a, b and c`. Beyond `max_count` entries, the last is `N more`."""
    *first, last = (
        items if len(items) <= max_count else [*items[: max_count - 1], f"{len(items) - max_count + 1} more"]
    )
    return f"{', '.join(first)} and {last}" if first else last


def format_money(amount: float, currency: str) -> str:
    """Return `amount` in whole units of `currency`, such as `15,050 EUR`."""
    return f"{amount:,.0f} {currency}"


def format_length(length_m: float) -> str:
    """Return `length_m` in whole metres or, from 1 km, in kilometres."""
    return f"{length_m:.0f} m" if length_m < 999.5 else f"{length_m / 1000:,.2f} km"


def format_rail_name(track: str | None, rail: str | None) -> str:
    """Return a name such as `track 1, left rail`, omitting whatever is None."""
    return ", ".join(filter(None, [track and f"track {track}", rail and f"{rail} rail"]))


def format_km_intervals(route: Route, intervals_m: Sequence[Sequence[float]] | Array) -> list[str]:
    """Format (N, 2) measures on `route` like `12.300 to 12.450`, or as one km if both ends are equal."""
    return [" to ".join(dict.fromkeys(ends)) for ends in format_km_endpoints(route, intervals_m)]


def format_km_endpoints(
    route: Route, intervals_m: Sequence[Sequence[float]] | Array
) -> list[tuple[str, str]]:
    """Return the addresses of the start and the end of (N, 2) measures on `route`; `?` in a gap."""
    if not len(intervals_m):
        return []
    texts = route.measure_to_km_text(compute_inner_endpoints_m(route, intervals_m)).reshape(-1, 2)
    return [(start or "?", end or "?") for start, end in texts]


def compute_inner_endpoints_m(route: Route, intervals_m: Sequence[Sequence[float]] | Array) -> Array:
    """Return (2N,) measures just inside the ends of (N, 2) intervals.

    An end at a km jump thereby gets the km of its interval's side of the jump.
    """
    from_m, to_m = np.array(intervals_m, float).T
    inward_m = np.minimum(_INSET_M, (to_m - from_m) / 2)
    return np.asarray(np.c_[from_m + inward_m, to_m - inward_m].ravel().clip(0, route.length_m))
