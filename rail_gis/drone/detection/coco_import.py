"""Importing boxes from a COCO file in place of the models' detections."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rail_gis.drone.sources.base import Photo
from rail_gis.errors import InputError
from rail_gis.io.tables import normalize_name
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.datasets.coco_boxes import CocoImage, read_coco
from rail_gis.vision.detections import Detections


def match_coco_images(
    path: Path, files: Sequence[str], classes: list[str] = LABELS
) -> list[CocoImage | None]:
    """Match a COCO file's images to photos by relative path, or else by a file name that is unique.

    Args:
        path: The COCO file.
        files: The photos' relative paths.
        classes: The class names that `class_id` indexes in the result.

    Returns:
        Per photo, its annotations, or None if the file does not list it.

    Raises:
        InputError: The file is invalid, or lists none of the photos.
    """
    images = {normalize_name(name): image for name, image in read_coco(path, classes).items()}
    names = [normalize_name(name) for name in files]
    coco_counts, photo_counts = (
        Counter(PurePosixPath(name).name for name in side) for side in (images, set(names))
    )
    by_name = {PurePosixPath(name).name: image for name, image in images.items()}
    labels = [
        images.get(name) or (by_name[base] if coco_counts[base] == photo_counts[base] == 1 else None)
        for name, base in ((name, PurePosixPath(name).name) for name in names)
    ]
    if not any(labels):
        raise InputError(f"{path}: it lists none of the photos, such as {files[0]}. Check `file_name`.")
    return labels


def read_coco_detections(path: Path, photos: Sequence[Photo]) -> list[Detections | None]:
    """Return each photo's boxes in its pixel coordinates; None if the file does not list the photo."""
    images = match_coco_images(path, [photo.name for photo in photos])
    return [
        _import_boxes(photo, image) if image else None for photo, image in zip(photos, images, strict=True)
    ]


def _import_boxes(photo: Photo, image: CocoImage) -> Detections:
    detections = photo.import_boxes(image.detections, image.size_px)
    return detections[((detections.centre > 0) & (detections.centre < photo.lens.size_px)).all(axis=1)]
