"""Disjoint splits for training, threshold tuning and scoring."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rail_gis.errors import InputError
from rail_gis.training.data.sample import IGNORED
from rail_gis.training.finetuning.labelled_images import LabelledImage
from rail_gis.vision.datasets.annotations import TEST, VAL

_SCORED, _TUNING = (2, 5), (1, 8)  # the held-out partition, and the partition count
_BLOCKS_PER_PARTITION = 3

SourceKeys = dict[LabelledImage, object]
"""For each image, a key that it shares with its copies."""


@dataclass(frozen=True)
class Fold:
    training: list[LabelledImage]
    tuning: list[LabelledImage]


def split_images(images: Sequence[LabelledImage], folds: int) -> tuple[list[Fold], list[LabelledImage]]:
    """Return the folds and the scoring images. Every dataset contributes to each split."""
    sources, by_set = {image: _get_source_key(image) for image in images}, defaultdict(list)
    for image in images:
        by_set[image.set_path].append(image)
    tuning: list[LabelledImage] = []
    scored: list[LabelledImage] = []
    for dataset_images in by_set.values():
        test, val = ([image for image in dataset_images if image.image.split == name] for name in (TEST, VAL))
        # A dataset's explicit splits are kept, unless they leave no labels for training.
        explicit = [
            subset
            for subset in (test, val)
            if _has_labels(subset) and _has_labels(_exclude_sources(dataset_images, test + val, sources))
        ]
        scored += explicit[0] if explicit else _select_partition(dataset_images, *_SCORED, sources)
        tuning += (
            explicit[1]
            if explicit[1:]
            else _select_partition(_exclude_sources(dataset_images, scored, sources), *_TUNING, sources)
        )
    pool = _exclude_sources(images, scored, sources)
    held_out = (
        [_select_partition(pool, fold, folds, sources) for fold in range(folds)] if folds > 1 else [tuning]
    )
    result = [
        Fold(_exclude_sources(pool, fold_images, sources), _exclude_sources(fold_images, scored, sources))
        for fold_images in held_out
    ]
    if not (
        _has_labels(scored)
        and all(_has_labels(subset.training) and _has_labels(subset.tuning) for subset in result)
    ):
        raise InputError(
            f"Too few different images have labels: at least {max(folds, 2)} must be left for training "
            "besides those that score the model. Label more, ideally some dozens."
        )
    return result, scored


def _get_source_key(image: LabelledImage) -> object:
    """Return a key shared by an image's copies. Roboflow names augmented copies `SOURCE.rf.HASH`."""
    source, is_copy, _ = image.image.path.name.partition(".rf.")
    return (image.set_path, source) if is_copy else hashlib.sha256(image.image.path.read_bytes()).digest()


def _exclude_sources(
    images: Sequence[LabelledImage], held_out: Sequence[LabelledImage], sources: SourceKeys
) -> list[LabelledImage]:
    """Remove the `held_out` images and their copies, which would leak labels."""
    excluded = {sources[image] for image in held_out}
    return [image for image in images if sources[image] not in excluded]


def _select_partition(
    images: Sequence[LabelledImage], partition: int, partition_count: int, sources: SourceKeys
) -> list[LabelledImage]:
    """Select contiguous blocks of images, since neighbouring images are near-duplicates."""
    selected = set()
    labelled = [image for image in images if _has_labels([image])]
    for stratum in (labelled, _exclude_sources(images, labelled, sources)):
        ordered = list(dict.fromkeys(sources[image] for image in stratum))
        block_count = min(len(ordered), partition_count * _BLOCKS_PER_PARTITION)
        selected |= {
            source
            for index, source in enumerate(ordered)
            if index * block_count // len(ordered) % partition_count == partition
        }
    return [image for image in images if sources[image] in selected]


def _has_labels(images: Sequence[LabelledImage]) -> bool:
    return any((image.class_id != IGNORED).any() for image in images)
