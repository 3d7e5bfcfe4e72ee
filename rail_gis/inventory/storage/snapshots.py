"""Copies of an inventory, taken before a step that discards something."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from rail_gis.errors import InventoryError
from rail_gis.inventory.storage.connection import open_connection, read_inventory_id
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.storage.user_data import UserValue, read_user_values
from rail_gis.io.atomic_write import commit_file, open_staging_directory

_RETAINED_NEWEST_COUNT, _RETAINED_DAY_COUNT = 3, 3
_NAME_PATTERN = "????-??-??T??????.??????Z-before-*.gpkg"


def get_snapshot_directory(inventory: Path) -> Path:
    return inventory.with_name(f"{inventory.stem}.snapshots")


def list_snapshots(inventory: Path) -> list[Path]:
    """Return the inventory's own snapshots, oldest first. Those with another ID are ignored."""
    paths, snapshots = sorted(get_snapshot_directory(inventory).glob(_NAME_PATTERN)), []
    if not paths:
        return []
    with open_connection(inventory) as db:
        inventory_id = read_inventory_id(db)
    for path in paths:
        with suppress(InventoryError), open_connection(path) as db:
            if read_inventory_id(db) == inventory_id:
                snapshots.append(path)
    return snapshots


def get_restore_marker_path(inventory: Path) -> Path:
    """Return the file that names an unfinished restore's source, so that a retry restores the same one."""
    return get_snapshot_directory(inventory) / "restoring"


def ensure_snapshot(tables: Tables, inventory: Path, operation: str) -> Path:
    """Take one snapshot per transaction, named after `operation`, and return its path.

    Call it before the first change: a large transaction locks out even this process's readers.
    """
    tables.snapshot = tables.snapshot or take_snapshot(inventory, operation)
    get_restore_marker_path(inventory).unlink(missing_ok=True)
    return tables.snapshot


def take_snapshot(inventory: Path, operation: str, spare: Path | None = None) -> Path:
    """Copy the committed state, including the write-ahead log, and prune old snapshots except `spare`.

    The caller holds the write lock.
    """
    snapshot = (
        get_snapshot_directory(inventory) / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}Z-before-{operation}.gpkg"
    )
    with open_staging_directory(snapshot) as staging_directory:
        staged = staging_directory / snapshot.name
        # A copy is as private as its original.
        staged.touch(inventory.stat().st_mode & 0o777 | 0o600)
        with (
            open_connection(inventory) as source,
            open_connection(staged, f"A snapshot of {inventory}") as copy,
        ):
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        commit_file(staged, snapshot)
    prune_snapshots(inventory, spare)
    return snapshot


def prune_snapshots(inventory: Path, spare: Path | None = None) -> None:
    """Delete old snapshots, except `spare` and any that holds the only copy of a user's value.

    The newest are kept, and each recent day's first: reprocessing many surveys must not push out the start.
    """
    snapshots = list_snapshots(inventory)
    first_of_day = {path.name[:10]: path for path in reversed(snapshots)}
    expired = set(snapshots[:-_RETAINED_NEWEST_COUNT]) - set(
        list(first_of_day.values())[:_RETAINED_DAY_COUNT]
    )
    read_values = cache(_read_snapshot_values)
    for path in sorted(expired):
        keep_marker = path.with_suffix(".keep")  # saves comparing that snapshot with the others each time
        if keep_marker.exists() or (spare and spare.samefile(path)):
            continue
        with suppress(InventoryError):  # a snapshot that cannot be read is kept
            others = [other for other in reversed(snapshots) if other != path]
            if _has_only_copy(path, others, read_values):
                keep_marker.touch()
            else:
                path.unlink()
                snapshots.remove(path)


def _has_only_copy(snapshot: Path, others: list[Path], read_values: Callable[[Path], set[UserValue]]) -> bool:
    """Whether `snapshot` has a value that none of `others` has and that the user did not replace later."""
    unique = read_values(snapshot)
    # A restore discards values without regard to each, so after one a different value is no replacement.
    restores = [path for path in (snapshot, *others) if path.stem.endswith("-before-restore")]
    for other in others:
        if not unique:
            break
        unique = unique - read_values(other)
        if other > snapshot and not any(snapshot <= restore < other for restore in restores):
            replaced = {(value.layer, value.row_key, value.field) for value in read_values(other)}
            unique = {value for value in unique if (value.layer, value.row_key, value.field) not in replaced}
    return bool(unique)


def _read_snapshot_values(snapshot: Path) -> set[UserValue]:
    with open_connection(snapshot) as db:
        return read_user_values(db)
