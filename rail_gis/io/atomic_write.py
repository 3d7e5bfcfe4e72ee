"""Atomic file output, inter-process locks, and the translation of OS errors."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rail_gis.errors import InputError, RailGisError

DISK_FULL = "cannot be written because the disk is full. Free some space and try again."
_PERMISSION_DENIED = "cannot be accessed: permission denied. Check the permissions of it and its directory."
_OS_ERROR_CAUSES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), DISK_FULL),
    **dict.fromkeys((errno.EACCES, errno.EPERM), _PERMISSION_DENIED),
    errno.EROFS: "cannot be written because its file system is read-only. Use a writable directory.",
    errno.ENOENT: "does not exist.",
}
_SQLITE_HEADER = b"SQLite format 3\0"
_SIGNATURE_SEARCH_BYTES = 4096
_STAGING_PREFIX = ".unfinished-"
_LOCK_TIMEOUT_S = 0.5  # without a timeout, two processes that start together could both fail


@contextmanager
def translate_os_errors(path: Path | None = None) -> Iterator[None]:
    """Raise each `OSError` of the block as a `RailGisError` that names the file, the cause and the fix.

    Args:
        path: The file or directory that the block writes. It is named instead of a temporary file, and
            where the error names no file.
    """
    try:
        yield
    except OSError as error:
        name = path if path and _STAGING_PREFIX in str(error.filename) else error.filename or path
        if cause := _OS_ERROR_CAUSES.get(error.errno):
            raise RailGisError(f"{name or 'A file'} {cause}") from error
        detail = error.strerror or str(error)
        raise RailGisError(f"{name} cannot be read or written: {detail}." if name else detail) from error


def check_output_path(
    output: Path, inputs: Iterable[Path | str | None] = (), signature: bytes | None = None
) -> None:
    """Check that writing the file `output` destroys no input and no database, such as an inventory.

    Args:
        output: The file to be written.
        inputs: The files that the command reads. None is ignored.
        signature: Bytes near the start of the files that the command writes. If given, only such a file
            may be replaced.

    Raises:
        InputError: `output` is a directory, one of `inputs` or an SQLite database, or lacks `signature`.
    """
    if output.is_dir():
        raise InputError(f"The output {output} is a directory. Give a file name.")
    if not output.is_file():
        return
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"The output {output} is also an input. Give another file name.")
    if is_sqlite_file(output):
        raise InputError(f"The output {output} is an inventory or another database. Give another name.")
    if signature is not None and output.stat().st_size and signature not in _read_start(output):
        raise InputError(
            f"The output {output} exists, and Rail GIS did not write it. Give another name, or delete it."
        )


def is_sqlite_file(path: Path) -> bool:
    return path.is_file() and _read_start(path).startswith(_SQLITE_HEADER)


def _read_start(path: Path) -> bytes:
    with translate_os_errors(path), path.open("rb") as file:
        return file.read(_SIGNATURE_SEARCH_BYTES)


@contextmanager
def write_atomically(output: Path, inputs: Iterable[Path | str | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the name of `output`, which replaces `output` if the block succeeds.

    Args:
        output: The file to write. Its parent directories are created, and a symbolic link is followed.
        inputs: The files that the command reads, for `check_output_path`.

    Raises:
        RailGisError: `output` must not or cannot be written. It is then unchanged.
    """
    check_output_path(output, inputs)
    target = output.resolve() if output.is_symlink() else output
    with open_staging_directory(target) as staging_directory:
        yield staging_directory / output.name
        commit_file(staging_directory / output.name, target)


@contextmanager
def write_directory_atomically(output_directory: Path) -> Iterator[Path]:
    """Yield an empty temporary directory, whose content becomes `output_directory` if the block succeeds.

    Raises:
        InputError: `output_directory` is a file, or is not empty.
    """
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"The output {output_directory} is not empty. Give a new or empty directory.")
    with open_staging_directory(output_directory.resolve()) as staging_directory:
        yield staging_directory
        if output_directory.exists():  # it may be the working directory, which must not be replaced
            for path in staging_directory.iterdir():
                path.move_into(output_directory)
        else:
            staging_directory.rename(output_directory)


def commit_file(staged: Path, output: Path) -> None:
    """Flush the file `staged` to disk and rename it to `output`, whose permissions it takes over."""
    with staged.open("r+b") as file:
        os.fsync(file.fileno())
    if output.exists():
        if not (output.is_file() and os.access(output, os.W_OK)):
            raise InputError(f"The output {output} is read-only or no regular file. Give another file name.")
        shutil.copymode(output, staged)
    staged.replace(output)


@contextmanager
def open_staging_directory(output: Path) -> Iterator[Path]:
    """Yield an empty temporary directory beside `output`, from which a rename is atomic.

    The directory is locked while in use, so those that killed processes left are recognized and deleted.
    """
    with translate_os_errors(output), ExitStack() as stack:
        output.parent.mkdir(parents=True, exist_ok=True)
        _delete_abandoned_staging(output.parent)
        temporary_directory = TemporaryDirectory(
            prefix=_STAGING_PREFIX, dir=output.parent, ignore_cleanup_errors=True
        )
        root = Path(stack.enter_context(temporary_directory))
        with suppress(sqlite3.OperationalError):  # a file system without locks still takes output
            stack.enter_context(_hold_lock(root / "lock", timeout_s=0))
        (root / "files").mkdir()
        yield root / "files"


def _delete_abandoned_staging(directory: Path) -> None:
    # `files` is created under the lock, so a directory that is just being set up does not match.
    for files in directory.glob(f"{_STAGING_PREFIX}*/files"):
        with suppress(sqlite3.OperationalError):
            with _hold_lock(files.with_name("lock"), timeout_s=0):
                shutil.rmtree(files, ignore_errors=True)
            shutil.rmtree(files.parent, ignore_errors=True)


@contextmanager
def _hold_lock(lock: Path, timeout_s: float) -> Iterator[None]:
    """SQLite's lock works on every platform, and ends with its process."""
    with closing(sqlite3.connect(lock, timeout=timeout_s, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        yield


@contextmanager
def acquire_lock(lock: Path, busy_message: str) -> Iterator[None]:
    """Run the block in one process at a time; the others get a `RailGisError` with `busy_message`."""
    with translate_os_errors(lock):
        lock.parent.mkdir(parents=True, exist_ok=True)
        lock.touch()
    with ExitStack() as stack:
        try:
            stack.enter_context(_hold_lock(lock, _LOCK_TIMEOUT_S))
        except sqlite3.OperationalError as error:
            raise RailGisError(busy_message) from error
        try:
            yield
        finally:
            stack.close()
            with suppress(OSError):
                lock.unlink()
