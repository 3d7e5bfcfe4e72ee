"""YOLO datasets: one text file of boxes or polygons for each image, and a file of class names."""

from pathlib import Path
from typing import Any

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.vision.datasets.annotations import (
    TEST,
    TRAIN,
    VAL,
    AnnotatedImage,
    Annotation,
    Dataset,
    infer_split,
    list_files,
    read_label_text,
    read_split_lists,
)
from rail_gis.vision.images import list_images

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MAX_COORDINATE = 2  # normalized; a box may extend beyond its image


def find_class_file(directory: Path) -> Path | None:
    """Return the YAML file or the list that names the classes, if there is one."""
    settings = sorted(list_files(directory, *YAML_SUFFIXES), key=lambda path: path.stem.lower() != "data")
    lists = [path for path in list_files(directory, ".txt", ".names", ".labels") if path.name in _NAME_LISTS]
    return next((path for path in settings if "names" in _read_settings(path)), lists[0] if lists else None)


def read_yolo_dataset(directory: Path, names_file: Path) -> Dataset:
    if names_file.suffix.lower() in YAML_SUFFIXES:
        settings = _read_settings(names_file)
    else:
        settings = {"names": read_label_text(names_file).rstrip().splitlines()}
    try:
        listed = settings["names"]
        numbered = enumerate(listed) if isinstance(listed, list) else listed.items()
        names = {int(number): name.strip() for number, name in numbered}
        metres_per_px = float(settings["metres_per_px"]) if "metres_per_px" in settings else None
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{names_file}: `names` must list the classes, and any `metres_per_px` be a number."
        ) from error
    images, skipped = [], {}
    for path, split in _assign_splits(directory, names_file.parent, settings).items():
        if labels := _find_label_file(path):
            images.append(
                AnnotatedImage(path, split, _read_annotations(labels, names, "kpt_shape" in settings))
            )
        else:
            skipped[str(path)] = "it has no label file; add an empty one if it has no objects"
    return Dataset(directory, list(names.values()), images, skipped, metres_per_px)


def read_yolo_labels(path: Path, size_px: tuple[int, int], class_count: int = 100) -> tuple[Array, Array]:
    """Read one label file. A polygon gives its bounding box, and a missing file gives no boxes.

    Args:
        path: The label file.
        size_px: The image's (width, height).
        class_count: The exclusive upper bound of the class indices.

    Returns:
        The class indices as (N,), and the boxes as (N, 4) of left, top, right and bottom in pixels.
    """
    labels = (
        _read_annotations(path, {index: str(index) for index in range(class_count)}, False)
        if path.exists()
        else []
    )
    xyxy = np.reshape([label.xyxy for label in labels], (-1, 4))
    return np.array([int(label.name) for label in labels], int), xyxy * np.tile(size_px, 2)


def _read_settings(path: Path) -> dict[str, Any]:
    import yaml  # in the `train` extra, which `read_yolo_labels` must not need

    try:
        # Every value stays text: `07`, `N` and `no` are class names.
        settings = yaml.load(read_label_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: it is not YAML. Correct it: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _assign_splits(directory: Path, base: Path, settings: dict[str, Any]) -> dict[Path, str | None]:
    """Map each image to its split: by the directories in `settings`, or else by its path or a split list."""
    configured = {split: _resolve_split_directories(base, settings, split) for split in (TEST, VAL, TRAIN)}
    if configured[TRAIN] and configured[VAL]:
        return {
            path: split
            for split, roots in configured.items()
            for root in roots
            if any(root.iterdir())
            for path in list_images(root)
        }
    listed = read_split_lists(directory)
    return {
        path: infer_split(path.parent, directory) or listed.get(path.stem) for path in list_images(directory)
    }


def _resolve_split_directories(base: Path, settings: dict[str, Any], split: str) -> list[Path]:
    configured = settings.get(split) or []
    directories = []
    for entry in configured if isinstance(configured, list) else [configured]:
        text = str(entry).replace("\\", "/")
        # Roboflow writes `../train/images` for a sibling directory of the file.
        candidates = (base / text.removeprefix("../"), base / str(settings.get("path", "")) / text)
        directories += [candidate for candidate in candidates if candidate.is_dir()][:1]
    return directories


def _find_label_file(image: Path) -> Path | None:
    directories = [
        parent.with_name("labels") / image.parent.relative_to(parent)
        for parent in image.parents
        if parent.name.lower() == "images"
    ]
    files = (directory / f"{image.stem}.txt" for directory in (*directories, image.parent))
    return next((path for path in files if path.is_file()), None)


def _read_annotations(path: Path, names: dict[int, str], has_keypoints: bool) -> list[Annotation]:
    annotations = []
    for number, line in enumerate(read_label_text(path).splitlines(), 1):
        if line.strip():
            try:
                annotations.append(_parse_line(line.split()[: 5 if has_keypoints else None], names))
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}.") from error
    return annotations


def _parse_line(tokens: list[str], names: dict[int, str]) -> Annotation:
    hint = "write `class x y width height`, or a class and a polygon's corners, with decimal points"
    try:
        class_id, *values = map(float, tokens)
    except ValueError:
        raise ValueError(f"it has a non-numeric value; {hint}") from None
    if class_id not in names:
        raise ValueError(
            f"there is no class {tokens[0]}; number the {len(names)} classes from 0, in their listed order"
        )
    # An odd last number is a confidence or a track's ID.
    points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
    if len(points) < 2:
        raise ValueError(f"it is too short; {hint}")
    if not (np.abs(points) < _MAX_COORDINATE).all():
        raise ValueError("its coordinates must be normalized, from 0 to 1, not pixels")
    if len(points) > 2:
        return Annotation(
            names[int(class_id)], np.concatenate([points.min(axis=0), points.max(axis=0)]), [points]
        )
    centre, size = points
    return Annotation(names[int(class_id)], np.concatenate([centre - size / 2, centre + size / 2]))
