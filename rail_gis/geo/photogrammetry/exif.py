"""Reading a photo's EXIF and XMP tags as text."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree
from PIL import ExifTags, Image

from rail_gis.errors import UnusableImageError
from rail_gis.io import limits

_GDAL_METADATA = 42112
_MAX_MAGNITUDE = 1e9  # far above any valid tag value
_MAX_XMP_DEPTH = 20
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:/(\d+))?")


@dataclass(frozen=True)
class PhotoTags:
    """A photo's stored width and height, and its tags.

    The keys of `text` are EXIF names, `prefix:Name` for XMP, and `prefix:Name/Child` for XMP structures.
    """

    size_px: tuple[int, int]
    text: dict[str, str]

    def get_numbers(self, name: str) -> list[float]:
        """Return the numbers in the tag `name`, with fractions evaluated and a leading date ignored."""
        fractions = _NUMBER.findall(self.text.get(name, "").rpartition(";")[2])
        values = [
            float(numerator) / (float(denominator or 1) or np.nan) for numerator, denominator in fractions
        ]
        return values if (np.abs(values) < _MAX_MAGNITUDE).all() else []

    def get_number(self, *names: str) -> float | None:
        """Return the first number in the first of the tags `names` that has one."""
        return next((values[0] for name in names if (values := self.get_numbers(name))), None)


def read_tags(path: Path) -> PhotoTags:
    """Read the header of the image at `path`, without its pixels or MakerNotes.

    Raises:
        UnusableImageError: The header is damaged, or the image has too many pixels.
    """
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            exif = image.getexif()
            named = [(ExifTags.TAGS, exif), (ExifTags.TAGS, exif.get_ifd(ExifTags.IFD.Exif))]
            named.append((ExifTags.GPSTAGS, exif.get_ifd(ExifTags.IFD.GPSInfo)))
            text = {
                names[tag]: _format_value(value)
                for names, values in named
                for tag, value in values.items()
                if tag in names and tag != ExifTags.Base.MakerNote
            }
            size, xmp, gdal = image.size, image.info.get("xmp", b""), exif.get(_GDAL_METADATA, "")
    except Image.DecompressionBombError as error:
        raise UnusableImageError(limits.TOO_MANY_PIXELS_MESSAGE) from error
    except Exception as error:  # Pillow raises nearly every type for a damaged header
        raise UnusableImageError("the image is truncated or damaged; copy it again") from error
    limits.check_pixel_count(*size)
    packet = xmp if isinstance(xmp, bytes) else str(xmp).encode(errors="replace")
    return PhotoTags(size, text | _parse_gdal_exif(str(gdal)) | _parse_xmp(packet))


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_format_value, value))
    return " ".join(map(str, value[:4])) if isinstance(value, bytes) else str(value).strip("\0 ")


def _parse_gdal_exif(xml: str) -> dict[str, str]:
    """Return the EXIF tags that GDAL moves into its XML metadata when it converts a photo."""
    items = re.findall(r'<Item name="EXIF_(\w+)"[^>]*>([^<]*)<', xml)
    renamed = {"PixelXDimension": "ExifImageWidth", "PixelYDimension": "ExifImageHeight"}
    return {renamed.get(name, name): value.replace("0x0", "") for name, value in items}


def _parse_xmp(packet: bytes) -> dict[str, str]:
    # Cameras copy users' text into XMP unescaped, so the parser must continue past errors.
    parser = etree.XMLParser(recover=True, resolve_entities=False, encoding="ISO-8859-1")
    try:
        root = etree.fromstring(packet[packet.find(b"<") : packet.rfind(b">") + 1], parser)
    except etree.XMLSyntaxError:
        root = None
    if root is None:
        return {}  # EXIF may still give the position
    prefixes = {f"{{{uri}": prefix for node in root.iter("*") for prefix, uri in node.nsmap.items()}
    text_by_path: dict[str, str] = {}

    def extend_path(path: str, tag: str) -> str:
        namespace, _, local_name = tag.rpartition("}")
        undeclared_prefix, _, name = local_name.rpartition(":")
        prefix = prefixes.get(namespace, undeclared_prefix)
        if prefix in ("x", "rdf"):
            return path
        return f"{path}/{name}" if path else f"{prefix}:{name}"

    def visit_element(element: Any, path: str, depth: int) -> None:
        path = extend_path(path, element.tag)
        text_by_path.update(
            {key: text for name, text in element.attrib.items() if (key := extend_path(path, name)) != path}
        )
        if text := (element.text or "").strip():
            text_by_path[path] = f"{text_by_path.get(path, '')} {text}".strip()
        for child in element.iterchildren("*") if depth < _MAX_XMP_DEPTH else ():
            visit_element(child, path, depth + 1)

    visit_element(root, "", 0)
    return text_by_path
