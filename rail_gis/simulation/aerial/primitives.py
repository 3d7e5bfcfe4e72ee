"""The geometric primitives of a scene, and the labelled objects that group them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rail_gis.array_types import Array

UP = np.array([0.0, 0.0, 1.0])
Colour = Sequence[float] | Array
_OCTAGON_ANGLES = np.arange(8) * np.pi / 4
_CUBE = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
_CUBE_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [1, 5, 7, 3]]


@dataclass
class SceneObject:
    """A labelled object."""

    label: str
    point: Array  # its inventory position: the foot of a pole or signal, else the centre
    pole: SceneObject | None
    outline: Array  # (N, 3) points whose convex hull bounds it


class GeometryBuilder:
    """Collects faces (eight corners each), cylindrical rods, spheres and wires."""

    def __init__(self) -> None:
        self.faces: list[Array] = []
        self.face_colours: list[Array] = []
        self.rods: list[Array] = []  # both ends, the radius and BGR; a sphere's ends coincide
        self.wires: list[Array] = []
        self.objects: list[SceneObject] = []

    def add_face(self, corners: Array, colour: Colour) -> None:
        """Add one face, or a stack of them, with four or eight corners."""
        corners = corners.reshape(-1, *corners.shape[-2:])
        self.faces.append(corners.repeat(8 // corners.shape[1], axis=1))
        self.face_colours.append(np.broadcast_to(colour, (len(corners), 3)))

    def add_rod(self, start: Array, end: Array, radius_m: ArrayLike, colour: Colour) -> None:
        """Add one rod, or a stack of them."""
        rows = np.empty((max(start.size, end.size) // 3, 10))
        rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7:] = start, end, radius_m, colour
        self.rods.append(rows)

    def add_path(self, points: Array, radius_m: ArrayLike, colour: Colour) -> None:
        self.add_rod(points[:-1], points[1:], radius_m, colour)

    def add_box(
        self, centre: Array, half_axes: Array | Sequence[Array], colour: Colour, has_top: bool = True
    ) -> None:
        self.add_face((centre + _CUBE @ np.asarray(half_axes))[_CUBE_FACES[: 4 + has_top]], colour)

    def add_discs(self, centres: Array, axis: Array, radii_m: Array, colour: Colour) -> None:
        first = np.cross(axis, [0.3, 0.5, 0.8])
        first /= np.linalg.norm(first)
        rim = np.outer(np.cos(_OCTAGON_ANGLES), first) + np.outer(
            np.sin(_OCTAGON_ANGLES), np.cross(axis, first)
        )
        self.add_face(centres[:, None] + radii_m[:, None, None] * rim, colour)

    @contextmanager
    def label_object(
        self, label: str, point: Array | None = None, pole: SceneObject | None = None
    ) -> Iterator[SceneObject]:
        """Group the primitives that are added inside the `with` block into one labelled object."""
        faces, rods = len(self.faces), len(self.rods)
        scene_object = SceneObject(label, UP, pole, UP)
        yield scene_object
        vertices = [corners.reshape(-1, 3) for corners in self.faces[faces:]]
        for rows in self.rods[rods:]:
            offsets = rows[:, 6, None, None] * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
            vertices += [(rows[:, None, end : end + 3] + offsets).reshape(-1, 3) for end in (0, 3)]
        scene_object.outline = np.concatenate(vertices)
        scene_object.point = (
            (scene_object.outline.min(axis=0) + scene_object.outline.max(axis=0)) / 2
            if point is None
            else point
        )
        self.objects.append(scene_object)
