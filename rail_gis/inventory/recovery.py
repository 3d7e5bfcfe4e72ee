"""Restoring an inventory from one of its snapshots."""

import os
import sqlite3
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rail_gis.errors import InputError, InventoryError, InventoryLockedError
from rail_gis.inventory.storage.connection import (
    LOCKED_MESSAGE,
    checkpoint_wal,
    limit_memory,
    list_column_names,
    open_connection,
    read_inventory_id,
)
from rail_gis.inventory.storage.ddl import is_current_format, read_format_version
from rail_gis.inventory.storage.snapshots import (
    get_restore_marker_path,
    get_snapshot_directory,
    list_snapshots,
    take_snapshot,
)
from rail_gis.inventory.storage.user_data import read_user_values
from rail_gis.io.atomic_write import write_atomically
from rail_gis.progress import Progress, ignore_progress


@dataclass(frozen=True)
class RestoreResult:
    """The result of `restore`.

    Attributes:
        inventory: The inventory's path.
        snapshot: The path of the restored snapshot.
        undo: The path of a snapshot of the replaced state.
        discarded: Per layer, the number of rows with user data, surveys or routes that only `undo` holds.
    """

    inventory: str
    snapshot: str
    undo: str  # a snapshot of the state that was replaced
    discarded: dict[
        str, int
    ]  # layer -> rows with user data, or surveys or routes, that are now only in `undo`


def restore(
    inventory: Path | str,
    snapshot: Path | str | None = None,
    *,
    discard_changes: bool = False,
    progress: Progress = ignore_progress,
) -> RestoreResult:
    """Replace the inventory's content by a snapshot's, also while QGIS has it open.

    Args:
        inventory: The inventory. Its present state becomes a snapshot.
        snapshot: The path or file name of one of its snapshots. Default: the newest.
        discard_changes: Consent to discarding the edits, surveys and routes that the snapshot lacks.
        progress: Called with the stage, the steps done and their total.

    Raises:
        InventoryError: The snapshot is another inventory's, or consent is needed and not given.
    """
    path = Path(inventory)
    source_path = _resolve_snapshot(path, snapshot)
    with open_connection(source_path) as source, open_connection(path) as db:
        is_current_format(source, source_path)  # refuses a foreign, newer or damaged snapshot
        if read_inventory_id(source) != read_inventory_id(db):
            raise InventoryError(
                f"{source_path} is a snapshot of another inventory, not of {path}. "
                "To use it, copy it to a new name."
            )
        limit_memory(db)
        db.execute("BEGIN IMMEDIATE")
        discarded = _count_discarded_rows(db, source)
        if discarded and not discard_changes:
            counts = ", ".join(f"{row_count} in {layer}" for layer, row_count in discarded.items())
            raise InventoryError(
                f"Restoring {source_path.name} would discard rows of {path} that were added, edited or "
                f"decided on since: {counts}. Nothing was changed. To restore it anyway, add "
                "--discard-changes; the present state is then kept as a snapshot."
            )
        progress("Restoring", 0, 1)
        with write_atomically(get_restore_marker_path(path)) as marker_path:
            marker_path.write_bytes(bytes(source_path.absolute()))
        undo = take_snapshot(path, "restore", spare=source_path)
        db.execute("ROLLBACK")
        source.backup(db, progress=lambda status, *_: _raise_if_busy(status, path))
        get_restore_marker_path(path).unlink(missing_ok=True)
        checkpoint_wal(db, path)
    return RestoreResult(str(path), str(source_path), str(undo), discarded)


def _count_discarded_rows(db: sqlite3.Connection, snapshot: sqlite3.Connection) -> dict[str, int]:
    rows = {(value.layer, value.row_key) for value in read_user_values(db) - read_user_values(snapshot)}
    for layer, id_field in (("surveys", "survey_id"), ("routes", "route")):
        if id_field in list_column_names(db, layer):  # a restore also repairs a deleted layer
            query = f"SELECT '{layer}', {id_field} FROM {layer}"
            rows |= set(db.execute(query)) - set(snapshot.execute(query))
    return dict(sorted(Counter(layer for layer, _ in rows).items()))


def _resolve_snapshot(path: Path, snapshot: Path | str | None) -> Path:
    directory = get_snapshot_directory(path)
    if not path.exists():
        raise InventoryError(
            f"{path} does not exist. To bring it back, copy a snapshot from {directory} to this name."
        )
    with open_connection(path) as db:
        read_format_version(db, path)  # refuses a foreign or newer file
    snapshots = list_snapshots(path)
    choices = [Path(snapshot), directory / snapshot] if snapshot else snapshots[-1:]
    if not snapshot and (marker_path := get_restore_marker_path(path)).exists():
        choices.insert(0, Path(os.fsdecode(marker_path.read_bytes())))
    for choice in choices:
        if choice.is_file() and not choice.samefile(path):
            return choice
    names = ", ".join(snapshot.name for snapshot in snapshots)
    raise InputError(
        f"{path} has no snapshot{f' {snapshot}' if snapshot else ''}. "
        f"In {directory} it has: {names or 'none'}."
    )


def _raise_if_busy(status: int, path: Path) -> None:
    # Otherwise the backup would wait for the lock indefinitely.
    if status == sqlite3.SQLITE_BUSY:
        raise InventoryLockedError(f"{path} {LOCKED_MESSAGE}")
