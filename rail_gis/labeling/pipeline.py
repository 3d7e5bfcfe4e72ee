"""`labels`: exports an inventory's decisions as YOLO or COCO datasets."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from rail_gis.errors import InputError
from rail_gis.io.atomic_write import write_directory_atomically
from rail_gis.labeling.aerial.projection import build_flight_datasets
from rail_gis.labeling.examples import Example, ModelDataset
from rail_gis.labeling.fasteners import build_fastener_datasets
from rail_gis.labeling.marks.pseudo_labels import build_mark_datasets
from rail_gis.progress import Progress, ignore_progress
from rail_gis.vision.prediction import build_coco_document, to_coco_annotation

FORMATS = ("yolo", "coco")
TRAINABLE_MODELS = ("structures", "components", "fasteners", "marks")
_SPLITS = ("train", "val")


@dataclass(frozen=True)
class LabelledModel:
    """The dataset of one model.

    Attributes:
        model: The model name, which is also the subdirectory.
        classes: The labelled classes.
        decisions: The number of user decisions or register rows used.
        images: The image count by split.
        labels: The box count by split.
    """

    model: str
    classes: list[str]
    decisions: int
    images: dict[str, int]
    labels: dict[str, int]


@dataclass(frozen=True)
class LabelsResult:
    """The result of `labels`.

    Attributes:
        folder: The output directory.
        models: One entry for each dataset written.
        notes: Warnings, such as missing photos.
    """

    folder: str
    models: list[LabelledModel]
    notes: list[str]


def labels(
    inventory: Path | str,
    folder: Path | str,
    *,
    model: str | None = None,
    format: str = "yolo",
    register: bool = False,
    models: Path | None = None,
    progress: Progress = ignore_progress,
) -> LabelsResult:
    """Write a training dataset for each model that the inventory has labels for.

    Args:
        inventory: The inventory file.
        folder: A new or empty directory. It gets one subdirectory for each model.
        model: `structures`, `components`, `fasteners` or `marks`. By default, all of them.
        format: `yolo` or `coco`.
        register: Whether the register's poles from the last `compare` count as confirmed.
        models: The directory of the weights that processed the surveys, if not the bundled ones.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The classes and counts of each dataset.

    Raises:
        InputError: An option is invalid, `folder` is not empty, or the inventory yields no labels.
    """
    inventory, folder = Path(inventory), Path(folder)
    if model not in (None, *TRAINABLE_MODELS):
        raise InputError(
            f"An inventory gives no labels for {model!r}. Choose from {', '.join(TRAINABLE_MODELS)}."
        )
    if format.lower() not in FORMATS:
        raise InputError(f"There is no format {format!r}. Choose {' or '.join(FORMATS)}.")
    written, notes = [], list[str]()
    with write_directory_atomically(folder) as staging_directory:
        for dataset in _build_datasets(
            inventory, [model] if model else list(TRAINABLE_MODELS), register, models, progress
        ):
            counts = _write_dataset(dataset, staging_directory / dataset.model, format.lower())
            notes += dataset.notes
            if counts.images["train"]:
                written.append(counts)
            else:
                shutil.rmtree(staging_directory / dataset.model)
        if not written:
            hint = "Confirm, correct or add some assets first, or `compare` a register and add --register."
            raise InputError(" ".join([f"{inventory} yields no labels.", *notes[:3], hint]))
    return LabelsResult(str(folder), written, list(dict.fromkeys(notes)))


def _build_datasets(
    inventory: Path, model_names: list[str], register: bool, models: Path | None, progress: Progress
) -> Iterator[ModelDataset]:
    yield from build_flight_datasets(inventory, model_names, register, models, progress)
    if "fasteners" in model_names:
        yield from build_fastener_datasets(inventory, models, progress)
    if "marks" in model_names:
        yield from build_mark_datasets(inventory, models, progress)


def _write_dataset(dataset: ModelDataset, directory: Path, format: str) -> LabelledModel:
    images: dict[str, list[dict[str, Any]]] = {split: [] for split in _SPLITS}
    boxes: dict[str, list[dict[str, Any]]] = {split: [] for split in _SPLITS}
    for split in _SPLITS:
        for kind in ("images", "labels")[: 1 + (format == "yolo")]:
            (directory / kind / split).mkdir(parents=True)
    for example in dataset.examples:
        split, (height, width) = _SPLITS[example.held_out], example.pixels.shape[:2]
        name, number = f"images/{split}/{example.name}.jpg", len(images[split]) + 1
        (directory / name).write_bytes(
            simplejpeg.encode_jpeg(np.ascontiguousarray(example.pixels), 95, "BGR")
        )
        images[split].append({"id": number, "file_name": name, "width": width, "height": height})
        class_ids = [dataset.classes.index(label) for label in example.labels]
        boxes[split] += [
            to_coco_annotation(*box, image_id=number) for box in zip(example.xyxy, class_ids, strict=True)
        ]
        if format == "yolo":
            (directory / "labels" / split / f"{example.name}.txt").write_text(
                _format_yolo_labels(example, class_ids)
            )
    scale = {"metres_per_px": dataset.metres_per_px}
    if format == "yolo":
        settings = {split: f"images/{split}" for split in _SPLITS} | {"names": dataset.classes} | scale
        (directory / "data.yaml").write_text("".join(f"{k}: {json.dumps(v)}\n" for k, v in settings.items()))
    else:
        for split in _SPLITS:
            content = {"info": scale, **build_coco_document(images[split], dataset.classes, boxes[split])}
            (directory / f"{split}.json").write_text(json.dumps(content))
    counts = ({split: len(rows) for split, rows in by_split.items()} for by_split in (images, boxes))
    return LabelledModel(dataset.model, dataset.classes, dataset.decisions, *counts)


def _format_yolo_labels(example: Example, class_ids: list[int]) -> str:
    corners = example.xyxy.reshape(-1, 2, 2) / example.pixels.shape[1::-1]
    rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    return "".join(
        f"{class_id} {' '.join(f'{value:.6f}' for value in row)}\n"
        for class_id, row in zip(class_ids, rows, strict=True)
    )
