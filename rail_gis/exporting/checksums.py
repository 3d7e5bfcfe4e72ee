"""Checksums by which the unmodified files of an earlier export are told from a user's files.

An export has one signed file: the output itself (GeoPackage, XLSX, ZIP), or else its data dictionary, which
also lists the checksums of the other files. A signature is the SHA-256 of its file without the signature.
"""

import hashlib
import mmap
import re
from pathlib import Path
from zipfile import ZipFile

_PREFIX = b"rail-gis-sha256:"
_DIGEST_LENGTH = 64
SIGNATURE_PLACEHOLDER = _PREFIX.decode() + "0" * _DIGEST_LENGTH
_SQLITE_HEADER_BYTES = 100  # QGIS changes the journal mode there, also without an edit
_LIST_ENTRY = re.compile(r" NAME(\S*):([0-9a-f]{64})")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_checksum_list(paths: list[Path], stem: str) -> str:
    """Return a signature placeholder, then each file's name, with NAME for `stem`, and its checksum."""
    entries = (f"NAME{path.name.removeprefix(stem)}:{hash_file(path)}" for path in paths)
    return " ".join([SIGNATURE_PLACEHOLDER, *entries])


def read_checksum_list(path: Path, stem: str) -> dict[Path, str]:
    """Return the files that `format_checksum_list` listed in the file `path`, with their checksums."""
    text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    checksums = {stem + tail: checksum for tail, checksum in _LIST_ENTRY.findall(text)}
    siblings = path.parent.iterdir() if checksums else ()
    return {sibling: checksums[sibling.name] for sibling in siblings if sibling.name in checksums}


def sign_file(path: Path) -> None:
    """Overwrite the `SIGNATURE_PLACEHOLDER` that the file contains with its signature."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        start = content.find(SIGNATURE_PLACEHOLDER.encode()) + len(_PREFIX)
        content[start : start + _DIGEST_LENGTH] = _compute_signature(path, content, start)


def sign_archive(path: Path) -> None:
    """Sign a ZIP or XLSX file in its archive comment."""
    with ZipFile(path, "a") as archive:
        archive.comment = SIGNATURE_PLACEHOLDER.encode()
    sign_file(path)


def has_valid_signature(path: Path) -> bool:
    """Return whether an export signed this non-empty file, and nothing has changed it since."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(_PREFIX) + len(_PREFIX)
        return content[start : start + _DIGEST_LENGTH] == _compute_signature(path, content, start)


def _compute_signature(path: Path, content: mmap.mmap, signature_start: int) -> bytes:
    content_start = _SQLITE_HEADER_BYTES if path.suffix.lower() == ".gpkg" else 0
    with memoryview(content) as view:
        digest = hashlib.sha256(view[content_start:signature_start])
        digest.update(view[signature_start + _DIGEST_LENGTH :])
    return digest.hexdigest().encode()
