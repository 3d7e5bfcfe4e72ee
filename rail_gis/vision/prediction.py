"""`detect`: one model's predictions on images without poses, and their COCO output."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.io.atomic_write import check_output_path, write_atomically
from rail_gis.progress import Progress, ignore_progress
from rail_gis.vision.detections import Detections, compute_iou, suppress_overlaps
from rail_gis.vision.images import list_images, read_image, resize_image
from rail_gis.vision.model import Model, load_model
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.pyramid import detect_in_pyramid
from rail_gis.vision.tiling import detect_tiled

_DESCRIPTION = "rail-gis detect"
_MIN_MASK_AREA_PX = 64
_MAX_OBJECT_PX = 220
_DUPLICATE_IOU = 0.3
_MAX_UPSCALE = 3  # where several levels are searched


@dataclass(frozen=True)
class DetectionResult:
    """The result of `detect`.

    Attributes:
        output: The path of the COCO file.
        images: The number of images processed.
        detections: The number of annotations written.
        skipped: The reason for each unreadable image, by file name.
    """

    output: str
    images: int
    detections: int
    skipped: dict[str, str]


def detect(
    name: str,
    images: Path,
    output: Path,
    *,
    models: Path | None = None,
    metres_per_px: float | None = None,
    progress: Progress = ignore_progress,
) -> DetectionResult:
    """Run one model on images, and write the detections as a COCO file.

    Args:
        name: `tracks`, `structures`, `components`, `fasteners` or `marks`.
        images: An image file, or a directory that is searched recursively.
        output: The `.json` file to write. Only an earlier result of `detect` is overwritten.
        models: A directory of weights that override the bundled ones.
        metres_per_px: The images' scale. If None, each image is searched at several sizes.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The output path and the counts.
    """
    images, output, model = Path(images), Path(output), load_model(name, models)
    if output.suffix.lower() != ".json":
        raise InputError(f"{output}: a COCO file's name ends in .json. Choose such a name.")
    check_output_path(output, signature=_DESCRIPTION.encode())
    directory, paths = (images.parent, [images]) if images.is_file() else (images, list_images(images))
    image_records: list[dict[str, Any]] = []
    annotations, skipped = [], {}
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        jobs = [executor.submit(_predict_annotations, model, path, metres_per_px) for path in paths]
        for done, (path, job) in enumerate(zip(paths, jobs, strict=True), 1):
            file_name = path.relative_to(directory).as_posix()
            try:
                (width, height), image_annotations = job.result()
            except UnusableImageError as error:
                skipped[file_name] = str(error)
            else:
                image_records.append({"id": done, "file_name": file_name, "width": width, "height": height})
                annotations += [{"image_id": done, **annotation} for annotation in image_annotations]
            progress("Detecting", done, len(paths))
    content = {"info": {"description": _DESCRIPTION}} | build_coco_document(
        image_records, model.card.classes, annotations
    )
    with write_atomically(output) as temporary_path:
        temporary_path.write_text(json.dumps(content), encoding="utf-8")
    return DetectionResult(str(output), len(image_records), len(annotations), skipped)


def build_coco_document(
    images: list[dict[str, Any]], classes: list[str], annotations: list[dict[str, Any]]
) -> dict[str, Any]:
    """Assemble a COCO document, numbering categories and annotations from 1.

    Args:
        images: The COCO image records.
        classes: The class names in index order.
        annotations: The COCO annotation records, without `id`.
    """
    return {
        "images": images,
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)],
    }


def to_coco_annotation(xyxy: Array, class_id: int, **extra_fields: Any) -> dict[str, Any]:
    """Convert one box to a COCO annotation record.

    Args:
        xyxy: Left, top, right and bottom in pixels.
        class_id: The zero-based class index.
        **extra_fields: Further keys of the record, such as `image_id` or `score`.
    """
    left, top, right, bottom = xyxy.tolist()
    box = [round(value, 2) for value in (left, top, right - left, bottom - top)]
    return {
        "category_id": int(class_id) + 1,
        "bbox": box,
        "area": round(box[2] * box[3], 2),
        "iscrowd": 0,
        **extra_fields,
    }


def to_coco_annotations(detections: Detections) -> list[dict[str, Any]]:
    """Convert `detections` to COCO records, scored by objectness times class probability."""
    scores = detections.score * detections.class_probability.max(axis=1, initial=0)
    rows = zip(detections.xyxy, detections.class_id, scores.tolist(), strict=True)
    return [to_coco_annotation(xyxy, class_id, score=round(score, 4)) for xyxy, class_id, score in rows]


def compute_unscaled_factor(card: ModelCard, size_px: tuple[int, int]) -> float:
    """Return the resize factor for the first level of an image of unknown scale.

    Args:
        card: The model card.
        size_px: The image's (width, height).
    """
    return min(_MAX_UPSCALE if card.plain_levels > 1 else 1, card.plain_image_px / max(size_px))


def read_at_model_scale(
    path: Path, card: ModelCard, metres_per_px: float | None
) -> tuple[Array, tuple[int, int]]:
    """Return an image's BGR pixels at the model's scale, and its stored (width, height)."""
    pixels, size = read_image(path, metres_per_px / card.metres_per_px if metres_per_px else 1)
    scale = metres_per_px / card.metres_per_px if metres_per_px else compute_unscaled_factor(card, size)
    return resize_image(pixels, *np.maximum(np.round(np.array(size) * min(scale, 8)), 1).astype(int)), size


def detect_multiscale(model: Model, pixels: Array, levels: int, threshold: float | None = None) -> Detections:
    """Detect objects at several image sizes, and fuse the duplicates.

    Args:
        model: The detector.
        pixels: The BGR image, as (height, width, 3).
        levels: The number of sizes, each with half the area of the previous one.
        threshold: The minimum score. By default, the model card's.

    Returns:
        Boxes in the coordinates of `pixels`.
    """
    card, size, threshold = model.card, np.array(pixels.shape[1::-1]), threshold or model.card.threshold
    if levels == 1:
        return detect_tiled(
            partial(model.detect_objects, threshold=threshold), pixels, card.tile_px, card.overlap_px
        )
    factors = 0.5 ** (np.arange(levels) / 2)

    def select_levels(detections: Detections) -> Array:
        """Return a (boxes, levels) mask of the levels at which each box is within the size range."""
        longest_px = detections.size.max(axis=1, initial=0)[:, None] * factors
        too_small, too_large = longest_px < _MAX_OBJECT_PX / 2.5, longest_px > _MAX_OBJECT_PX
        too_small[:, 0] = too_large[:, -1] = False
        return np.asarray(~too_small & ~too_large)

    per_level = []
    for level, factor in enumerate(factors):
        level_size = np.maximum(np.round(size * factor), 1).astype(int)
        detections = detect_multiscale(
            model, resize_image(pixels, *level_size), 1, threshold
        ).transform_boxes(size / level_size)
        per_level.append(detections[select_levels(detections)[:, level]])
    candidates = Detections.concatenate_all(per_level)
    best = suppress_overlaps(candidates, _DUPLICATE_IOU, within_class=True)
    is_duplicate = (compute_iou(best.xyxy, candidates.xyxy) > _DUPLICATE_IOU) & (
        best.class_id[:, None] == candidates.class_id
    )
    weights = is_duplicate * candidates.score
    # A box that the other levels miss gets a lower score.
    mean_score = weights.sum(axis=1) / np.maximum(select_levels(best).sum(axis=1), is_duplicate.sum(axis=1))
    xyxy = weights**2 @ candidates.xyxy / (weights**2).sum(axis=1, keepdims=True)
    fused = Detections(xyxy, (best.score + mean_score) / 2, best.class_probability)
    return fused[fused.score >= threshold]


def detect_in_file(
    model: Model, path: Path, metres_per_px: float | None = None, threshold: float | None = None
) -> tuple[Detections, tuple[int, int]]:
    """Detect objects in one image file.

    Args:
        model: The detector.
        path: The image.
        metres_per_px: The image's scale. If None, the image is searched at several sizes.
        threshold: The lowest score. By default, the card's.

    Returns:
        Boxes in stored pixels, and the stored (width, height).
    """
    card = model.card
    if card.uses_pyramid and not metres_per_px:
        pixels, size = read_image(path)
        return detect_in_pyramid(model, pixels, threshold or card.threshold), size
    pixels, size = read_at_model_scale(path, card, metres_per_px)
    detections = detect_multiscale(model, pixels, 1 if metres_per_px else card.plain_levels, threshold)
    return detections.transform_boxes(np.divide(size, pixels.shape[1::-1])), size


def _predict_annotations(
    model: Model, path: Path, metres_per_px: float | None
) -> tuple[tuple[int, int], list[dict[str, Any]]]:
    card = model.card
    if card.classes != ["track"]:
        boxes, size = detect_in_file(model, path, metres_per_px)
        return size, to_coco_annotations(boxes)
    pixels, size = read_at_model_scale(path, card, metres_per_px)
    to_stored = np.divide(size, pixels.shape[1::-1])
    probability = model.segment_image(pixels)
    outlines, _ = cv2.findContours((probability > card.threshold).view(np.uint8), cv2.RETR_EXTERNAL, 2)
    annotations = []
    for outline in outlines:
        if cv2.contourArea(outline) >= _MIN_MASK_AREA_PX:
            inside = cv2.fillPoly(np.zeros(probability.shape, np.uint8), [outline], 1)
            corners = (outline[:, 0] + 0.5) * to_stored
            extra_fields = {
                "score": round(cv2.mean(probability, inside)[0], 4),
                "segmentation": [corners.round(1).ravel().tolist()],
            }
            annotations.append(
                to_coco_annotation(
                    np.concatenate([corners.min(axis=0), corners.max(axis=0)]), 0, **extra_fields
                )
            )
    return size, annotations
