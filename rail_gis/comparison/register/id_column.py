"""Choosing which of a register's columns holds the owner's asset IDs."""

from collections.abc import Mapping

import pandas as pd

from rail_gis.comparison.register.value_aliases import parse_asset_type

_SCOPE_FIELDS = ["route", "type", "track", "rail", "side"]  # an ID may recur where one of these differs
_UNIQUE_RATIO = 0.9  # tolerates mistyped IDs
_MIN_UNIQUE_RATIO = 0.5


def choose_id_column(candidates: Mapping[str, pd.Series], cells: pd.DataFrame) -> str | None:
    """Return the heading of the first column that identifies its rows, or None if none does.

    Args:
        candidates: Columns whose headings can mean an ID, best first.
        cells: The register's fields, with the same index.
    """
    first = next(iter(candidates))
    if first.casefold() == "owner_id":  # an export, in which several rail segments share one ID
        return first
    scope = cells[cells.columns.intersection(_SCOPE_FIELDS)]
    ratios = {
        heading: 0.0 if _lists_types(ids) else 1 - scope.assign(id=ids)[ids.notna()].duplicated().mean()
        for heading, ids in candidates.items()
        if ids.notna().any()
    }
    if not ratios:
        return first
    best = max(ratios, key=lambda heading: min(ratios[heading], _UNIQUE_RATIO))
    return best if ratios[best] > _MIN_UNIQUE_RATIO else None


def _lists_types(ids: pd.Series) -> bool:
    """Return whether a column such as `Equipment` holds `Signal` and `Switch` instead of numbers."""
    return all(text.isalpha() and parse_asset_type(text)[0] for text in ids.dropna())
