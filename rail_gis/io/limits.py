"""Size limits for input. Each is well above real use; docs/input.md lists them."""

from pathlib import Path

from rail_gis.errors import InputError, UnusableImageError

IMAGE_MEGAPIXELS = 175  # aerial cameras reach 150, and Pillow opens nothing over 178
IMAGE_MB = 1000
HANDHELD_PHOTOS = 10_000
ORTHOPHOTO_SIDE_KM = 30
TABLE_MB = 1000
TABLE_LINE_CHARACTERS = 100_000  # down to the header; a spreadsheet may pad it to 16,384 columns
REGISTER_MB = 150
REGISTER_ROWS = 500_000
WORKBOOK_MB = 200  # unpacked
WORKBOOK_CELLS = 10_000_000
MERGED_CELLS = 1_000_000
MRK_MB = 20
GPX_MB = 30
NMEA_MB = 200
GPMF_PACKET_BYTES = 1_000_000  # cameras write about 10,000
GPMF_FIXES = 1_000_000  # 15 hours at 18 a second
POSES_MB = 100
SRT_MB = 100  # an hour at 60 fps has 80
FLIGHT_LOG_HOURS = 24
COCO_MB = 500
SETTINGS_MB = 1
SETTINGS_LINE_CHARACTERS = 2000
TEXT_CHARACTERS = 1000  # a typed mark, or a register's cell
KM_CHARACTERS = 40

TOO_MANY_PIXELS_MESSAGE = f"it has over {IMAGE_MEGAPIXELS} megapixels; reduce it"


def check_file_size(path: Path, limit_mb: int, kind: str) -> None:
    """Raise if `path` is missing or exceeds `limit_mb`. `kind`, such as `a table`, is for the message."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check its name and directory.")
    if path.stat().st_size > limit_mb * 1e6:
        raise InputError(
            f"{path} is larger than the {limit_mb} MB that {kind} may have. "
            "Check that it is the right file, or split it."
        )


def check_pixel_count(width: int, height: int) -> None:
    """Raise `UnusableImageError` if `width` by `height` pixels exceed `IMAGE_MEGAPIXELS`."""
    if width * height > IMAGE_MEGAPIXELS * 1e6:
        raise UnusableImageError(TOO_MANY_PIXELS_MESSAGE)
