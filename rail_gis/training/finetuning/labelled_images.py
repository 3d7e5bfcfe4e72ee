"""A user's labelled images, with a model's class indices, EXIF orientation and scale applied."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection.two_stage_detector import MAX_RESOLUTION_RATIO
from rail_gis.errors import InputError, RailGisError, UnusableImageError
from rail_gis.execution.result_cache import compute_fingerprint, read_file_stamps
from rail_gis.geo.photogrammetry.exif import read_tags
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.pipeline import read_posed_photos
from rail_gis.training.evaluation.threshold_tuning import BACKGROUND
from rail_gis.training.model_configs import ModelConfig
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.datasets.annotations import AnnotatedImage, Dataset
from rail_gis.vision.images import read_image, resize_image
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.prediction import compute_unscaled_factor

_MAX_SIZE_RATIO = 2
# By EXIF orientation: whether to swap rows and columns, and then the steps down and across.
_UPRIGHT = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


@dataclass(frozen=True, eq=False)
class LabelledImage:
    set_path: Path
    image: AnnotatedImage
    class_id: Array  # of each annotation
    labelled: Array  # for each of the model's outputs, whether this image's set labels it
    size_px: tuple[int, int]  # upright
    orientation: int
    scale_factor: float = 1
    is_unscaled: bool = True  # of unknown scale

    @property
    def xyxy(self) -> Array:
        """The boxes, normalized by the image's size."""
        return np.array([annotation.xyxy for annotation in self.image.annotations]).reshape(-1, 4).clip(0, 1)

    def read_sample(self, as_mask: bool) -> Sample:
        try:
            pixels, _ = read_image(self.image.path, self.scale_factor)
        except UnusableImageError as error:
            raise InputError(f"{self.image.path}: {error}, or remove it.") from error
        swapped, down, across = _UPRIGHT.get(self.orientation, (0, 1, 1))
        pixels = np.ascontiguousarray((pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across])
        size = np.maximum(np.round(np.multiply(self.size_px, self.scale_factor)), 1).astype(int)
        if as_mask:
            return Sample(resize_image(pixels, *size), mask=self._rasterize_mask(size))
        return Sample(resize_image(pixels, *size), self.xyxy * np.tile(size, 2), self.class_id)

    def _rasterize_mask(self, size: Array) -> Array:
        mask = np.zeros(size[::-1], np.uint8)
        for annotation, class_id in zip(self.image.annotations, self.class_id, strict=True):
            if class_id != IGNORED:
                cv2.fillPoly(
                    mask, [np.round(ring * size - 0.5).astype(int) for ring in annotation.outlines], 255
                )
        return mask


@dataclass(frozen=True)
class TrainingSet:
    """The usable images of all datasets."""

    images: list[LabelledImage]
    unknown_classes: dict[str, int]  # label counts; the loss ignores these boxes
    skipped: dict[str, str]

    @property
    def key(self) -> str:
        """A fingerprint of the images and labels."""
        stamps = read_file_stamps(image.image.path for image in self.images)
        labels = [
            (image.xyxy.tobytes(), image.class_id.tobytes(), image.scale_factor, image.image.split)
            for image in self.images
        ]
        return compute_fingerprint(stamps, labels)

    @property
    def notes(self) -> list[str]:
        return [
            f'{count} labels of the unknown class "{name}" were ignored. To train on them, add '
            f'--class "{name}=CLASS", or --class "{name}={BACKGROUND}".'
            for name, count in self.unknown_classes.items()
        ]


def build_training_set(
    datasets: Sequence[Dataset],
    config: ModelConfig,
    class_aliases: Mapping[str, str],
    metres_per_px: float | None,
) -> TrainingSet:
    """Map the datasets' classes to the model's indices, and determine each image's scale where possible."""
    if unused := set(map(_normalize_name, class_aliases)) - {
        _normalize_name(name) for dataset in datasets for name in dataset.names
    }:
        raise InputError(f"--class: no dataset has a class named {min(unused)!r}. Check its spelling.")
    images, unknown, skipped = [], Counter[str](), dict[str, str]()
    for dataset in datasets:
        class_ids = _map_class_ids(dataset, config.outputs, class_aliases)
        used = [annotation.name for annotated in dataset.images for annotation in annotated.annotations]
        unknown.update(name for name in used if class_ids[name] == IGNORED)
        # Labelling tools list unused classes too. Only `rail-gis labels` guarantees its class list.
        labelled_ids = {class_ids[name] for name in (dataset.names if dataset.metres_per_px else used)}
        labelled = np.array([index in labelled_ids for index in range(len(config.outputs))])
        stated_scale = dataset.metres_per_px or metres_per_px
        exif_scales = {} if stated_scale else _read_exif_scales(dataset, config)
        skipped |= dataset.skipped
        for annotated in dataset.images:
            try:
                image = _build_labelled_image(dataset.path, annotated, class_ids, labelled, config.is_mask)
            except UnusableImageError as error:
                skipped[str(annotated.path)] = str(error)
                continue
            if scale := stated_scale or exif_scales.get(annotated.path):
                image = replace(image, scale_factor=scale / config.source.metres_per_px, is_unscaled=False)
            if image.scale_factor > MAX_RESOLUTION_RATIO:
                skipped[str(annotated.path)] = f"at {scale:.3g} m per pixel it is too coarse for this model"
            else:
                images.append(image)
    return TrainingSet(images, dict(unknown), skipped)


