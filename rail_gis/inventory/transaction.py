"""Transactions on an inventory, which migrate an older format first."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rail_gis.errors import InventoryError
from rail_gis.inventory.migrations import migrate_inventory
from rail_gis.inventory.storage.connection import checkpoint_wal, is_writable, limit_memory, open_connection
from rail_gis.inventory.storage.ddl import is_current_format
from rail_gis.inventory.storage.tables import Tables


@contextmanager
def open_transaction(path: Path, *, write: bool, require_checkpoint: bool = True) -> Iterator[Tables]:
    """Give an existing inventory's tables in one state. Changes are stored whole or not at all.

    Args:
        path: The inventory. An older format is migrated first; in a temporary copy if it is read-only.
        write: Whether to take the write lock.
        require_checkpoint: Whether a write fails if its commit cannot be moved out of the write-ahead log.
    """
    if not path.exists():
        raise InventoryError(f"{path} does not exist. Load a route or process a survey into it first.")
    with ExitStack() as stack:
        db = stack.enter_context(open_connection(path))
        if not is_current_format(db, path):
            if not write and not is_writable(path):
                source, name = db, f"A temporary copy of {path}"
                path = Path(stack.enter_context(TemporaryDirectory())) / path.name
                db = stack.enter_context(open_connection(path, name))
                source.backup(db)
            with _begin_transaction(db, write=True) as tables:
                migrate_inventory(tables, path)
        with _begin_transaction(db, write=write) as tables:
            yield tables
        if write and require_checkpoint:
            checkpoint_wal(db, path)
        elif write:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def _begin_transaction(db: sqlite3.Connection, *, write: bool) -> Iterator[Tables]:
    limit_memory(db)
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    tables = Tables(db)
    yield tables
    tables.flush_indexes()
    db.execute("COMMIT")
