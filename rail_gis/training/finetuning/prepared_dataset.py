"""A user's datasets, split and rescaled for training, threshold tuning and scoring."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection import track_distance
from rail_gis.errors import InputError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.progress import Progress
from rail_gis.training.data.sample import IGNORED
from rail_gis.training.evaluation.threshold_tuning import (
    MatchCounts,
    count_matches,
    detect_at_model_scale,
    rescale_for_model,
)
from rail_gis.training.finetuning.labelled_images import (
    LabelledImage,
    TrainingSet,
    choose_unscaled_size,
    rescale_for_detection,
)
from rail_gis.training.finetuning.splits import Fold, split_images
from rail_gis.training.finetuning.tiles import Tile, write_tiles
from rail_gis.training.model_configs import ModelConfig
from rail_gis.vision.detections import compute_iou
from rail_gis.vision.model import Model
from rail_gis.vision.model_card import ModelCard

_MAX_PHOTO_COUNT, _MIN_DISTANCE_COUNT = 100, 20  # for the track threshold


@dataclass(frozen=True)
class PreparedDataset:
    config: ModelConfig
    folds: list[Fold]
    scored: list[LabelledImage]
    plain_image_px: int | None  # None if the card's value suits these images
    progress: Progress

    @classmethod
    def from_training_set(
        cls, training_set: TrainingSet, config: ModelConfig, card: ModelCard, folds: int, progress: Progress
    ) -> PreparedDataset:
        if not training_set.images:
            name, reason = next(iter(training_set.skipped.items()))
            raise InputError(f"No image can be used. {name}: {reason}.")
        fold_images, scored = split_images(training_set.images, folds)
        side_px = choose_unscaled_size(fold_images[0].training, card, config.nominal_object_px)
        fitted = card.model_copy(update={"plain_image_px": side_px})
        fold_images = [
            Fold(rescale_for_detection(fold.training, fitted), rescale_for_detection(fold.tuning, fitted))
            for fold in fold_images
        ]
        refitted_px = None if side_px == card.plain_image_px else side_px
        return cls(config, fold_images, rescale_for_detection(scored, fitted), refitted_px, progress)

    @property
    def unscored(self) -> list[LabelledImage]:
        return self.folds[0].tuning + self.folds[0].training

    @property
    def unlabelled_outputs(self) -> Array:
        """For each output, whether no training image has a label of it."""
        class_id = np.concatenate([image.class_id for image in self.unscored])
        return ~np.isin(np.arange(len(self.config.outputs)), class_id)

    def write_all_tiles(self, directory: Path, baseline: Sequence[Model]) -> dict[LabelledImage, list[Tile]]:
        directory.mkdir(exist_ok=True)
        stems = {image: directory / str(number) for number, image in enumerate(self.unscored)}
        tiles = self._map_images(
            lambda image: write_tiles(image, stems[image], self.config, baseline[:1]), self.unscored, "Tiling"
        )
        return dict(zip(stems, tiles, strict=True))

    def count_matches(
        self,
        models: Sequence[Model],
        images: list[LabelledImage],
        stage: str,
        threshold: float | None = None,
    ) -> MatchCounts:
        def process_image(image: LabelledImage) -> MatchCounts:
            sample, levels = (
                image.read_sample(self.config.is_mask),
                self.config.plain_levels if image.is_unscaled else 1,
            )
            return count_matches(models, sample, self.config, threshold, levels, image.labelled)

        return MatchCounts.concatenate_counts(list(self._map_images(process_image, images, stage)))

    def fit_track_limits(self, model: Model, tracks: Model) -> tuple[float, float]:
        """Widen the card's `track_limits` to those of the catenary paper's grid search.

        They never narrow, since a small dataset does not prove that no pole is further from the track.
        """

        def process_image(image: LabelledImage) -> tuple[Array, Array, int]:
            sample, scale = image.read_sample(as_mask=False), self.config.source.metres_per_px
            detections, is_labelled = (
                detect_at_model_scale([model], sample.pixels, self.config),
                sample.class_id != IGNORED,
            )
            is_match = (compute_iou(detections.xyxy, sample.xyxy) >= 0.5) & (
                detections.class_id[:, None] == sample.class_id
            )
            detections, mask = (
                detections[is_match.any(axis=1)],
                tracks.segment_image(rescale_for_model(tracks, sample.pixels, self.config)),
            )
            size = sample.pixels.shape[1], sample.pixels.shape[0]
            distance = track_distance.compute_track_distances(
                mask > tracks.card.threshold, detections.xyxy, size, scale
            )
            return distance, detections.score, max(int(is_labelled.sum()) - len(detections), 0)

        limits = model.card.track_limits
        if not (scaled := [image for image in self.unscored if not image.is_unscaled][:_MAX_PHOTO_COUNT]):
            return limits
        distances, scores, missed = zip(
            *self._map_images(process_image, scaled, "Fitting the track threshold"), strict=True
        )
        distance = np.concatenate(distances)
        if np.isfinite(distance).sum() < _MIN_DISTANCE_COUNT:
            return limits
        near, far = track_distance.fit_limits(
            distance, np.concatenate(scores), sum(missed), model.card.threshold
        )
        return max(near, limits[0]), max(far, limits[1])

    def _map_images[Result](
        self, process_image: Callable[[LabelledImage], Result], images: list[LabelledImage], stage: str
    ) -> Iterator[Result]:
        executor = ThreadPoolExecutor(get_cpu_count())
        try:
            for done, result in enumerate(executor.map(process_image, images), 1):
                self.progress(stage, done, len(images))
                yield result
        finally:
            executor.shutdown(cancel_futures=True)