def _normalize_name(name: str) -> str:
    return re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", name.strip()).casefold()


def _map_class_ids(
    dataset: Dataset, outputs: list[str], class_aliases: Mapping[str, str]
) -> dict[str, int | None]:
    """Map each class name to the model's index, to `IGNORED` if it is unknown, or to None for background."""
    model_ids: dict[str, int | None] = {_normalize_name(name): index for index, name in enumerate(outputs)}
    model_ids |= {
        f"{name}s": index for name, index in model_ids.items() if len(name) > 1 and name[0].isalpha()
    }
    alias_ids = {}
    for name, target in class_aliases.items():
        if _normalize_name(target) not in {*model_ids, BACKGROUND}:
            raise InputError(f"--class {name}={target}: choose {', '.join(outputs)} or {BACKGROUND}.")
        alias_ids[_normalize_name(name)] = model_ids.get(_normalize_name(target))
    if dataset.names and not any(_normalize_name(name) in model_ids | alias_ids for name in dataset.names):
        raise InputError(
            f"{dataset.path}: none of its classes ({', '.join(dataset.names)}) is one of the model's "
            f'({", ".join(outputs)}). Map them, as in --class "{dataset.names[-1]}={outputs[0]}".'
        )
    # One dataset often serves both stages. The other stage's classes are background.
    all_ids = (
        dict.fromkeys(f"{name}{plural}" for name in LABELS for plural in ("", "s")) | model_ids | alias_ids
    )
    return {name: all_ids.get(_normalize_name(name), IGNORED) for name in dataset.names}


def _build_labelled_image(
    set_path: Path,
    annotated: AnnotatedImage,
    class_ids: Mapping[str, int | None],
    labelled: Array,
    is_mask: bool,
) -> LabelledImage:
    tags = read_tags(annotated.path)
    orientation, size = int(tags.get_number("Orientation") or 1), tags.size_px
    if orientation in (5, 6, 7, 8):
        # Labelling tools show a photo upright, unless the size that they state says otherwise.
        if annotated.size_px and (annotated.size_px[0] - annotated.size_px[1]) * (size[0] - size[1]) > 0:
            orientation = 1
        else:
            size = size[::-1]
    if annotated.size_px and (annotated.size_px[0] - annotated.size_px[1]) * (size[0] - size[1]) < 0:
        raise UnusableImageError("it was rotated after it was labelled; export the set again")
    annotations = [
        annotation
        for annotation in annotated.annotations
        if class_ids[annotation.name] is not None
        and (annotation.xyxy[2:].clip(0, 1) > annotation.xyxy[:2].clip(0, 1)).all()
    ]
    class_id = np.array(
        [IGNORED if annotation.is_ignored else class_ids[annotation.name] for annotation in annotations], int
    )
    if is_mask and any(
        index == 0 and not annotation.outlines
        for annotation, index in zip(annotations, class_id, strict=True)
    ):
        raise InputError(f"{annotated.path}: a track is labelled as a box. Export polygons, as YOLO or COCO.")
    return LabelledImage(
        set_path, replace(annotated, annotations=annotations), class_id, labelled, size, orientation
    )


def _read_exif_scales(dataset: Dataset, config: ModelConfig) -> dict[Path, float]:
    """Return the metres per pixel of each drone photo that records its height above take-off."""
    scales: dict[Path, float] = {}
    if config.above_ground_m is None:
        return scales
    for directory in sorted({annotated.path.parent for annotated in dataset.images}):
        with suppress(RailGisError):  # no photo there has a position
            for photo, viewpoint in read_posed_photos(directory):
                if photo.take_off_m is not None:
                    # A directory may mix flights, so each photo uses its own take-off height.
                    adjusted = replace(viewpoint, height_m=max(photo.position.height_m - photo.take_off_m, 3))
                    scales[photo.path] = adjusted.compute_metres_per_px(above_m=config.above_ground_m)
    return scales


def choose_unscaled_size(images: Sequence[LabelledImage], card: ModelCard, nominal_px: float | None) -> int:
    """Choose the longer side for images of unknown scale, so that objects are near `nominal_px` long."""
    sides_px, fractions = [], []
    for image in (image for image in images if image.is_unscaled):
        boxes = image.xyxy[image.class_id != IGNORED]
        longest = ((boxes[:, 2:] - boxes[:, :2]) * image.size_px).max(axis=1) / max(image.size_px)
        fractions += longest.tolist()
        sides_px += (longest * max(image.size_px) * compute_unscaled_factor(card, image.size_px)).tolist()
    if not (fractions and nominal_px):
        return card.plain_image_px
    level_range = 2 ** ((card.plain_levels - 1) / 2)
    if 1 / _MAX_SIZE_RATIO <= np.median(sides_px) / nominal_px <= _MAX_SIZE_RATIO * level_range:
        return card.plain_image_px
    return int(np.clip(16 * round(nominal_px / np.median(fractions) / 16), 64, 16384))


def rescale_for_detection(images: Sequence[LabelledImage], card: ModelCard) -> list[LabelledImage]:
    """Scale the images of unknown scale to the size that `detect` uses."""
    return [
        replace(image, scale_factor=compute_unscaled_factor(card, image.size_px))
        if image.is_unscaled
        else image
        for image in images
    ]
