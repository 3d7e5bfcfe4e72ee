"""The schema of a COCO file, and the one function that parses it."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pycocotools import mask as rle
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.io.config import read_json

# 1, 1.0 and "1" are the same ID.
_Id = Annotated[str, BeforeValidator(lambda v: f"{v:.0f}" if isinstance(v, float) and v % 1 == 0 else str(v))]
_Length = Annotated[FiniteFloat, Field(ge=0)]


class _Image(BaseModel):
    id: _Id
    file_name: str
    width: _Length | None = None
    height: _Length | None = None

    @property
    def size_px(self) -> tuple[int, int] | None:
        return (round(self.width), round(self.height)) if self.width and self.height else None


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: _Id
    name: str


class RleMask(BaseModel):
    """A run-length encoded mask. `size` is (height, width)."""

    size: tuple[int, int]
    counts: str | list[int]


def _discard_invalid(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Exporters of boxes write arbitrary placeholders for `segmentation`."""
    try:
        return validate(value)
    except ValidationError:
        return None


class CocoAnnotation(BaseModel):
    """One annotation. A missing `bbox` is derived from `segmentation`."""

    image_id: _Id
    category_id: _Id
    bbox: Annotated[list[FiniteFloat], BeforeValidator(lambda v: v or []), Field(max_length=4)] = []
    segmentation: Annotated[list[list[FiniteFloat]] | RleMask | None, WrapValidator(_discard_invalid)] = None
    score: float = Field(1.0, ge=0, le=1)
    iscrowd: bool | None = False

    @model_validator(mode="after")
    def _derive_missing_box(self) -> Self:
        if len(self.bbox) < 4:
            if not (outlines := self.decode_outlines()):
                raise ValueError("`bbox` must be [x, y, width, height], or `segmentation` a polygon or mask")
            vertices = np.concatenate(outlines)
            self.bbox = [*vertices.min(axis=0), *np.ptp(vertices, axis=0)]
        return self

    def decode_outlines(self) -> list[Array]:
        """Return the polygons, or the contours of the mask, as (N, 2) arrays of (x, y) pixels."""
        area = self.segmentation
        if isinstance(area, RleMask):
            encoded = area.model_dump()
            mask = rle.decode(
                encoded if isinstance(area.counts, str) else rle.frPyObjects(encoded, *area.size)
            )
            contours, _ = cv2.findContours(np.ascontiguousarray(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            return [contour[:, 0] + 0.5 for contour in contours]
        return [np.reshape(ring[: len(ring) // 2 * 2], (-1, 2)) for ring in area or [] if len(ring) > 5]


class CocoInfo(BaseModel):
    metres_per_px: float | None = None


class CocoFile(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[CocoAnnotation]
    info: CocoInfo | str | list[Any] | None = None


def parse_coco_file(path: Path) -> CocoFile:
    """Parse and validate a COCO file.

    Raises:
        InputError: The file violates the schema, lists an image twice, or has normalized coordinates.
    """
    content = read_json(path, CocoFile, "a COCO file", limits.COCO_MB)
    for field in ("id", "file_name"):
        for value, count in Counter(getattr(image, field) for image in content.images).most_common(1):
            if count > 1:
                raise InputError(f"{path}: {count} images have the {field} {value:.80}. List each once.")
    if content.annotations and all(0 < max(annotation.bbox) <= 1 for annotation in content.annotations):
        raise InputError(f"{path}: its boxes look like fractions of the image size. Give `bbox` in pixels.")
    return content
