"""`evaluate`: scores one model on images, or the catenary paper's methods on a flight."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection.coco_import import match_coco_images
from rail_gis.drone.detection.options import Methods
from rail_gis.drone.detection.track_distance import fit_limits
from rail_gis.drone.detection.two_stage_detector import TwoStageDetector, Viewpoint, detect_in_region
from rail_gis.drone.ground_estimation import compute_heights_above_ground, estimate_ground_from_metadata
from rail_gis.drone.sources.base import Photo
from rail_gis.drone.sources.photos import read_flight
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.geo.crs import choose_crs
from rail_gis.geo.photogrammetry.exif_pose import build_cameras
from rail_gis.progress import Progress, ignore_progress
from rail_gis.training.evaluation.metrics import Score, compute_scores
from rail_gis.vision.aerial_classes import LABELS, STRUCTURE_CLASSES
from rail_gis.vision.datasets.coco_boxes import CocoImage
from rail_gis.vision.datasets.yolo import read_yolo_labels
from rail_gis.vision.detections import Detections, compute_iou
from rail_gis.vision.ensemble import Ensemble
from rail_gis.vision.images import list_images, resize_image
from rail_gis.vision.model import load_model
from rail_gis.vision.prediction import detect_in_file

PosedPhoto = tuple[Photo, Viewpoint]
_MIN_SCORE = 0.05
_BASELINE = Methods(regions=True, masking=False, track_threshold=False)
_FULL = replace(_BASELINE, masking=True, track_threshold=True)
_ABLATION = {
    "2": replace(_BASELINE, regions=False),
    "3": _BASELINE,
    "3+M": replace(_BASELINE, masking=True),
    "3+D": replace(_BASELINE, track_threshold=True),
    "3+M+D": _FULL,
    "3+M+D, flip": replace(_FULL, flip=True),
}


@dataclass(frozen=True)
class MethodScore:
    """The scores of one model or method.

    Attributes:
        name: The name of the model or method.
        seconds_per_image: The mean wall-clock time.
        classes: The scores by class, and `all` if several classes have labels.
    """

    name: str
    seconds_per_image: float
    classes: dict[str, Score]


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate_model` or `evaluate_flight`.

    Attributes:
        images: The number of images scored.
        methods: The scores of each method.
        track_limits: For a flight, the fitted `track_limits` of the `structures` card, in units of 60 m.
    """

    images: int
    methods: list[MethodScore]
    track_limits: tuple[float, float] | None = None


def evaluate_model(
    name: str, images: Path, labels: Path, *, models: Path | None = None, progress: Progress = ignore_progress
) -> Evaluation:
    """Score one detector on labelled images.

    Args:
        name: `structures`, `components`, `fasteners` or `marks`.
        images: The directory of images.
        labels: A COCO file, or a directory of YOLO files that use the model's class indices.
        models: A directory of weights that override the bundled ones.
        progress: Called with the stage, the completed count and the total.

    Returns:
        AP50 by class, and precision, recall and F1 at the model's threshold.
    """
    images, labels, model = Path(images), Path(labels), load_model(name, models)
    card, paths = model.card, list_images(images)
    if card.classes == ["track"]:
        raise InputError("`tracks` gives a mask, which boxes cannot score. Its card has its IoU.")

    def detect_image(path: Path) -> tuple[Detections, tuple[int, int]]:
        try:
            return detect_in_file(model, path, threshold=_MIN_SCORE)
        except UnusableImageError as error:
            raise InputError(f"{path}: {error}.") from error

    results, seconds = _map_timed(detect_image, paths, name, progress)
    names = [path.relative_to(images) for path in paths]
    truth: Sequence[CocoImage | None]
    if labels.is_dir():
        files = [labels / path.with_suffix(".txt") for path in names]
        if not any(path.exists() for path in files):
            raise InputError(f"{labels}: it has no labels for these images, such as {files[0].name}.")
        truth = [
            _read_yolo_truth(path, size, len(card.classes))
            for path, (_, size) in zip(files, results, strict=True)
        ]
    else:
        truth = match_coco_images(labels, [path.as_posix() for path in names], card.classes)
    detections = [boxes for (boxes, _), labelled in zip(results, truth, strict=True) if labelled]
    # AP ranks by objectness times class probability. The threshold applies to objectness alone.
    ranked, thresholded = (
        compute_scores(list(filter(None, truth)), boxes, card.classes)
        for boxes in (detections, [each[each.score >= card.threshold] for each in detections])
    )
    table = {label: replace(score, ap50=ranked[label].ap50) for label, score in thresholded.items()}
    return Evaluation(len(detections), [MethodScore(name, seconds, table)])


def _read_yolo_truth(path: Path, size: tuple[int, int], class_count: int) -> CocoImage:
    class_id, xyxy = read_yolo_labels(path, size, class_count)
    return CocoImage(
        size, Detections(xyxy, np.ones(len(xyxy)), np.eye(class_count)[class_id]), np.zeros(len(xyxy), bool)
    )


