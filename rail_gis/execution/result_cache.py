"""The on-disk cache of task results, from which an interrupted survey resumes, and its keys."""

import hashlib
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.io.atomic_write import acquire_lock, translate_os_errors

Arrays = dict[str, Array]
"""A task's result. It is not pickled, because other users may be able to write to the cache's drive."""


@contextmanager
def open_cache_directory(inventory: Path, survey_id: str) -> Iterator[Path]:
    """Yield a survey's cache directory, next to `inventory`. It is removed when the block succeeds.

    The directory is locked, so that one process cannot remove it while another uses it.
    """
    directory = inventory.with_name(f".{inventory.name}.{survey_id[:12]}.work")
    busy_message = f"{inventory}: another process is reading this survey into it. Let that one finish."
    with translate_os_errors(inventory), acquire_lock(directory.with_suffix(".lock"), busy_message):
        directory.mkdir(exist_ok=True)
        try:
            yield directory
            shutil.rmtree(directory, ignore_errors=True)
        finally:
            with suppress(OSError):
                directory.rmdir()  # succeeds only if there is nothing to resume from


def load_or_compute[Chunk](task: Callable[[Chunk], Arrays], chunk: Chunk, path: Path) -> Arrays:
    """Return the result cached at `path`. If it is missing or damaged, compute and cache `task(chunk)`."""
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as cached:
        return dict(cached)
    result = task(chunk)
    temporary_path = path.with_suffix(".part")
    with temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **result)
    temporary_path.replace(path)
    return result


def compute_fingerprint(*values: object) -> str:
    """Return a cache key: the hash of the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def digest_file(path: Path) -> str:
    """Hash the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def read_file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return the path, size and modification time of each of `paths`, for `compute_fingerprint`."""
    return [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]


def pack_bytes(items: Sequence[bytes]) -> Arrays:
    """Pack the byte strings `items`, such as encoded crops, into two arrays that can be cached."""
    return {
        "bytes": np.frombuffer(b"".join(items), np.uint8),
        "byte_ends": np.cumsum([len(item) for item in items], dtype=np.int64),
    }


def unpack_bytes(arrays: Arrays) -> list[bytes]:
    """Return the byte strings that `pack_bytes` stored in `arrays`."""
    return [item.tobytes() for item in np.split(arrays["bytes"], arrays["byte_ends"])[:-1]]
