"""Format detection for labelled datasets: those of `rail-gis labels`, and YOLO, COCO and VOC exports."""

from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.vision.datasets.annotations import Dataset, list_files
from rail_gis.vision.datasets.coco import find_coco_files, read_coco_dataset
from rail_gis.vision.datasets.voc import read_voc_dataset
from rail_gis.vision.datasets.yolo import YAML_SUFFIXES, find_class_file, read_yolo_dataset
from rail_gis.vision.model import MODEL_NAMES


def read_dataset(path: Path, model: str) -> Dataset:
    """Read a labelled dataset in any supported format.

    Args:
        path: The dataset's directory, its `data.yaml` or its COCO file.
        model: The model name, which selects the subdirectory of a dataset for several models.

    Raises:
        InputError: The format is not recognized, a file is invalid, or no image has labels.
    """
    dataset = (
        _read_file(path.absolute())
        if path.is_file()
        else _read_directory(_select_model_directory(path.absolute(), model))
    )
    if not dataset.images:
        example = "".join(f" {name}: {reason}." for name, reason in list(dataset.skipped.items())[:1])
        raise InputError(f"{path}: it contains no image with labels.{example}")
    if dataset.metres_per_px is not None and not 0 < dataset.metres_per_px < 10:
        raise InputError(f"{path}: `metres_per_px` must be between 0 and 10, not {dataset.metres_per_px}.")
    return dataset


def _select_model_directory(directory: Path, model: str) -> Path:
    if not directory.is_dir():
        raise InputError(f"{directory}: there is no such directory. Give that of a labelled dataset.")
    model_names = [name for name in MODEL_NAMES if (directory / name / "images").is_dir()]
    if model_names and model not in model_names:
        raise InputError(f"{directory}: it has labels for {', '.join(model_names)}, but none for `{model}`.")
    return directory / model if model_names else directory


def _read_file(path: Path) -> Dataset:
    if path.suffix.lower() in YAML_SUFFIXES:
        return read_yolo_dataset(path.parent, path)
    if path.suffix.lower() == ".json":
        return read_coco_dataset(path.parents[path.parent.name.lower() == "annotations"], [path])
    raise InputError(
        f"{path}: give a dataset's directory, its data.yaml or its COCO file. Unpack an archive first."
    )


def _read_directory(directory: Path) -> Dataset:
    names_file = find_class_file(directory)
    yolo_dataset = read_yolo_dataset(directory, names_file) if names_file else None
    if yolo_dataset and yolo_dataset.images:
        return yolo_dataset
    if files := find_coco_files(directory):
        return read_coco_dataset(directory, files)
    if files := list_files(directory, ".xml"):
        return read_voc_dataset(directory, files)
    if yolo_dataset:
        return yolo_dataset
    raise InputError(
        f"{directory}: it contains no YOLO, COCO or VOC labels. "
        "A YOLO dataset also needs its class names, in data.yaml or classes.txt."
    )