def read_posed_photos(photos: Path) -> list[PosedPhoto]:
    """Read the photos in the directory `photos` that record a pose."""
    usable = read_flight(Path(photos), None, None).photos
    crs = choose_crs(usable[0].position.lon, usable[0].position.lat)
    cameras = build_cameras(crs, [(photo.position, photo.attitude, photo.lens) for photo in usable])
    viewpoints = map(
        Viewpoint,
        cameras,
        compute_heights_above_ground(estimate_ground_from_metadata(usable, cameras, None), cameras),
        strict=True,
    )
    return list(zip(usable, viewpoints, strict=True))


def read_labelled_photos(photos: Path, labels: Path) -> tuple[list[PosedPhoto], list[CocoImage]]:
    """Read the posed photos that the COCO file `labels` lists, and their labels."""
    posed_photos = read_posed_photos(photos)
    truth = match_coco_images(Path(labels), [photo.name for photo, _ in posed_photos])
    return [posed_photo for posed_photo, labelled in zip(posed_photos, truth, strict=True) if labelled], list(
        filter(None, truth)
    )


def evaluate_flight(
    photos: Path,
    labels: Path,
    *,
    models: Path | None = None,
    ablation: bool = False,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Score the two-stage detector on a flight's photos, and fit the track threshold's limits.

    Args:
        photos: The directory of photos with poses.
        labels: A COCO file, in stored pixels.
        models: A directory of weights that override the bundled ones.
        ablation: Whether to score each of the paper's methods. The one-stage method is included if `models`
            has an `all_classes` model, and the ensemble if it has one.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The scores at the models' thresholds, and the fitted limits.
    """
    posed_photos, truth = read_labelled_photos(photos, labels)
    detector = TwoStageDetector.load(models, Methods())
    methods: dict[str, Callable[[PosedPhoto], Detections]] = {"default": partial(detect_two_stage, detector)}
    if ablation:
        methods = {}
        if models and (Path(models) / "all_classes.json").exists():
            methods["1"] = partial(_detect_one_stage, Ensemble([load_model("all_classes", models)]))
        for name, options in _ABLATION.items():
            ensembles = (
                Ensemble(ensemble.models[:1], options.flip)
                for ensemble in (detector.structures, detector.components)
            )
            methods[name] = partial(
                detect_two_stage, TwoStageDetector(detector.tracks, next(ensembles), next(ensembles), options)
            )
        if detector.structures.prediction_count + detector.components.prediction_count > 2:
            methods["3+M+D, ensemble"] = partial(detect_two_stage, replace(detector, methods=_FULL))
    rows = []
    for name, method in methods.items():
        method(posed_photos[0])  # compiles the networks
        detections, seconds = _map_timed(method, posed_photos, f"Method {name}", progress)
        rows.append(MethodScore(name, seconds, compute_scores(truth, detections, LABELS)))
    return Evaluation(len(posed_photos), rows, _fit_track_limits(detector, posed_photos, truth, progress))


def _detect_unfiltered(detector: TwoStageDetector, posed_photo: PosedPhoto) -> tuple[Detections, Array]:
    photo, viewpoint = posed_photo
    return detector.detect_objects(photo.read_pixels(detector.compute_decode_scale(viewpoint)), viewpoint)


def detect_two_stage(detector: TwoStageDetector, posed_photo: PosedPhoto) -> Detections:
    detections, distance = _detect_unfiltered(detector, posed_photo)
    return detections[detector.is_near_track(detections, distance, posed_photo[1])]


def _detect_one_stage(ensemble: Ensemble, posed_photo: PosedPhoto) -> Detections:
    photo, viewpoint = posed_photo
    scale_factor, size = (
        viewpoint.compute_metres_per_px() / ensemble.models[0].card.metres_per_px,
        photo.lens.size_px,
    )
    return detect_in_region(
        ensemble,
        resize_image(photo.read_pixels(scale_factor), *np.round(np.array(size) * scale_factor).astype(int)),
        np.array([0, 0, *size]),
    )


def _fit_track_limits(
    detector: TwoStageDetector, posed_photos: list[PosedPhoto], truth: list[CocoImage], progress: Progress
) -> tuple[float, float] | None:
    results, _ = _map_timed(
        partial(_detect_unfiltered, detector), posed_photos, "Fitting the track threshold", progress
    )
    distances, confidences, labels = [], [], 0
    for (detections, distance), labelled in zip(results, truth, strict=True):
        true = labelled.detections[
            (labelled.detections.class_id < len(STRUCTURE_CLASSES)) & ~labelled.is_crowd
        ]
        is_match = (
            (compute_iou(detections.xyxy, true.xyxy) >= 0.5) & (detections.class_id[:, None] == true.class_id)
        ).any(axis=1)
        distances.append(distance[is_match])
        confidences.append(detections.score[is_match])
        labels += len(true)
    distance, score = np.concatenate(distances), np.concatenate(confidences)
    if not np.isfinite(distance).any():
        return None
    return fit_limits(
        distance, score, max(labels - len(score), 0), detector.structures.models[0].card.threshold
    )


def _map_timed[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> tuple[list[Result], float]:
    started, results = time.perf_counter(), []
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for result in executor.map(function, items):
            results.append(result)
            progress(stage, len(results), len(items))
    return results, round((time.perf_counter() - started) / len(items), 4)
