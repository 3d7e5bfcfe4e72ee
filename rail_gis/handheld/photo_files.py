"""Decoding a phone's JPEG and HEIC photos upright."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.geo.photogrammetry.exif import PhotoTags, read_tags
from rail_gis.vision.images import IMAGE_SUFFIXES, read_image, resize_image

HEIF_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (*IMAGE_SUFFIXES, *HEIF_SUFFIXES)
MAX_SIDE_PX = 2016  # half of a 12-megapixel photo; a mark 1.5 m away still has 15 px letters

# By EXIF orientation: whether to transpose the stored pixels, and then the step along x and along y.
_ORIENTATIONS = {
    2: (False, -1, 1),
    3: (False, -1, -1),
    4: (False, 1, -1),
    5: (True, 1, 1),
    6: (True, -1, 1),
    7: (True, -1, -1),
    8: (True, 1, -1),
}

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Photo:
    """A photo's tags, and its upright (H, W, 3) BGR pixels with at most `MAX_SIDE_PX` a side."""

    pixels: Array
    tags: PhotoTags

    def to_stored_box(self, points_px: Array) -> Array:
        """Return the left, top, right and bottom of the (N, 2) `points_px`, in the file's own pixels."""
        is_transposed, *steps = _get_orientation(self.tags)
        fractions = np.clip(points_px / self.pixels.shape[1::-1], 0, 1)
        fractions = np.where(np.array(steps) < 0, 1 - fractions, fractions)
        stored_px = (fractions[:, ::-1] if is_transposed else fractions) * self.tags.size_px
        return np.concatenate([stored_px.min(axis=0), stored_px.max(axis=0)])


def read_photo(path: Path) -> Photo:
    """Decode the photo at `path`.

    Raises:
        UnusableImageError: The file is damaged, too large or no image.
    """
    tags = read_tags(path)
    scale = min(MAX_SIDE_PX / max(tags.size_px), 1.0)
    pixels = _decode_heif(path) if path.suffix.lower() in HEIF_SUFFIXES else read_image(path, scale)[0]
    width, height = (max(round(side * scale), 1) for side in tags.size_px)
    pixels = resize_image(pixels, width, height)
    is_transposed, x_step, y_step = _get_orientation(tags)
    pixels = pixels.transpose(1, 0, 2) if is_transposed else pixels
    return Photo(np.ascontiguousarray(pixels[::y_step, ::x_step]), tags)


def _get_orientation(tags: PhotoTags) -> tuple[bool, int, int]:
    return _ORIENTATIONS.get(int(tags.get_number("Orientation") or 1), (False, 1, 1))


def _decode_heif(path: Path) -> Array:
    try:
        with Image.open(path) as image:
            return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])
    except (OSError, ValueError, EOFError, RuntimeError, SyntaxError) as error:
        raise UnusableImageError(f"the image is truncated or damaged ({error}); copy it again") from error
