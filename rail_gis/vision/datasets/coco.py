"""COCO datasets: one JSON file for the dataset, or one for each split."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from rail_gis.errors import InputError
from rail_gis.vision.datasets.annotations import (
    AnnotatedImage,
    Annotation,
    Dataset,
    ImageIndex,
    infer_split,
    list_files,
    read_oriented_size,
)
from rail_gis.vision.datasets.coco_schema import CocoAnnotation, CocoInfo, RleMask, parse_coco_file


def find_coco_files(directory: Path) -> list[Path]:
    return [path for path in list_files(directory, ".json") if b'"category_id"' in path.read_bytes()]


def read_coco_dataset(directory: Path, files: list[Path]) -> Dataset:
    """Merge the COCO `files` into one dataset, with the images below `directory`."""
    index, skipped, metres_per_px = ImageIndex(directory), {}, None
    names: dict[str, None] = {}
    images: dict[Path, AnnotatedImage] = {}
    for file in files:
        content = parse_coco_file(file)
        categories = {category.id: category.name.strip() for category in content.categories}
        names |= dict.fromkeys(categories.values())
        if isinstance(content.info, CocoInfo):
            metres_per_px = content.info.metres_per_px or metres_per_px
        by_image = defaultdict(list)
        for label in content.annotations:
            if label.category_id not in categories:
                raise InputError(f"{file}: category {label.category_id} is not in `categories`. Add it.")
            by_image[label.image_id].append(label)
        for image in content.images:
            if not (path := index.find_image(image.file_name, file)):
                skipped[image.file_name] = f"{file.name} lists it, but it is missing; export the images too"
                continue
            size = image.size_px or read_oriented_size(path)
            annotations = [
                _normalize_annotation(a, categories[a.category_id], size) for a in by_image[image.id]
            ]
            split = infer_split(file, directory) or infer_split(path.parent, directory)
            # A split's file takes precedence over a file of all images.
            if path not in images or images[path].split is None:
                images[path] = AnnotatedImage(path, split, annotations, size)
    return Dataset(directory, list(names), list(images.values()), skipped, metres_per_px)


def _normalize_annotation(label: CocoAnnotation, name: str, size_px: tuple[int, int]) -> Annotation:
    mask = label.segmentation if isinstance(label.segmentation, RleMask) else None
    outlines = [outline / (mask.size[::-1] if mask else size_px) for outline in label.decode_outlines()]
    corner, extent = np.reshape(label.bbox, (2, 2)) / size_px
    # CVAT sets `iscrowd` on every mask.
    return Annotation(
        name, np.concatenate([corner, corner + extent]), outlines, bool(label.iscrowd and not mask)
    )
