"""Aerial labels: each decision is projected into every photo that shows the asset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.detection.two_stage_detector import MAX_RESOLUTION_RATIO
from rail_gis.inventory.repository import read_layer
from rail_gis.labeling.aerial.decisions import read_decisions
from rail_gis.labeling.aerial.extents import ObjectExtent, estimate_extents
from rail_gis.labeling.aerial.photo_index import PhotoIndex
from rail_gis.labeling.examples import Example, ModelDataset, mask_boxes, select_held_out
from rail_gis.progress import Progress
from rail_gis.vision.aerial_classes import COMPONENT_CLASSES, STRUCTURE_CLASSES
from rail_gis.vision.detections import compute_areas, compute_intersections
from rail_gis.vision.model import load_model

# Each model's classes, and the margin in metres around a decision that counts as reviewed.
_MODELS = {"structures": (STRUCTURE_CLASSES, 5.5), "components": (COMPONENT_CLASSES, 1.0)}
_SITE_RADIUS_M = 15
_MIN_VISIBLE = 0.6


def build_flight_datasets(
    inventory: Path, model_names: Sequence[str], register: bool, models: Path | None, progress: Progress
) -> Iterator[ModelDataset]:
    if not set(model_names) & set(_MODELS):
        return
    notes: list[str] = []
    decisions, photo_index = read_decisions(inventory, register), PhotoIndex(inventory, notes)
    if (decisions["decision"] == "open").all():
        return
    extents = _assign_sites(
        estimate_extents(decisions, read_layer(inventory, "observations"), photo_index, progress), photo_index
    )
    for name in (name for name in _MODELS if name in model_names):
        classes = [label for label in _MODELS[name][0] if _is_reviewed(extents, label)]
        selected = [extent for extent in extents if extent.label in classes]
        metres_per_px = load_model(name, models).card.metres_per_px
        examples = _generate_examples(selected, photo_index, metres_per_px, _MODELS[name][1], progress)
        yield ModelDataset(
            name, classes, metres_per_px, sum(other.decision != "open" for other in selected), examples, notes
        )


def _assign_sites(extents: list[ObjectExtent], photo_index: PhotoIndex) -> list[ObjectExtent]:
    """Cluster the decisions into sites, number these in flight order, and hold out the last ones."""
    decided = [extent for extent in extents if extent.decision != "open"]
    if not decided:
        return []
    xy = np.array([extent.outline[:, :2].mean(axis=0) for extent in decided])
    pairs = KDTree(xy).query_pairs(_SITE_RADIUS_M, output_type="ndarray")
    _, group = connected_components(
        coo_matrix((np.ones(len(pairs)), pairs.T), (len(xy),) * 2), directed=False
    )
    first_photo = pd.Series(photo_index.tree.query(xy)[1]).groupby(group).transform("min").to_numpy()
    site = np.unique(np.column_stack([first_photo, group]), axis=0, return_inverse=True)[1]
    assigned = [
        replace(extent, site=number, held_out=bool(held_out))
        for extent, number, held_out in zip(decided, site, select_held_out(site), strict=True)
    ]
    return sorted(assigned, key=lambda extent: extent.site) + [
        other for other in extents if other.decision == "open"
    ]


def _is_reviewed(extents: Sequence[ObjectExtent], label: str) -> bool:
    """Return whether at least half of the class's assets near decisions are decided. The rest get masked."""
    positions = [extent.outline[0, :2] for extent in extents if extent.decision != "open"]
    of_class = [extent for extent in extents if extent.label == label]
    decided = sum(extent.decision != "open" for extent in of_class)
    if not decided or label == "pole":
        return bool(decided)
    return bool(
        2 * decided >= np.sum(KDTree(positions).query([other.outline[0, :2] for other in of_class])[0] < 5)
    )


def _generate_examples(
    extents: list[ObjectExtent],
    photo_index: PhotoIndex,
    metres_per_px: float,
    margin_m: float,
    progress: Progress,
) -> Iterator[Example]:
    """Yield one window for each decision in each photo. The area outside it is unreviewed."""
    extents_by_photo: dict[int, list[int]] = {}
    for number, extent in enumerate(extents):
        *xy, z = extent.outline.mean(axis=0)
        for index in photo_index.find_covering(np.array(xy), z, 0) if extent.decision != "open" else ():
            extents_by_photo.setdefault(index, []).append(number)
    for done, (index, numbers) in enumerate(sorted(extents_by_photo.items()), 1):
        photo, scale = photo_index.photos[index], photo_index.compute_metres_per_px(index)
        pixels = (
            photo_index.read_pixels(index, metres_per_px)
            if scale / metres_per_px < MAX_RESOLUTION_RATIO
            else None
        )
        if pixels is not None:
            boxes = (
                np.nan_to_num([extent.project_box(photo) for extent in extents], nan=-1e6)
                * scale
                / metres_per_px
            )
            for number in numbers:
                name = f"{extents[number].site:05d}_{number:05d}_{index:05d}"
                if example := _crop_example(name, pixels, extents, boxes, number, margin_m / metres_per_px):
                    yield example
        progress("Writing labels", done, len(extents_by_photo))


def _crop_example(
    name: str, pixels: Array, extents: Sequence[ObjectExtent], boxes: Array, number: int, margin_px: float
) -> Example | None:
    frame = np.tile(pixels.shape[1::-1], 2)
    window = np.clip(boxes[number] + margin_px * np.array([-1, -1, 1, 1]), 0, frame).astype(int)
    (left, top, right, bottom), held_out = window, extents[number].held_out
    boxes = boxes - (left, top, left, top)
    inside = np.clip(boxes, 0, [right - left, bottom - top] * 2)
    visible = compute_areas(inside) / np.maximum(compute_areas(boxes), 1e-9)
    decision = np.array([extent.decision if extent.held_out == held_out else "open" for extent in extents])
    is_labelled = (decision == "real") & (visible >= _MIN_VISIBLE)
    hidden = boxes[(visible > 0) & (decision != "false") & ~is_labelled] + np.array([-3, -3, 3, 3])
    required = inside[[number, *np.flatnonzero(is_labelled)]]
    if (
        visible[number] < _MIN_VISIBLE
        or (compute_intersections(required, hidden).sum(axis=1) > 0.3 * compute_areas(required)).any()
    ):
        return None
    crop = pixels[top:bottom, left:right].copy()
    mask_boxes(crop, hidden)
    labels = [extents[row].label for row in np.flatnonzero(is_labelled).tolist()]
    return Example(name, held_out, crop, inside[is_labelled], labels)
