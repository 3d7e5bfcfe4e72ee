"""Merging newly computed asset values with users' edits."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rail_gis.inventory.assets.addressing import compute_address_fields
from rail_gis.inventory.assets.decision_expiry import LOCATION_COLUMNS, expire_decisions
from rail_gis.inventory.assets.edit_detection import (
    AssetVersions,
    compare_cells,
    find_edits,
    find_entered_owner_values,
)
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import build_in_clause, coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.schema.audit_layers import REGISTER_VALUES
from rail_gis.schema.layers import USER_FIELD_NAMES, Layer


def list_pinned_ids(
    context: UpdateContext, layer: Layer, where: str = "1", parameters: Sequence[Any] = ()
) -> list[str]:
    """List the assets that a user added and, among those that `where` selects, the moved and unobserved."""
    computed = COMPUTED_TABLES[layer.name].name
    position_columns = ["geom", *(name for name in ("kind", "rail", "side") if name in layer.field_names)]
    moved = " OR ".join(f"asset.{name} IS NOT machine.{name}" for name in position_columns)
    return context.tables.query_column(
        f"SELECT asset_id FROM {layer.name} WHERE survey_id IS NULL AND asset_id NOT NULL UNION "
        f"SELECT asset_id FROM {computed} AS machine WHERE ({where}) AND (survey_id IS NULL OR EXISTS "
        f"(SELECT 1 FROM {layer.name} AS asset WHERE asset_id = machine.asset_id AND ({moved})))",
        parameters,
    )


def read_pinned_positions(
    context: UpdateContext, layer: Layer, where: str = "1", parameters: Sequence[Any] = ()
) -> pd.DataFrame:
    """Read the pinned assets: those whose position does not come from a sighting."""
    ids = list_pinned_ids(context, layer, where, parameters)
    if not ids:
        return coerce_column_types(layer, pd.DataFrame({"geom": []}))
    existing = AssetMerger(context, layer, ids).list_match_candidates()
    return existing[existing["is_edited"] | existing["survey_id"].isna()]


class AssetMerger:
    """A batch of one layer's assets. All three frames are indexed by `asset_id`.

    Attributes:
        assets: The rows that users see and edit. `fid` is NaN for a deleted row.
        computed: The values that the engine last wrote. `fid` is NaN for an asset that a user added.
        edits: Whether a user set each cell of `assets`.
    """

    def __init__(self, context: UpdateContext, layer: Layer, ids: Iterable[str]) -> None:
        self._context, self._tables, self._layer = context, context.tables, layer
        self._user_columns = self._tables.list_user_columns(layer)
        selected = build_in_clause("asset_id", ids)
        assets = _index_by_asset_id(self._tables.read_rows(layer, *selected))
        computed = _index_by_asset_id(self._tables.read_rows(COMPUTED_TABLES[layer.name], *selected))

        rows = computed.index.union(assets.index, sort=False)
        self.computed = coerce_column_types(
            COMPUTED_TABLES[layer.name], computed.reindex(rows).fillna({"presence": "present"})
        )
        # A deleted asset counts as rejected.
        deleted = computed.drop(assets.index, errors="ignore").assign(fid=np.nan, status="rejected")
        assets = pd.concat([assets, deleted[deleted.columns.intersection(assets.columns)]])
        self.assets = coerce_column_types(layer, assets.reindex(rows))
        self.edits = find_edits(layer, self.assets, self.computed)

    def list_match_candidates(self) -> pd.DataFrame:
        """List each asset's computed row, and its edited row too (`is_edited`) if a user changed it."""
        edited = self.assets[self.edits.any(axis=1)].drop(columns=self._user_columns)
        edited.update(compute_address_fields(edited[self.edits["geom"][edited.index]], self._context.routes))
        rows = pd.concat([self.computed.assign(is_edited=False), edited.assign(is_edited=True)])
        return coerce_column_types(self._layer, rows[rows["geom"].notna()].reset_index(names="asset_id"))

    def select_user_values(self) -> pd.DataFrame:
        """Select the user columns and user fields of `assets`, without the values that an import derived."""
        values = self.assets[[*self._user_columns, *self.assets.columns.intersection(USER_FIELD_NAMES)]]
        entered = find_entered_owner_values(self.assets, self.computed)
        return values.assign(**values[entered.columns].where(entered))

    def inherit_user_values(self, parents: pd.Series) -> None:
        """Copy user values to split rail segments. `parents` maps each new `asset_id` to its parent's."""
        if parents.empty:
            return
        assets, computed, edits = (
            rows.loc[parents].set_axis(parents.index.rename("asset_id"))
            for rows in (self.assets, self.computed, self.edits)
        )
        edits[LOCATION_COLUMNS] = False
        self.assets = pd.concat([self.assets, assets.assign(fid=np.nan)])
        self.computed = pd.concat([self.computed, computed.assign(fid=np.nan)])
        self.edits = pd.concat([self.edits, edits])

    def write_assets(self, state: pd.DataFrame, replaced_ids: Collection[str] = ()) -> pd.DataFrame:
        """Write the rows that `state` changes.

        Args:
            state: The newly computed values, indexed by `asset_id`.
            replaced_ids: Rail segments that no survey observes any more and that other rail overlaps.

        Returns:
            All assets of the batch with edits applied. Deleted assets have the status `rejected`.
        """
        is_new = ~state.index.isin(self.computed.index)
        new = coerce_column_types(self._layer, state[is_new].rename_axis("asset_id"))
        for table in (self._layer, COMPUTED_TABLES[self._layer.name]):
            self._tables.insert_rows(table, new.reset_index())
        return (
            pd.concat([new, self._merge_existing(state[~is_new], replaced_ids)])
            if len(self.computed)
            else new
        )

    def _merge_existing(self, state: pd.DataFrame, replaced_ids: Collection[str]) -> pd.DataFrame:
        is_unobserved = ~self.computed.index.isin(state.index)
        has_user_data = self.edits.any(axis=1) | self.select_user_values().notna().any(axis=1)
        has_user_data |= self.assets["presence"] != self.computed["presence"]
        dropped = (
            is_unobserved & ~has_user_data
        )  # found only by results that have since been replaced or removed
        self._tables.delete_rows(self._layer, self.assets["fid"][dropped].dropna().tolist())
        self._tables.delete_rows(
            COMPUTED_TABLES[self._layer.name], self.computed["fid"][dropped].dropna().tolist()
        )

        assets, previous, edits = (rows[~dropped] for rows in (self.assets, self.computed, self.edits))
        computed_rows = pd.concat(
            [state, self._detach_orphans(self.computed[is_unobserved & has_user_data], replaced_ids)]
        ).reindex(previous.index)
        transferred = self._tables.read_rows(REGISTER_VALUES, "layer = ?", [self._layer.name])
        versions = AssetVersions(
            assets.copy(),
            previous,
            coerce_column_types(self._layer, computed_rows[previous.columns]),
            edits.copy(),
            _index_by_asset_id(transferred).reindex(previous.index),
        )
        expire_decisions(ASSET_CLASSES[self._layer.name], versions, self._context)
        relocated = assets[versions.edits["geom"] | is_unobserved[~dropped]]
        if len(relocated):
            existing = versions.computed.loc[relocated.index]
            relocated = relocated.assign(
                **{name: relocated[name].fillna(existing[name]) for name in ("route", "track")}
            )
            address = compute_address_fields(relocated, self._context.routes)
            versions.computed.loc[address.index, address.columns] = address

        merged = versions.apply_edits()
        is_visible = assets["fid"].notna() | (merged["status"] != "rejected")
        self._write_changed_cells(self._layer, assets[is_visible], merged[is_visible], self._user_columns)
        self._write_changed_cells(COMPUTED_TABLES[self._layer.name], previous, versions.computed)
        return merged

    def _detach_orphans(self, computed: pd.DataFrame, replaced_ids: Collection[str]) -> pd.DataFrame:
        """Clear `survey_id` of assets that are retained only for their user data."""
        where, parameters = build_in_clause("asset_id", computed.index)
        observed_ids = self._tables.query_column(
            f"SELECT asset_id FROM {SIGHTING_TABLES[self._layer.name].name} WHERE {where}", parameters
        )
        return computed.assign(
            survey_id=computed["survey_id"].where(computed.index.isin(observed_ids), None),
            origin=computed["origin"].fillna("user"),
            presence=computed["presence"].mask(computed.index.isin(replaced_ids), "replaced"),
        )

    def _write_changed_cells(
        self, table: Layer, old: pd.DataFrame, new: pd.DataFrame, user_columns: Sequence[str] = ()
    ) -> None:
        changes = compare_cells(
            old, new, ["geom", *(name for name in table.field_names if name != "asset_id")]
        )
        stored = old["fid"].notna()
        changed = stored & changes.any(axis=1)
        self._tables.update_rows(
            table, new.loc[changed, changes.columns[changes.any()]].set_axis(old["fid"][changed].astype(int))
        )
        added = new[~stored].assign(**old.loc[~stored, list(user_columns)])
        self._tables.insert_rows(table, added.reset_index(names="asset_id"), user_columns)


def _index_by_asset_id(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reset_index().drop_duplicates("asset_id").set_index("asset_id")
