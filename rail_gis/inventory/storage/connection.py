"""Opening an inventory's file with sqlite3.

GDAL never opens an inventory here: it cannot update rows, it may replace a locked file, and closing it
would release this process's lock.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

from pyproj import CRS

from rail_gis.errors import InventoryError, InventoryLockedError
from rail_gis.io.atomic_write import DISK_FULL

FORMAT_TABLE = "gpkgext_rail_gis"  # editors do not offer tables with the prefix of GeoPackage extensions
LOCK_TIMEOUT_S = 10.0
_CHECKPOINT_INTERVAL_S = 0.05
_CACHE_KIB, _SPILL_THRESHOLD_KIB = 65_536, 262_144
NOT_AN_INVENTORY_MESSAGE = (
    "is not a Rail GIS inventory, and was left untouched. Give an inventory, or a new file's name."
)
LOCKED_MESSAGE = "is locked by another program. Let it finish or save its edits, then try again."
_ERROR_MESSAGES = {
    "SQLITE_BUSY": LOCKED_MESSAGE,
    "SQLITE_NOTADB": NOT_AN_INVENTORY_MESSAGE,
    "SQLITE_CANTOPEN": "cannot be opened. Give a file in a directory that you may write to.",
    "SQLITE_READONLY": "is read-only. Make it and its directory writable.",
    "SQLITE_FULL": DISK_FULL,
    "SQLITE_IOERR": "cannot be read or written. Check that its disk is connected and not full.",
}


@contextmanager
def open_connection(path: Path, name: str | None = None) -> Iterator[sqlite3.Connection]:
    """Open `path` and translate SQLite errors into `InventoryError`, calling the file `name` if given.

    Uncommitted changes are rolled back on exit.
    """
    if path.is_dir():
        raise InventoryError(f"{path} {NOT_AN_INVENTORY_MESSAGE}")
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S, isolation_level=None)) as db:
            yield db
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.ProgrammingError):
            raise
        code = "_".join(error.sqlite_errorname.split("_")[:2])
        cause = _ERROR_MESSAGES.get(
            code, f"cannot be used ({error}). Undo changes to its layout, or restore a copy."
        )
        error_type = InventoryLockedError if cause == LOCKED_MESSAGE else InventoryError
        raise error_type(f"{name or path} {cause}") from error


def checkpoint_wal(db: sqlite3.Connection, path: Path) -> None:
    """Move committed changes from the write-ahead log into the file, retrying for `LOCK_TIMEOUT_S`.

    QGIS leaves the file in WAL mode, where a copy of the .gpkg alone lacks what is still in the log.

    Raises:
        InventoryError: A reader of the earlier state, or a full disk, prevents it. The commit stands.
    """
    deadline, cause = time.monotonic() + LOCK_TIMEOUT_S, "another program is still reading it"
    while True:
        try:
            # Unlike the other modes, PASSIVE does not keep an editor from saving in the meantime.
            is_busy, frame_count, copied_count = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        except sqlite3.OperationalError:
            cause = "its disk is full or failing"
            break
        if not is_busy and copied_count == frame_count:
            return
        if time.monotonic() > deadline:
            break
        time.sleep(_CHECKPOINT_INTERVAL_S)
    raise InventoryError(
        f"The change is saved in {path}-wal, but not yet in {path.name} itself, because {cause}. A copy of "
        f"{path.name} would lack it. Close the programs that have it open, then run `rail-gis info` on it."
    )


def is_writable(path: Path) -> bool:
    """Return whether SQLite can write `path` and a journal in its directory."""
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def limit_memory(db: sqlite3.Connection) -> None:
    """Keep all but very large changes in the cache until the commit, because QGIS reads without a lock."""
    db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    db.execute(f"PRAGMA cache_spill = -{_SPILL_THRESHOLD_KIB}")


def has_content(path: Path) -> bool:
    """Return whether `path` exists and is not an empty database."""
    if not path.exists():
        return False
    with open_connection(path) as db:
        return not is_empty_database(db)


def is_empty_database(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def list_column_names(db: sqlite3.Connection, table: str) -> list[str]:
    """List the columns of `table`. The list is empty if the table does not exist."""
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]


def read_inventory_id(db: sqlite3.Connection) -> str:
    """Return the UUID that an inventory shares with its snapshots.

    Formats 1 and 2 store none. Theirs is derived from the millisecond in which the file's first style was
    created, so that an old snapshot and the migrated inventory agree.
    """
    if "inventory_id" in list_column_names(db, FORMAT_TABLE):
        return str(db.execute(f"SELECT inventory_id FROM {FORMAT_TABLE}").fetchone()[0])
    (created_at,) = db.execute(
        "SELECT coalesce((SELECT min(update_time) FROM layer_styles), min(last_change)) FROM gpkg_contents"
    ).fetchone()
    return str(uuid5(NAMESPACE_OID, created_at))


def quote_identifier(name: str) -> str:
    """Quote a table or column name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def read_crs(db: sqlite3.Connection) -> tuple[int, CRS]:
    """Return the inventory's `srs_id` and CRS."""
    srs_id, authority, definition = db.execute(
        "SELECT srs_id, organization || ':' || organization_coordsys_id, definition "
        "FROM gpkg_spatial_ref_sys JOIN gpkg_contents USING (srs_id) WHERE table_name = 'routes'"
    ).fetchone()
    return srs_id, CRS(authority if authority.startswith("EPSG:") else definition)
