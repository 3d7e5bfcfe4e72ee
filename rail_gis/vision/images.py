"""Finding and decoding image files. Pixels are BGR as stored: EXIF orientation is never applied."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import BmpImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.io import limits

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
CROP_PX = 192

# Directories that operating systems, network drives, viewers and cameras create next to the images.
_IGNORED_DIRECTORY = re.compile(
    r"MISC|(?i:[.@].*|__macosx|[#$]recycle.*|system volume information|_?(thm|thumb(nail)?s?|previews?))"
)
_THUMBNAIL = re.compile(r"(?<![a-z])thumb(nail)?s?(?![a-z])")
# Header parsers by magic number. They give the image size without decoding.
_HEADERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}

# Otherwise libtiff prints a line for each tag that it does not know.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def list_images(directory: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """List the images in `directory` and its subdirectories, in natural order: `9.jpg` before `10.jpg`.

    Raises:
        InputError: If `directory` does not exist, cannot be read or contains no image.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: there is no such directory. Give the images' directory.")
    paths = [directory / name for name in iter_image_names(directory, suffixes=suffixes)]
    if not paths:
        raise InputError(f"{directory}: it holds no JPEG, PNG, TIFF or BMP image. Check the path.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path).lower()))


def iter_image_names(
    directory: Path | str, prefix: str = "", suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> Iterator[str]:
    """Yield `prefix` plus the relative path of each image under `directory`, in no particular order.

    Only files with one of the lowercase `suffixes` count. Hidden files and thumbnails are excluded.
    """
    try:
        entries = os.scandir(directory)
    except OSError as error:
        raise InputError(f"{directory} cannot be read: {error.strerror}. Check its permissions.") from error
    with entries:
        for entry in entries:
            name = entry.name.lower()
            if entry.is_dir(follow_symlinks=False):
                if not _IGNORED_DIRECTORY.fullmatch(entry.name):
                    yield from iter_image_names(entry.path, f"{prefix}{entry.name}/", suffixes)
            elif name.endswith(suffixes) and name[0] != "." and not _is_thumbnail(name):
                yield prefix + entry.name


def _is_thumbnail(name: str) -> bool:
    return "thumb" in name and bool(_THUMBNAIL.search(name))  # the substring test is much faster


def parse_frame_name(name: str) -> tuple[str, int | None]:
    """Split an image's `name`, such as `top.mp4#12`, into its file and its frame number or None."""
    video, _, number = name.rpartition("#")
    return (video, int(number)) if video and number.isdecimal() else (name, None)


def read_image(path: Path, scale: float = 1.0) -> tuple[Array, tuple[int, int]]:
    """Decode an image file.

    Args:
        path: A JPEG, PNG, TIFF or BMP file. Its content determines the format.
        scale: The minimum fraction of the stored size that the caller needs. A JPEG is reduced by a power
            of two during decoding, which saves most of the time.

    Returns:
        The (H, W, 3) BGR pixels, and the stored width and height.

    Raises:
        UnusableImageError: If the file is damaged, too large or of another format.
    """
    try:
        if path.stat().st_size > limits.IMAGE_MB * 1e6:
            raise UnusableImageError(f"the file is larger than {limits.IMAGE_MB} MB; reduce it")
        data = path.read_bytes()
        if data.startswith(b"\xff\xd8"):
            height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
            limits.check_pixel_count(width, height)
            # Other factors than these have no SIMD code in libjpeg-turbo and are slower than full size.
            factor = next((factor for factor in (8, 4, 2) if scale * factor <= 1), 1)
            pixels = simplejpeg.decode_jpeg(
                data, "BGR", fastupsample=True, min_width=width // factor, min_height=height // factor
            )
            return pixels, (width, height)
        if data[:2] not in _HEADERS:
            raise ValueError("it is not a JPEG, PNG, TIFF or BMP")
        limits.check_pixel_count(*_HEADERS[data[:2]](io.BytesIO(data)).size)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise ValueError("no decoder accepts it")
    except UnusableImageError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableImageError(limits.TOO_MANY_PIXELS_MESSAGE) from error
    except Exception as error:  # decoders raise nearly every type for a damaged header
        raise UnusableImageError(f"the image is truncated or damaged ({error}); copy it again") from error
    return pixels, (pixels.shape[1], pixels.shape[0])


def resize_image(pixels: Array, width: int, height: int) -> Array:
    """Resize `pixels` to `width` x `height` px, without aliasing."""
    # Halving and bilinear steps are several times faster than one area filter at an odd ratio.
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(
            pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_AREA
        )
    if pixels.shape[:2] == (height, width):
        return pixels
    needs_area_filter = pixels.shape[1] > 2 * width or pixels.shape[0] > 2 * height
    method = cv2.INTER_AREA if needs_area_filter else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method))


def encode_crop(pixels: Array, xyxy: Array | Sequence[float], longest_px: int = CROP_PX) -> bytes:
    """Return the box `xyxy` of BGR `pixels`, with a margin, as a JPEG of at most `longest_px` a side."""
    box = np.asarray(xyxy, float)
    margin = 0.15 * (box[2:] - box[:2]).max() + 4
    size = np.array(pixels.shape[1::-1])
    left, top = np.clip(box[:2] - margin, 0, size - 1).astype(int)
    right, bottom = np.clip(box[2:] + margin, 1, size).astype(int)
    crop = pixels[top:bottom, left:right]
    scale = min(1.0, longest_px / max(crop.shape[:2]))
    crop = resize_image(crop, max(1, round(crop.shape[1] * scale)), max(1, round(crop.shape[0] * scale)))
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(crop), 80, "BGR", "420"))
