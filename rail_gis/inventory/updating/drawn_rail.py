"""Converting rail that a user drew into entries, so that surveys override it as they do a register.

Rail that is drawn over surveyed rail is a correction of the survey, and stays as drawn.
"""

import numpy as np
import pandas as pd

from rail_gis.inventory.assets.addressing import compute_address_fields
from rail_gis.inventory.linking.matching import find_pairs_along_rail
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, ENTRY_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.layers import ASSETS

_NAME = "rail_segments"
_DRAWN_WHERE_CLAUSE = (
    "survey_id IS NULL AND geom NOT NULL AND status IS NOT 'rejected' AND presence IS NOT 'replaced' "
    f"AND NOT EXISTS (SELECT 1 FROM {COMPUTED_TABLES[_NAME].name} AS computed "
    f"WHERE computed.asset_id = {_NAME}.asset_id AND computed.geom NOT NULL)"
)


def convert_drawn_rail(context: UpdateContext) -> list[tuple[str, str]]:
    """Convert the drawn segments that a sighting or an entry overlaps. Return their routes and tracks."""
    tables = context.tables
    drawn = tables.read_rows(ASSETS[_NAME], _DRAWN_WHERE_CLAUSE)[["geom", *ASSETS[_NAME].field_names]]
    if drawn.empty:
        return []
    drawn = drawn.assign(**compute_address_fields(drawn, context.routes)).dropna(subset="route")
    where, parameters = build_in_clause("route", drawn["route"].unique())
    surveyed = tables.read_rows(
        COMPUTED_TABLES[_NAME], f"{where} AND origin = 'survey' AND presence = 'present'", parameters
    )
    i, _, gap_m = find_pairs_along_rail(drawn, surveyed, 0.0)
    drawn = drawn[2 * np.bincount(i, -gap_m, len(drawn)) < drawn["length_m"]]

    others = pd.concat(
        [tables.read_rows(table[_NAME], where, parameters) for table in (SIGHTING_TABLES, ENTRY_TABLES)]
    )
    i, j, _ = find_pairs_along_rail(drawn, others, 0.0)
    i, first = np.unique(i, return_index=True)
    drawn = drawn.iloc[i].assign(
        **{name: others[name].to_numpy()[j[first]] for name in ("track", "rail")},
        origin="user",
        presence="present",
        edited=None,
    )
    tables.update_rows(ASSETS[_NAME], drawn)
    tables.delete_where(COMPUTED_TABLES[_NAME], *build_in_clause("asset_id", drawn["asset_id"]))
    for table in (COMPUTED_TABLES, ENTRY_TABLES):
        tables.insert_rows(table[_NAME], drawn)
    return list(zip(drawn["route"], drawn["track"], strict=True))
