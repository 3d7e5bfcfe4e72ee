"""Vectorized conversion of addresses to measures."""

from collections.abc import Sequence

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.notation import Address
from rail_gis.geo.linear_referencing.route import Route

_ROUNDING_M = 1.0


def find_address_measures(route: Route, addresses: Sequence[Address]) -> Array:
    """Return (N, 2) measures of the first and last position with each address: NaN if `route` lacks it."""
    km = [address.km for address in addresses]
    measures_m = _select_extremes(route.chainage.km_to_measures(km))
    near = _select_extremes(route.chainage.km_to_measures(km, _ROUNDING_M))
    # Only the notation distinguishes a km from its repeat, and rounding may pass a section's end.
    is_unambiguous = (near == measures_m).all(axis=1) & (measures_m[:, 0] == measures_m[:, 1])
    for index in np.flatnonzero(~is_unambiguous & np.isfinite(near[:, 0])).tolist():
        (measures_m[index],) = _select_extremes(route.chainage.address_to_measures(addresses[index])[None])
    return measures_m


def _select_extremes(measures: Array) -> Array:
    return np.column_stack([np.fmin.reduce(measures, axis=1), np.fmax.reduce(measures, axis=1)])


def find_next_measure(route: Route, km: Array) -> Array:
    """For (N,) `km` that `route` lacks, return the measure of the jump or the end that skips each."""
    sections = route.chainage.sections
    reached_km = np.maximum.accumulate([section.km_to for section in sections])
    starts_m = np.array([*(section.from_m for section in sections), sections[-1].to_m])
    return np.asarray(starts_m[reached_km.searchsorted(km)])
