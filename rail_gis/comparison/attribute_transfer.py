"""Copying a register's IDs, laying years and tonnage to the assets, without overwriting user edits."""

import pandas as pd

from rail_gis.comparison.differences import build_asset_differences, format_value
from rail_gis.inventory.storage.tables import Tables, coerce_column_types
from rail_gis.schema.audit_layers import REGISTER_VALUES
from rail_gis.schema.layers import Layer

TRANSFERRED_FIELDS = ("owner_id", "laid_year", "tonnage_mgt")


def transfer_register_attributes(
    tables: Tables, layer: Layer, assets: pd.DataFrame, register_rows: pd.DataFrame, entries: pd.DataFrame
) -> pd.DataFrame:
    """Write the `TRANSFERRED_FIELDS` that the register fills, and record them in `register_values`.

    A value that differs from the recorded one is a user edit, and is kept. An asset loses the values of an
    earlier register if its ID now matches another asset.

    Args:
        tables: The inventory, open for writing.
        layer: The asset layer.
        assets: The layer's assets, from `read_assets`.
        register_rows: The entry of each matched asset, by `fid`.
        entries: All located entries of the layer.

    Returns:
        A `conflict` difference for each user edit that the register contradicts.
    """
    fields = [
        name for name in TRANSFERRED_FIELDS if name in layer.field_names and entries[name].notna().any()
    ]
    stored = tables.read_rows(REGISTER_VALUES, "layer = ?", [layer.name])
    previous = stored.drop_duplicates("asset_id").set_index("asset_id").reindex(assets["asset_id"])
    previous = previous.set_axis(assets.index)
    is_listed = (
        previous["owner_id"].isin(entries["owner_id"].dropna()) & assets["is_present"] & assets["in_scope"]
    )
    fids = assets.index[assets.index.isin(register_rows.index) | is_listed]
    assets, previous, register_rows = assets.loc[fids], previous.loc[fids], register_rows.reindex(fids)

    values, transferred, conflicts = assets[fields].copy(), previous[list(TRANSFERRED_FIELDS)].copy(), []
    for name in fields:
        is_user_edit = assets[name].notna() & (assets[name] != previous[name])
        values[name] = register_rows[name].mask(is_user_edit, assets[name])
        transferred[name] = register_rows[name].mask(is_user_edit)
        differs = is_user_edit & register_rows[name].notna() & (register_rows[name] != assets[name])
        conflicts.append(_build_edit_conflicts(assets[differs], register_rows[differs], name))
    if fields:
        tables.update_rows(layer, coerce_column_types(layer, values)[fields])
        tables.delete_rows(
            REGISTER_VALUES, stored.index[stored["asset_id"].isin(assets["asset_id"])].tolist()
        )
        transferred = transferred.dropna(how="all").assign(layer=layer.name, asset_id=assets["asset_id"])
        tables.insert_rows(
            REGISTER_VALUES,
            coerce_column_types(REGISTER_VALUES, transferred.dropna(how="all", subset=TRANSFERRED_FIELDS)),
        )
    return pd.concat([pd.DataFrame(), *conflicts])


def _build_edit_conflicts(assets: pd.DataFrame, register_rows: pd.DataFrame, field: str) -> pd.DataFrame:
    return build_asset_differences(assets, "conflict").assign(
        **register_rows[["owner_id", "register_row"]],
        field=field,
        register_value=register_rows[field].map(format_value),
        survey_value=assets[field].map(format_value),
        remark="a user or an import set this value, so it is kept",
    )
