"""A 3D model of an electrified line on level ground."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial import distractors, urban_distractors
from rail_gis.simulation.aerial.catenary import CONTACT_WIRE_M, CatenaryBuilder, CatenaryDesign
from rail_gis.simulation.aerial.primitives import UP, GeometryBuilder, SceneObject
from rail_gis.simulation.aerial.terrain import Landscape
from rail_gis.simulation.alignment import RAIL_OFFSET_M, TRACK_OFFSET_M, Alignment
from rail_gis.simulation.textures import choose_item

_OVERRUN_M = 110  # the track continues this far past the surveyed interval, without assets
_BLADES_M = 7.0


class Scene:
    """A randomly generated scene, as arrays of primitives.

    Args:
        rng: The random generator.
        alignment: The route's centreline.
        length_m: The length of line that has assets.
        landscape: The ground cover and the weather.
        busy: For training: adds urban distractors, and more objects of the rare classes.
        mast: The mast style; random by default.
        is_diverse: For training: adds further designs of mast, insulator and track.
    """

    def __init__(
        self,
        rng: Generator,
        alignment: Alignment,
        length_m: float,
        landscape: Landscape,
        *,
        busy: bool = False,
        mast: str | None = None,
        is_diverse: bool = False,
    ) -> None:
        self.landscape = landscape
        builder = _SceneBuilder(rng, alignment, length_m, landscape, busy, mast, is_diverse)
        shapes = builder.shapes
        self.objects, self.track_axes = shapes.objects, builder.track_axes
        self.wires = shapes.wires
        self.rods = np.concatenate(shapes.rods)
        self.faces, self.face_colours = np.concatenate(shapes.faces), np.concatenate(shapes.face_colours)
        self.face_centres = self.faces.mean(axis=1)
        self.face_radius_m = np.linalg.norm(self.faces[:, 0] - self.face_centres, axis=1)


class _SceneBuilder:
    def __init__(
        self,
        rng: Generator,
        alignment: Alignment,
        length_m: float,
        landscape: Landscape,
        busy: bool,
        mast: str | None,
        is_diverse: bool,
    ) -> None:
        self.rng, self.to_local, self.length_m, self.landscape, self.busy = (
            rng,
            alignment.to_local,
            length_m,
            landscape,
            busy,
        )
        self.shapes = GeometryBuilder()
        self.is_diverse = is_diverse
        self.catenary = CatenaryBuilder(rng, self.shapes, self.sample_design(mast))
        self.offsets_m = [-TRACK_OFFSET_M, TRACK_OFFSET_M]
        if busy:
            self.offsets_m = choose_item(
                rng, [[TRACK_OFFSET_M], self.offsets_m, self.offsets_m, [-6.5, *self.offsets_m]]
            )
        self.track_axes: list[Array] = []
        self.sleeper_colour = np.multiply(
            choose_item(rng, [(172, 180, 186), (172, 180, 186), (62, 76, 95)]), rng.uniform(0.75, 1.15)
        )
        self.rail_colour = np.multiply(
            choose_item(rng, [(55, 72, 105), (150, 148, 148), (60, 62, 70)]), rng.uniform(0.8, 1.3)
        )
        self.has_polished_rails = is_diverse and rng.random() < 0.7
        if self.has_polished_rails:
            self.rail_colour = np.multiply((0.85, 0.9, 1.1), rng.uniform(25, 70))
            self.sleeper_colour = self.sleeper_colour * rng.uniform(1, 1.2)
        along_m = np.arange(-_OVERRUN_M, length_m + _OVERRUN_M, 0.6)
        for offset_m in self.offsets_m:
            self.add_track(along_m, np.full_like(along_m, offset_m))
        self.add_overhead_line()
        for first_m in np.arange(0, length_m - 60, 110 if busy else 330):
            self.add_turnout(first_m + rng.uniform(15, 50))
            side = choose_item(rng, [-1, 1])
            position_m = first_m + rng.uniform(5, 60)
            self.catenary.add_signal(
                self.find_clear_position(position_m, side), self.get_inward_vector(position_m, side)
            )
        self.add_distractors()
        for side in (-1, 1):
            if busy and rng.random() < 0.7:
                urban_distractors.add_urban_objects(
                    rng, self.shapes, partial(self.get_trackside_point, side), length_m, landscape.leaves
                )

    def sample_design(self, mast: str | None = None) -> CatenaryDesign:
        design = CatenaryDesign.sample_random(self.rng, mast)
        return design.sample_variant(self.rng) if self.is_diverse else design

    def get_trackside_point(self, side: int, along_m: Array | float, distance_m: float) -> Array:
        return self.to_local(along_m, self.get_outer_offset_m(side) + side * distance_m)

    def get_outer_offset_m(self, side: int) -> float:
        return self.offsets_m[0 if side < 0 else -1]

    def get_inward_vector(self, along_m: float, side: int) -> Array:
        return np.asarray(self.to_local(along_m, 0) - self.to_local(along_m, side))

    def find_clear_position(self, along_m: float, side: int) -> Array:
        """Return a trackside position at `along_m`, or 8 m further if a mast is within 4 m."""
        poles = np.array(
            [scene_object.point for scene_object in self.shapes.objects if scene_object.label == "pole"]
        )
        candidates = self.to_local(along_m + np.array([0, 8]), self.get_outer_offset_m(side) + side * 2.8)
        return np.asarray(candidates[int(np.linalg.norm(poles - candidates[0], axis=1).min() < 4)])

    def add_track(self, along_m: Array, offset_m: Array) -> None:
        corners = self.to_local(
            along_m[:, None] + [-0.13, 0.13, 0.13, -0.13], offset_m[:, None] + [-1.3, -1.3, 1.3, 1.3], 0.02
        )
        worn = self.rng.uniform(0, 0.5, (len(along_m), 1))
        self.shapes.add_face(corners, self.sleeper_colour * (1 - worn) + self.landscape.ballast * worn)
        for side in (-1, 1):
            self.shapes.add_path(
                self.to_local(along_m[::3], offset_m[::3] + side * RAIL_OFFSET_M, 0.12),
                0.055,
                self.rail_colour,
            )
            if self.has_polished_rails:
                head = self.to_local(along_m[::3], offset_m[::3] + side * RAIL_OFFSET_M, 0.17)
                self.shapes.add_path(head, 0.022, [self.rng.uniform(150, 235)] * 3)
        self.track_axes.append(self.to_local(along_m[::3], offset_m[::3]))

    def add_turnout(self, toe_m: float) -> None:
        """Add a crossover between two tracks, or else a siding."""
        run_m = np.arange(0, 42, 0.6)
        start_m, side = self.offsets_m[-1], -1 if len(self.offsets_m) > 1 else 1
        self.add_track(
            toe_m + run_m, start_m + side * TRACK_OFFSET_M * (1 - np.cos(np.pi * run_m / run_m[-1]))
        )
        toes = [(toe_m, start_m, 1, -side)]
        if side < 0:
            toes.append((toe_m + run_m[-1], -TRACK_OFFSET_M, -1, side))
        for along_m, offset_m, direction, outside in toes:
            blades_m = along_m + direction * np.linspace(0, _BLADES_M, 5)
            with self.shapes.label_object("switch", self.to_local(blades_m[2], offset_m)):
                for rail in (-1, 1):
                    blade_m = offset_m + rail * (RAIL_OFFSET_M - np.linspace(0.16, 0.08, 5))
                    self.shapes.add_path(self.to_local(blades_m, blade_m, 0.12), 0.04, self.rail_colour * 0.8)
                    slides_m = along_m + direction * np.arange(0, _BLADES_M, 0.6)
                    ends = [
                        self.to_local(slides_m, offset_m + rail * distance_m, 0.05)
                        for distance_m in (0.35, 1.2)
                    ]
                    self.shapes.add_rod(ends[0], ends[1], 0.07, (45, 48, 55))
                motor = self.to_local(along_m + direction * 0.6, offset_m + outside * 1.85, 0.15)
                across = self.get_inward_vector(along_m, 1)
                colour = choose_item(self.rng, [(60, 190, 215), (170, 170, 170), (70, 70, 70)])
                self.shapes.add_box(motor, [across * 0.3, np.cross(across, UP) * 0.5, UP * 0.15], colour)
                self.shapes.add_rod(
                    motor,
                    self.to_local(along_m + direction * 0.6, offset_m - outside * 0.6, 0.08),
                    0.04,
                    self.rail_colour,
                )

    def add_overhead_line(self) -> None:
        rng, catenary = self.rng, self.catenary
        span_m = rng.uniform(25, 40) if self.busy else rng.uniform(45, 56)
        stations_m = np.arange(8, self.length_m, span_m)
        sides = [-1, 1] if len(self.offsets_m) > 1 else [-1]
        feeders: dict[int, list[Array]] = {side: [] for side in sides}
        for along_m in stations_m:
            has_gantry = len(sides) == 2 and rng.random() < 0.18
            height_m = catenary.design.height_m + 0.9 * has_gantry + rng.uniform(-0.15, 0.15)
            poles = []
            for side in sides:
                position_m = along_m + (not has_gantry) * rng.uniform(-1.5, 1.5)
                pole = self.add_support(position_m, side, height_m)
                if catenary.design.feeder and not has_gantry:
                    top = pole.point + UP * height_m
                    feeders[side].append(
                        catenary.add_feeder(top, self.get_inward_vector(position_m, side), pole)
                    )
                poles.append(pole)
            if has_gantry:
                catenary.add_gantry(poles[0].point + UP * height_m, poles[1].point + UP * height_m, poles[0])
        for offset_m in self.offsets_m:
            contact = self.to_local(
                np.r_[-_OVERRUN_M, stations_m, self.length_m + _OVERRUN_M], offset_m, CONTACT_WIRE_M
            )
            self.add_wire(contact, 0)
            self.add_wire(contact + UP * catenary.design.system_height_m, 0.8)
        for hooks in feeders.values():
            self.add_wire(np.array(hooks), 0.9)

    def add_support(self, along_m: float, side: int, height_m: float) -> SceneObject:
        rng, catenary = self.rng, self.catenary
        distance_m = rng.uniform(2.7, 3.6)
        foot, inward = (
            self.to_local(along_m, self.get_outer_offset_m(side) + side * distance_m),
            self.get_inward_vector(along_m, side),
        )
        pole = catenary.add_mast(foot, inward, height_m)
        catenary.add_cantilever(foot, inward, distance_m, pole)
        if rng.random() < (0.3 if self.busy else 0.15):
            catenary.add_switchgear(foot + UP * height_m, inward, pole)
        if rng.random() < 0.15:
            catenary.add_tensioning_weights(foot, inward)
        if self.busy:
            catenary.design = replace(self.sample_design(), feeder=catenary.design.feeder)
        return pole

    def add_wire(self, hooks: Array, sag_m: float) -> None:
        fraction = np.linspace(0, 1, 24)[:, None]
        for start, end in pairwise(hooks):
            self.shapes.wires.append(
                start + (end - start) * fraction - UP * 4 * sag_m * fraction * (1 - fraction)
            )

    def add_distractors(self) -> None:
        rng, shapes = self.rng, self.shapes

        def sample_positions(spacing_m: float, min_distance_m: float, max_distance_m: float) -> Array:
            count = rng.poisson((self.length_m + 120) / spacing_m)
            side = rng.choice([-1, 1], count)
            lateral_m = np.where(
                side < 0, self.get_outer_offset_m(-1), self.get_outer_offset_m(1)
            ) + side * rng.uniform(min_distance_m, max_distance_m, count)
            return self.to_local(rng.uniform(-40, self.length_m + 80, count), lateral_m)

        for foot in sample_positions(rng.uniform(5, 25), 9, 30):
            distractors.add_tree(rng, shapes, foot, self.landscape.leaves)
        for foot in sample_positions(40, 4.5, 16):
            distractors.add_lamp_post(rng, shapes, foot)
        for size_m, positions in (
            (1.5, sample_positions(30, 3.5, 7)),
            (4, sample_positions(50, 8, 25)),
            (12, sample_positions(80, 17, 35)),
        ):
            for foot in positions:
                distractors.add_box_object(rng, shapes, foot, size_m)
        along_m = np.arange(-40, self.length_m + 80, 2.5)
        for side in (-1, 1):
            if rng.random() < 0.5:
                distractors.add_fence(
                    rng,
                    shapes,
                    self.to_local(along_m, self.get_outer_offset_m(side) + side * rng.uniform(6, 11)),
                )
            if rng.random() < 0.5:  # a cable trough, or a platform
                first, width_m = rng.integers(len(along_m) // 2), choose_item(rng, [0.4, 0.4, 3.5])
                slabs_m = along_m[first : first + (30 if width_m > 1 else 400), None] + [0, 2.45, 2.45, 0]
                lateral_m = self.get_outer_offset_m(side) + side * (1.9 + np.array([0, 0, width_m, width_m]))
                shapes.add_face(self.to_local(slabs_m, lateral_m, 0.01), [rng.uniform(120, 200)] * 3)
