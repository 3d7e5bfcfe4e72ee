"""Moving an export's staged files to their destination, all or none, without overwriting users' files."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.exporting.checksums import has_valid_signature, hash_file, read_checksum_list
from rail_gis.exporting.context import get_side_table_path
from rail_gis.inventory.storage.connection import FORMAT_TABLE
from rail_gis.io.atomic_write import commit_file, is_sqlite_file
from rail_gis.io.tables import DATA_DICTIONARY_TABLE

_SHAPEFILE_INDEX_SUFFIXES = (".qix", ".sbn", ".sbx", ".qpj")  # stale once the .shp is replaced


def check_replaceable(targets: Sequence[Path], output: Path, overwrite: bool) -> None:
    """Raise for an inventory, a locked file and, unless `overwrite`, any but an export's unmodified files."""
    checksums = read_checksum_list(get_side_table_path(output, DATA_DICTIONARY_TABLE), output.stem)
    for path in (path for path in targets if path.exists()):
        if path.is_dir():
            raise InputError(f"{path} is a directory. Give a file name.")
        if FORMAT_TABLE in _list_sqlite_tables(path):
            raise InputError(f"{path} is an inventory, which an export never replaces. Give another name.")
        if _is_locked(path):
            raise _build_locked_error(path)
        if overwrite or not path.stat().st_size:
            continue
        if not (hash_file(path) == checksums[path] if path in checksums else has_valid_signature(path)):
            raise InputError(
                f"{path} exists, and is not an earlier export to {output.name}, or was edited since. "
                "Give another name, or add --overwrite."
            )


def commit_output(staging_directory: Path, output: Path, overwrite: bool, warnings: list[str]) -> list[Path]:
    """Replace the earlier export's files with the staged ones, and return their paths. Undo on failure."""
    dictionary = get_side_table_path(output, DATA_DICTIONARY_TABLE)
    targets = [output.with_name(path.name) for path in sorted(staging_directory.iterdir())]
    check_replaceable(targets, output, overwrite)
    obsolete = _find_obsolete_files(output, targets, warnings)
    if len(targets) == 1:
        commit_file(staging_directory / output.name, output)
        return targets
    # The dictionary comes first and goes last, so after a kill it lists the files that are there.
    new_paths = sorted(targets, key=lambda path: path != dictionary)
    old_paths = [*obsolete, *reversed(new_paths)]
    old_paths += [
        path.with_suffix(suffix)
        for path in old_paths
        if path.suffix == ".shp"
        for suffix in _SHAPEFILE_INDEX_SUFFIXES
    ]
    (backup_directory := staging_directory / ".old").mkdir()
    moves = [(path, backup_directory / path.name) for path in old_paths if path.exists()]
    moves += [(staging_directory / path.name, path) for path in new_paths]
    for done_count, (source, target) in enumerate(moves):
        try:
            commit_file(source, target)
        except BaseException as error:
            for origin, moved in reversed(moves[:done_count]):
                moved.replace(origin)
            if isinstance(error, PermissionError):
                raise _build_locked_error(output.with_name(source.name)) from error
            raise
    return targets


def _find_obsolete_files(output: Path, targets: Sequence[Path], warnings: list[str]) -> list[Path]:
    """Return the earlier export's files that this one does not write, except layers that were edited."""
    checksums = read_checksum_list(get_side_table_path(output, DATA_DICTIONARY_TABLE), output.stem)
    obsolete = sorted(path for path in checksums.keys() - targets if path.is_file())
    edited = [path for path in obsolete if hash_file(path) != checksums[path]]
    warnings += [f"{path} was edited after the earlier export, and is left as it is." for path in edited]
    obsolete = [path for path in obsolete if path.stem not in {path.stem for path in edited}]
    if locked := next(filter(_is_locked, obsolete), None):
        raise _build_locked_error(locked)
    return obsolete


def _build_locked_error(path: Path) -> InputError:
    return InputError(
        f"{path} is open in another program, or read-only. Nothing was changed: close it and try again."
    )


def _is_locked(path: Path) -> bool:
    """Return whether SQLite, Excel or LibreOffice has a lock file for `path`, or it cannot be written."""
    lock_names = (f"{path.name}-wal", f"{path.name}-journal", f"~${path.name}", f".~lock.{path.name}#")
    if any(path.with_name(name).exists() for name in lock_names):
        return True
    try:
        path.open("r+b").close()
        if is_sqlite_file(path):
            with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as db:
                db.executescript("BEGIN EXCLUSIVE; ROLLBACK")
    except OSError, sqlite3.OperationalError:
        return True
    return False


def _list_sqlite_tables(path: Path) -> list[str]:
    if not is_sqlite_file(path):
        return []
    try:
        with closing(sqlite3.connect(path, timeout=0)) as db:
            return [name for (name,) in db.execute("SELECT name FROM sqlite_master")]
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is locked or damaged, and may be an inventory. Give another name."
        ) from error
