"""Storing and removing the dated records that have entries instead of sightings: registers and work."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from typing import Literal

import pandas as pd

from rail_gis.inventory.storage.ddl import ENTRY_TABLES, SURVEY_DATES
from rail_gis.inventory.storage.tables import Tables, build_in_clause, coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.updating.asset_update import derive_layers
from rail_gis.schema.layers import SKIPPED, SURVEYS
from rail_gis.survey import Skipped


@dataclass(frozen=True)
class EntryRecord:
    """One imported register, or the work that was completed on one order.

    Attributes:
        survey_id: Its ID in the layer `surveys`. A stored record with this ID is replaced.
        kind: Its kind, which is also the `origin` of its entries.
        name: The register's file name, or the order's number.
        recorded_on: The date as of which the register holds, or on which the work was done.
        entries: By layer name, the rows of that layer's entry table, with `geom` in the inventory's CRS.
        source: The register's directory.
        skipped: The register's rows that were not used.
        warnings: Messages for the user.
        closes_order: Whether the work leaves nothing of its order to do.
    """

    survey_id: str
    kind: Literal["register", "work"]
    name: str
    recorded_on: date
    entries: Mapping[str, pd.DataFrame]
    source: str | None = None
    skipped: Sequence[Skipped] = ()
    warnings: Sequence[str] = ()
    closes_order: bool = False

    def compute_digest(self) -> str:
        """Return a hash of the date and the entries, which changes when a corrected file is imported."""
        digest = sha256(self.recorded_on.isoformat().encode())
        for rows in self.entries.values():
            digest.update(pd.util.hash_pandas_object(rows.drop(columns="geom"), index=False).to_numpy())
        return digest.hexdigest()


def has_entries(tables: Tables, survey_id: str) -> bool:
    """Return whether `survey_id` is an `EntryRecord`, even if a user deleted its row of `surveys`."""
    return any(
        tables.query_column(f"SELECT 1 FROM {table.name} WHERE survey_id = ? LIMIT 1", [survey_id])
        for table in ENTRY_TABLES.values()
    )


def update_records(tables: Tables, added: Sequence[EntryRecord], removed_ids: Collection[str] = ()) -> None:
    """Store `added`, delete the records `removed_ids`, and derive the assets that either affects."""
    where, parameters = build_in_clause("survey_id", [*removed_ids, *(record.survey_id for record in added)])
    user_columns = tables.list_user_columns(SURVEYS)
    user_values = tables.read_rows(SURVEYS, where, parameters).set_index("survey_id")[user_columns]
    tracks: set[tuple[str, str]] = set()
    affected: dict[str, list[str]] = defaultdict(list)

    def collect_affected() -> None:
        for name, table in ENTRY_TABLES.items():
            query = f"SELECT DISTINCT {{}} FROM {table.name} WHERE {where}"
            if name == "rail_segments":
                tracks.update(tables.db.execute(query.format("route, track"), parameters))
            elif asset_ids := tables.query_column(query.format("asset_id"), parameters):
                affected[name] += filter(None, asset_ids)

    collect_affected()
    for table in (SURVEYS, SURVEY_DATES, SKIPPED, *ENTRY_TABLES.values()):
        tables.delete_where(table, where, parameters)
    if added:
        _insert_records(tables, added, user_values)
        collect_affected()
    derive_layers(UpdateContext(tables), sorted(tracks), affected)


def _insert_records(tables: Tables, records: Sequence[EntryRecord], user_values: pd.DataFrame) -> None:
    rows = pd.DataFrame(
        {
            "survey_id": record.survey_id,
            "kind": record.kind,
            "name": record.name,
            "source": record.source,
            **dict.fromkeys(["surveyed_on", "given", "linked"], record.recorded_on.isoformat()),
            "images": 0,
            "models": "{}",
            "simulated": False,
            "warnings": "\n".join(record.warnings) or None,
            "digest": record.compute_digest(),
            "order_id": record.name if record.kind == "work" else None,
            "closes_order": record.closes_order,
        }
        for record in records
    )
    survey_rows = rows[rows.columns.intersection(SURVEYS.field_names)].join(user_values, "survey_id")
    tables.insert_rows(SURVEYS, coerce_column_types(SURVEYS, survey_rows), list(user_values))
    tables.insert_rows(SURVEY_DATES, coerce_column_types(SURVEY_DATES, rows))
    skipped = [(record.survey_id, skip.item, skip.reason) for record in records for skip in record.skipped]
    tables.insert_rows(SKIPPED, pd.DataFrame(skipped, columns=SKIPPED.field_names))
    for record in records:
        for name, entries in record.entries.items():
            tables.insert_rows(
                ENTRY_TABLES[name], entries.assign(survey_id=record.survey_id, origin=record.kind)
            )
