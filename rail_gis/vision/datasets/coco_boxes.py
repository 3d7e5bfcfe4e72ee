"""The boxes of a COCO file as `Detections`, for evaluation and `drone --detections`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.vision.datasets.coco_schema import parse_coco_file
from rail_gis.vision.detections import Detections
from rail_gis.vision.model_card import normalize_class_name


@dataclass(frozen=True)
class CocoImage:
    """One image of a COCO file: its stated (width, height), its boxes in pixels, and their crowd flags."""

    size_px: tuple[int, int] | None
    detections: Detections
    is_crowd: Array


def read_coco(path: Path, classes: list[str]) -> dict[str, CocoImage]:
    """Read the boxes of a COCO file.

    Args:
        path: The COCO file.
        classes: Class names in index order. Boxes of other categories, and empty boxes, are dropped.

    Returns:
        The images by `file_name`, with forward slashes.
    """
    content = parse_coco_file(path)
    names = {category.id: normalize_class_name(category.name) for category in content.categories}
    if not set(names.values()) & set(classes):
        raise InputError(f"{path}: none of its categories is one of {', '.join(classes)}. Rename them.")
    rows = defaultdict(list)
    for box in content.annotations:
        if names.get(box.category_id) in classes and min(box.bbox[2:]) > 0:
            class_id = classes.index(names[box.category_id])
            rows[box.image_id].append([*box.bbox, box.score, class_id, bool(box.iscrowd)])
    images = {}
    for image in content.images:
        table = np.array(rows[image.id], float).reshape(-1, 7)
        xyxy = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]])
        detections = Detections(xyxy, table[:, 4], np.eye(len(classes))[table[:, 5].astype(int)])
        images[image.file_name.replace("\\", "/")] = CocoImage(image.size_px, detections, table[:, 6] > 0)
    return images
