"""The changes to the overhead line in the year between two simulated flights."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.catenary import CatenaryBuilder, CatenaryDesign
from rail_gis.simulation.aerial.primitives import GeometryBuilder, SceneObject
from rail_gis.simulation.aerial.scene import Scene
from rail_gis.simulation.alignment import TRACK_OFFSET_M, Alignment
from rail_gis.simulation.textures import choose_item

FLOWN_FRACTION = 0.8  # of its length that a later flight covers
_FITTING_EXTENT_M = (1.0, 4.8)  # of a mast's fittings, along and across the track


@dataclass(frozen=True)
class PoleChanges:
    removed: list[SceneObject]
    added: list[SceneObject]


def rebuild_poles(rng: Generator, scene: Scene, alignment: Alignment, length_m: float) -> PoleChanges:
    """Remove one mast with its fittings from `scene`, and add one at the middle of a span."""
    along_m = np.arange(0, length_m, 0.25)
    axis = alignment.to_local(along_m)
    poles = [scene_object for scene_object in scene.objects if scene_object.label == "pole"]
    stations_m = np.array([along_m[np.linalg.norm(axis - pole.point, axis=1).argmin()] for pole in poles])
    gantry_points = [scene_object.point for scene_object in scene.objects if scene_object.label == "gantry"]
    is_standalone = [
        all(np.linalg.norm(point[:2] - pole.point[:2]) > 8 for point in gantry_points) for pole in poles
    ]
    candidates = np.flatnonzero(is_standalone & (stations_m < FLOWN_FRACTION * length_m - 20))
    removed = []
    if len(candidates):
        index = choose_item(rng, candidates.tolist())
        removed = [
            scene_object
            for scene_object in scene.objects
            if poles[index] is scene_object or poles[index] is scene_object.pole
        ]
        _remove_mast(scene, poles[index].point, float(alignment.compute_heading(stations_m[index])))

    position_m, side = (
        choose_item(rng, stations_m[stations_m < max(FLOWN_FRACTION * length_m - 45, 12)].tolist()) + 24,
        choose_item(rng, [-1, 1]),
    )
    shapes = GeometryBuilder()
    catenary = CatenaryBuilder(rng, shapes, CatenaryDesign.sample_random(rng))
    foot = alignment.to_local(position_m, side * (TRACK_OFFSET_M + 3.2))
    inward = alignment.to_local(position_m, 0) - alignment.to_local(position_m, side)
    catenary.add_cantilever(foot, inward, 3.2, catenary.add_mast(foot, inward, catenary.design.height_m))
    scene.objects = [
        scene_object for scene_object in scene.objects if all(scene_object is not other for other in removed)
    ] + shapes.objects
    scene.rods = np.concatenate([scene.rods, *shapes.rods])
    scene.faces = np.concatenate([scene.faces, *shapes.faces])
    scene.face_colours = np.concatenate([scene.face_colours, *shapes.face_colours])
    scene.face_centres = scene.faces.mean(axis=1)
    scene.face_radius_m = np.linalg.norm(scene.faces[:, 0] - scene.face_centres, axis=1)
    return PoleChanges(removed, shapes.objects)


def _remove_mast(scene: Scene, foot: Array, heading: float) -> None:
    """Remove a mast and its fittings. Its foundation, the track and any gantry are retained."""
    axes = np.array([[np.sin(heading), np.cos(heading)], [np.cos(heading), -np.sin(heading)]])

    def is_retained(points: Array) -> Array:
        near = (np.abs((points[..., :2] - foot[:2]) @ axes.T) < _FITTING_EXTENT_M).all(axis=(1, 2))
        return np.asarray(~near | (points[..., 2].max(axis=1) < 0.25))

    scene.rods = scene.rods[is_retained(scene.rods[:, :6].reshape(-1, 2, 3))]
    keep_mask = is_retained(scene.faces)
    scene.faces, scene.face_colours = scene.faces[keep_mask], scene.face_colours[keep_mask]
