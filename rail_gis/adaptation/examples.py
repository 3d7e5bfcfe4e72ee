"""An inventory's decided and undecided assets, each with its best thumbnail."""

import pandas as pd

from rail_gis.inventory.storage.ddl import COMPUTED_TABLES
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.asset_classes import AssetClass

REJECTED, PRESENT = "rejected", "present"
"""The classes of a false detection, and of a real asset whose condition is not classified."""
CONDITION_LAYER = "fasteners"
"""The layer whose condition is classified. In the others, only false detections are."""


def read_examples(tables: Tables, asset_class: AssetClass) -> pd.DataFrame:
    """Read the decided assets, and the undecided ones of the same surveys, that have a thumbnail.

    Returns:
        By `asset_id`: `survey_id`, the JPEG `crop`, the model's class `model_label`, the reviewer's class
        `label` (missing if there is none), and `is_undecided`. Assets that await a site visit, or that a
        user has edited without a decision, have no label and are not undecided.
    """
    if asset_class.name == CONDITION_LAYER:
        is_corrected = "asset.condition IS NOT machine.condition"
        label, model_label = "nullif(asset.condition, 'not_assessable')", "observation.label"
    else:
        is_corrected, label = "0", f"'{PRESENT}'"
        model_label = f"iif(machine.status = 'detected', '{PRESENT}', '{REJECTED}')"
    is_decided = f"(asset.status IN ('confirmed', 'rejected') OR {is_corrected})"
    computed_table = COMPUTED_TABLES[asset_class.name].name
    assets = f"{asset_class.name} AS asset JOIN {computed_table} AS machine USING (asset_id)"
    # SQLite takes a non-aggregate column from the row that has the maximum.
    query = f"""
        SELECT asset.asset_id, machine.survey_id, crop, {model_label} AS model_label, max(score) AS score,
            CASE WHEN asset.status = 'rejected' THEN '{REJECTED}' WHEN {is_decided} THEN {label} END AS label,
            asset.status IS machine.status AND NOT ({is_corrected}) AND asset.edited IS NULL
                AND asset.reviewed_at IS NULL AND asset.site_visit IS NOT 1 AS is_undecided
        FROM {assets} JOIN observations AS observation
            ON observation.asset_id = asset.asset_id AND observation.survey_id = machine.survey_id
        WHERE crop NOT NULL AND asset.presence = 'present'
            AND machine.survey_id IN (SELECT machine.survey_id FROM {assets} WHERE {is_decided})
        GROUP BY asset.asset_id ORDER BY asset.fid"""
    return pd.read_sql(query, tables.db, "asset_id").astype({"is_undecided": bool})
