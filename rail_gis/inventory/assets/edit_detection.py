"""Detection of users' edits: values that differ from the last computed ones."""

from dataclasses import dataclass

import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.schema.layers import HISTORY_FIELDS, OWNER_FIELD_NAMES, USER_FIELD_NAMES, Layer

_HISTORY_COLUMNS = [field.name for field in HISTORY_FIELDS]


@dataclass
class AssetVersions:
    """The same assets as users see them, as previously computed, and as computed now."""

    assets: pd.DataFrame
    previous: pd.DataFrame
    computed: pd.DataFrame
    edits: pd.DataFrame  # whether a user set each cell of `assets`
    transferred: pd.DataFrame  # the owner's fields as `compare` last wrote them

    def apply_edits(self) -> pd.DataFrame:
        """Return the computed values, overridden by the edits.

        An edit of `presence` or of a date expires when the computed value changes.
        """
        assets, computed, edits = self.assets, self.computed, self.edits
        keep = ~compare_cells(
            self.previous, computed, [name for name in _HISTORY_COLUMNS if name != "edited"]
        )
        keep["presence"] &= keep["last_seen"]
        keep = edits.loc[:, edits.any()].join(keep)
        merged = computed.assign(
            **{name: assets[name].where(keep[name], computed[name]) for name in keep},
            **{name: assets[name] for name in USER_FIELD_NAMES if name in assets},
        )
        entered = find_entered_owner_values(assets, self.previous)
        for name, is_entered in entered.items():
            is_imported = computed[name].notna()
            is_entered = is_entered & ~(is_imported & (assets[name] == self.transferred[name]))
            merged[name] = assets[name].where(is_entered, computed[name])
            entered[name] = is_entered & is_imported
        edits = edits.join(entered)
        edited_rows = edits[edits.any(axis=1)]
        edited_names = [", ".join(edits.columns[row]) for row in edited_rows.to_numpy()]
        return merged.assign(edited=pd.Series(edited_names, edited_rows.index, object))


def compare_cells(a: pd.DataFrame, b: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return whether each cell of the columns `names` differs between `a` and `b`. NULL equals NULL."""
    return pd.DataFrame({name: _compare_column(name, a[name], b[name]) for name in names}, a.index)


def _compare_column(name: str, a: pd.Series, b: pd.Series) -> Array:
    a_values, b_values = a.to_numpy(), b.to_numpy()
    same = shapely.equals_identical(a_values, b_values) if name == "geom" else a_values == b_values
    differs: Array = ~same
    differs[differs] = pd.notna(a_values[differs]) | pd.notna(b_values[differs])
    return differs


def find_edits(layer: Layer, assets: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    """Return whether a user set each cell. A field listed in `edited` counts even if the values agree."""
    names = [
        "geom",
        *(
            name
            for name in layer.field_names
            if name not in ("asset_id", *_HISTORY_COLUMNS, *USER_FIELD_NAMES)
        ),
    ]
    return _find_overrides(assets, computed, names)


def find_entered_owner_values(assets: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    """Return whether each cell of `OWNER_FIELD_NAMES` comes from a user or `compare`, and not an import."""
    return _find_overrides(
        assets, computed, [name for name in OWNER_FIELD_NAMES if name in assets and name in computed]
    )


def _find_overrides(assets: pd.DataFrame, computed: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    edits = compare_cells(assets, computed, names)
    listed = assets["edited"].dropna().astype(str).str.replace(" ", "").str.get_dummies(",")
    return edits | listed.reindex(index=edits.index, columns=names, fill_value=0).astype(bool)
