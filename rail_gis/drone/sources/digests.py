"""Hashes of image content that do not depend on a file's name or metadata."""

import hashlib
import warnings
from pathlib import Path

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from rail_gis.errors import UnusableImageError

_JPEG_SCAN_BYTES = 1 << 20
_JPEG_START_OF_IMAGE, _JPEG_END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"


def digest_photo(path: Path) -> str:
    """Hash the start of a JPEG's compressed scan, or the pixels of another format.

    Raises:
        UnusableImageError: The file cannot be decoded.
    """
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            if file.peek().startswith(_JPEG_START_OF_IMAGE):
                JpegImageFile(file)  # reads the header, and leaves the file position at the first scan
                content = file.read(_JPEG_SCAN_BYTES).partition(_JPEG_END_OF_IMAGE)[0]
            else:
                content = Image.open(file).tobytes()
    except Exception as error:  # Pillow raises nearly every type for a damaged file
        raise UnusableImageError("the image is truncated or damaged; copy it again") from error
    return hashlib.sha256(content).hexdigest()
