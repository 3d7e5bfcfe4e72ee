"""Conversion between km, which is an address, and the measure, which is a length along the centreline."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.notation import Address, Notation, format_address

MEASURE_TOLERANCE_M = 0.001  # rounding, at the ends of sections
_SAME_POSITION_M = 1.0  # addresses are written to the metre
_ROUNDING_M = _SAME_POSITION_M / 2 + MEASURE_TOLERANCE_M


class Section(NamedTuple):
    """An interval of measures in which km increases linearly."""

    from_m: float
    to_m: float
    km_from: float
    km_to: float
    overlength_km: float = math.nan  # in an over-length, the post that the metres count from

    def clip_to(self, from_m: float, to_m: float) -> Section:
        km_from, km_to = np.interp([from_m, to_m], [self.from_m, self.to_m], [self.km_from, self.km_to])
        return Section(from_m, to_m, float(km_from), float(km_to), self.overlength_km)


class Chainage:
    """Sections in order of measure. Between two of them, km may jump and the line may have a gap."""

    def __init__(self, sections: Iterable[Section], notation: Notation = "12.345") -> None:
        self.sections = sorted(sections)
        self.notation: Notation = notation
        self._from_m, self._to_m, self._km_from, self._km_to, self._overlength_km = np.array(self.sections).T
        self._m_per_km = (self._to_m - self._from_m) / (self._km_to - self._km_from)
        steps_back = self._km_from[1:] < self._km_to[:-1] - MEASURE_TOLERANCE_M / 1000
        # Runs of sections within which no km repeats.
        self._passes = np.split(np.arange(len(self.sections)), np.flatnonzero(steps_back) + 1)

    def measure_to_km(self, measure_m: ArrayLike) -> Array:
        """Return (N,) km of measures in metres: NaN past the ends and in gaps."""
        measures = np.atleast_1d(np.asarray(measure_m, float))
        i = self._find_section(measures)
        km = self._km_from[i] + (measures - self._from_m[i]) / self._m_per_km[i]
        return np.where(
            (measures >= self._from_m[i] - MEASURE_TOLERANCE_M)
            & (measures <= self._to_m[i] + MEASURE_TOLERANCE_M),
            km,
            np.nan,
        )

    def measure_to_km_text(self, measure_m: ArrayLike) -> Array:
        """Return (N,) addresses of measures in metres, in the route's notation: None where km is NaN."""
        measures = np.atleast_1d(np.asarray(measure_m, float))
        km = self.measure_to_km(measures)
        has_km = np.isfinite(km)
        # Several assets share each metre, so each text is written once.
        keys = np.round(km[has_km] * 1000).astype(np.int64) * len(self.sections) + self._find_section(
            measures[has_km]
        )
        unique, inverse = np.unique(keys, return_inverse=True)
        metres, section = np.divmod(unique, len(self.sections))
        repeats = np.isnan(select_unique_measure(self.km_to_measures(metres / 1000, _ROUNDING_M)))
        # Only a notation with a plus sign distinguishes a km from its repeat in an over-length.
        exact: Notation = self.notation if "+" in self.notation else "12,3 + 45"
        rows = zip(metres.tolist(), repeats, self._get_post_km(section, metres / 1000).tolist(), strict=True)
        unique_texts = [
            format_address(m / 1000, exact if is_repeated else self.notation, post)
            for m, is_repeated, post in rows
        ]
        texts = np.full(len(measures), None, object)
        texts[has_km] = np.array(unique_texts, object)[inverse]
        return texts

    def km_to_measures(self, km: ArrayLike, tolerance_m: float = MEASURE_TOLERANCE_M) -> Array:
        """Return (N, K) measures of all positions within `tolerance_m` of each km, padded with NaN."""
        return self._search_sections(np.atleast_1d(np.asarray(km, float)), tolerance_m)[0]

    def address_to_measures(self, address: Address) -> Array:
        """Return (K,) measures of `address`, with NaN for positions that its notation rules out."""
        (measures_m,), (section,) = self._search_sections(np.array([address.km]), _ROUNDING_M)
        post_km = self._get_post_km(section, np.array(address.km))
        if address.in_overlength:
            return np.where(np.isclose(post_km, address.post_km), measures_m, np.nan)
        is_regular = np.isnan(post_km) & np.isfinite(measures_m)
        return (
            np.where(is_regular, measures_m, np.nan)
            if np.isfinite(address.post_km) and is_regular.any()
            else measures_m
        )

    def explain_missing_km(self, km: float) -> str:
        """Return why no position has `km`, as a clause for a message."""
        for before, after in pairwise(self.sections):
            if before.km_to < km < after.km_from:
                kind = (
                    "a hole in the line" if after.from_m - before.to_m > MEASURE_TOLERANCE_M else "a km jump"
                )
                from_text, to_text = self._format_km(before.km_to), self._format_km(after.km_from)
                return f"it falls in {kind} from {from_text} to {to_text}"
        first, last = self._format_km(self._km_from[0]), self._format_km(self._km_to[-1])
        return f"the route runs from {first} to {last}"

    def list_breaks(self) -> list[tuple[Section, Section]]:
        """Return the sections before and after each km jump and each gap."""
        return [
            (before, after)
            for before, after in pairwise(self.sections)
            if max(after.from_m - before.to_m, abs(after.km_from - before.km_to) * 1000) > MEASURE_TOLERANCE_M
        ]

    def _search_sections(self, km: Array, tolerance_m: float) -> tuple[Array, Array]:
        """Return the measure of each km in each pass, and its section index: two (N, K) arrays."""
        measures_m, sections = [], []
        for rows in self._passes:
            i = rows[(np.searchsorted(self._km_from[rows], km + tolerance_m / 1000, "right") - 1).clip(0)]
            before = (i - 1).clip(rows[0])
            i = np.where(km < np.minimum(self._km_from[i], self._km_to[before]), before, i)
            inside = km.clip(self._km_from[i], self._km_to[i])
            measure_m = self._from_m[i] + (inside - self._km_from[i]) * self._m_per_km[i]
            measures_m.append(np.where(np.abs(km - inside) * 1000 <= tolerance_m, measure_m, np.nan))
            sections.append(i)
        return np.column_stack(measures_m), np.column_stack(sections)

    def _get_post_km(self, section: Array, km: Array) -> Array:
        """Return the km of the over-length's post, also for a km that is in it only by rounding; else NaN."""
        after = (section + 1).clip(max=len(self.sections) - 1)
        leads_in = (np.abs(self._km_from[after] - km) * 1000 <= _ROUNDING_M) & (
            np.abs(self._km_from[after] - self._km_to[section]) * 1000 <= MEASURE_TOLERANCE_M
        )
        section_post_km = self._overlength_km[section]
        return np.asarray(
            np.where(np.isnan(section_post_km) & leads_in, self._overlength_km[after], section_post_km)
        )

    def _format_km(self, km: float) -> str:
        return format_address(km, self.notation)

    def _find_section(self, measure_m: Array) -> Array:
        return np.asarray(
            np.searchsorted(self._from_m, measure_m + MEASURE_TOLERANCE_M / 2, "right") - 1
        ).clip(0)


def select_unique_measure(candidates: Array) -> Array:
    """Reduce (N, K) candidates to (N,) measures: NaN where there is no position, or more than one."""
    first, last = np.fmin.reduce(candidates, axis=1), np.fmax.reduce(candidates, axis=1)
    return np.where(last - first <= _SAME_POSITION_M, last, np.nan)
