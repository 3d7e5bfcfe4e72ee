"""Masts, cantilevers, insulators, gantries and signals."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.primitives import UP, Colour, GeometryBuilder, SceneObject
from rail_gis.simulation.textures import choose_item

CONTACT_WIRE_M = 5.5
MASTS = ("lattice", "ladder", "H-beam", "concrete", "timber")
UNTRAINED_MAST = "banded"
"""A style that is excluded from the bundled models' training data, to test fine-tuning."""
_BANDS = [(60, 80, 170), (205, 215, 220)]  # a pier of brick and stone
_STEEL = [
    (150, 150, 148),
    (185, 183, 178),
    (110, 112, 112),
    (85, 110, 90),
    (60, 80, 115),
    (150, 130, 110),
    (62, 66, 68),
]
_GLAZES = [
    (40, 52, 95),
    (35, 40, 65),
    (215, 215, 210),
    (170, 165, 158),
    (135, 150, 95),
    (65, 75, 160),
    (75, 72, 70),
]


_COMPOSITES = [(38, 38, 48), (45, 45, 45), (45, 50, 90), (95, 98, 100), (135, 132, 128), (60, 65, 150)]
_GALVANISED = [(150, 142, 125), (130, 125, 115), (175, 170, 160), (105, 102, 95)]


@dataclass(frozen=True)
class InsulatorStyle:
    """An insulator's size and BGR colours. `shed_pitch_m` is the distance from one shed to the next."""

    length_m: float
    radius_m: float
    shed_pitch_m: float
    colour: Array
    highlight: Array

    @classmethod
    def sample_composite_rod(cls, rng: Generator) -> InsulatorStyle:
        """Sample a slim, matt silicone rod, whose sheds merge at a drone's distance."""
        colour = np.multiply(choose_item(rng, _COMPOSITES[:3] + _COMPOSITES), rng.uniform(0.7, 1.3))
        size_m = rng.uniform([0.5, 0.04, 0.04], [1.0, 0.08, 0.08])
        return cls(size_m[0], size_m[1], size_m[2], colour, colour * rng.uniform(1, 1.4))

    @classmethod
    def sample_disc_string(cls, rng: Generator) -> InsulatorStyle:
        """Sample a string of three to six glossy cap-and-pin discs."""
        colour = np.multiply(choose_item(rng, _GLAZES + _COMPOSITES[:2]), rng.uniform(0.7, 1.15))
        pitch_m = rng.uniform(0.12, 0.17)
        highlight = colour * 1.1 + rng.uniform(0, 1) ** 2 * 150
        return cls(pitch_m * int(rng.integers(3, 7)), rng.uniform(0.09, 0.14), pitch_m, colour, highlight)


@dataclass(frozen=True)
class CatenaryDesign:
    """The dimensions and styles of one railway's overhead line."""

    mast: str
    mast_colour: Array
    tube_colour: Array
    mast_width_m: float
    height_m: float
    system_height_m: float  # from the contact wire up to the messenger wire
    tube_radius_m: float
    insulator: InsulatorStyle
    feeder_insulator: InsulatorStyle
    feeder: str
    has_fittings: bool = False  # brackets on the mast, and feeder arms of random length

    @classmethod
    def sample_random(cls, rng: Generator, mast: str | None = None) -> CatenaryDesign:
        mast = choose_item(rng, [mast] if mast else MASTS)
        colour = {"concrete": (168, 178, 184), "timber": (65, 85, 110)}.get(mast, choose_item(rng, _STEEL))
        mast_colour = np.multiply(colour, rng.uniform(0.8, 1.2))
        tube_colour = np.multiply(choose_item(rng, _STEEL[:3] * 2 + _STEEL), rng.uniform(0.8, 1.25))
        glaze = np.multiply(choose_item(rng, _GLAZES), rng.uniform(0.85, 1.15))
        mast_width_m = rng.uniform(0.4, 0.7) if mast in ("lattice", "ladder") else rng.uniform(0.24, 0.4)
        height_m, system_height_m, tube_radius_m, length_m, radius_m = rng.uniform(
            [7.6, 1.2, 0.022, 0.42, 0.07], [10, 1.8, 0.038, 0.7, 0.11]
        ).tolist()
        insulator = InsulatorStyle(length_m, radius_m, min(radius_m, length_m / 4), glaze, glaze * 1.15 + 12)
        return cls(
            mast,
            mast_colour,
            tube_colour,
            mast_width_m,
            height_m,
            system_height_m,
            tube_radius_m,
            insulator,
            insulator,
            feeder=choose_item(rng, ["", "standing", "hanging"]),
        )

    def sample_variant(self, rng: Generator) -> CatenaryDesign:
        """Return this design with the further masts, insulators and fittings of real lines, for training."""
        design = replace(self, has_fittings=rng.random() < 0.75, height_m=rng.uniform(7.6, 12))
        if rng.random() < 0.4:
            design = replace(
                design,
                mast=choose_item(rng, ["tubular", "tubular", "H-beam"]),
                mast_colour=np.multiply(choose_item(rng, _GALVANISED), rng.uniform(0.8, 1.2)),
                mast_width_m=rng.uniform(0.22, 0.42),
            )
        if rng.random() < 0.5:
            design = replace(design, tube_colour=np.multiply((1, 1, 0.96), rng.uniform(170, 240)))
        rod, string = InsulatorStyle.sample_composite_rod(rng), InsulatorStyle.sample_disc_string(rng)
        return replace(
            design,
            insulator=choose_item(rng, [self.insulator, rod]),
            feeder_insulator=choose_item(rng, [self.insulator, rod, string, string]),
        )


class CatenaryBuilder:
    """Adds overhead line equipment to `shapes`. `inward` is the horizontal unit vector from mast to track."""

    def __init__(self, rng: Generator, shapes: GeometryBuilder, design: CatenaryDesign) -> None:
        self.rng, self.shapes, self.design = rng, shapes, design

    def add_mast(self, foot: Array, inward: Array, height_m: float) -> SceneObject:
        shapes, design = self.shapes, self.design
        along = np.cross(inward, UP)
        half_m, colour = design.mast_width_m / 2, design.mast_colour * self.rng.uniform(0.9, 1.1)
        if self.rng.random() < 0.75:
            block_m = half_m + self.rng.uniform(0.08, 0.3)
            shapes.add_box(
                foot, [inward * block_m, along * block_m, UP * 0.15], [self.rng.uniform(130, 205)] * 3
            )
        with shapes.label_object("pole", foot) as pole:
            levels = np.linspace(0, 1, int(height_m / 0.55))[:, None]
            spine = foot + levels * height_m * UP
            taper = 1 - 0.45 * levels
            if design.mast == "lattice":
                corners = [inward + along, inward - along, -inward - along, along - inward]
                self._add_truss([spine + corner * half_m * taper for corner in corners], colour)
            elif design.mast == "ladder":
                legs = [spine + side * inward * half_m * taper for side in (1, -1)]
                for leg in legs:
                    shapes.add_path(leg, 0.055, colour)
                shapes.add_rod(legs[0], legs[1], 0.035, colour)
            elif design.mast == "H-beam":
                for low, high in pairwise(spine):
                    centre, rise = (low + high) / 2, (high - low) / 2
                    shapes.add_box(
                        centre, [inward * half_m * 0.8, along * half_m * 0.8, rise], colour, has_top=False
                    )
            elif design.mast == UNTRAINED_MAST:
                for level, (low, high) in enumerate(pairwise(spine)):
                    half_axes = [inward * 0.45, along * 0.45, (high - low) / 2]
                    shapes.add_box((low + high) / 2, half_axes, _BANDS[level // 2 % 2])
            elif design.mast == "tubular":
                shapes.add_path(spine, half_m, colour)
            else:
                shapes.add_path(spine, half_m * (0.4 + 0.6 * taper[1:, 0]), colour)
        if self.rng.random() < 0.5:  # the number plate
            shapes.add_box(
                foot + UP * 2.6 + along * half_m, [inward * 0.15, along * 0.02, UP * 0.2], (225, 225, 225)
            )
        if design.has_fittings:
            self._add_brackets(foot, inward, height_m)
        return pole

    def _add_brackets(self, foot: Array, inward: Array, height_m: float) -> None:
        """Add short bars across the mast, as distractors of an insulator's size."""
        rng, design = self.rng, self.design
        for level_m in rng.uniform(3, height_m, rng.integers(4)):
            length_m = design.mast_width_m / 2 + rng.uniform(0.03, 0.4, 2)
            centre = (
                foot
                + UP * level_m
                + np.cross(inward, UP) * choose_item(rng, [-0.5, 0.5]) * design.mast_width_m
            )
            ends = centre - inward * length_m[0], centre + inward * length_m[1]
            self.shapes.add_rod(*ends, rng.uniform(0.02, 0.045), design.tube_colour)

    def _add_truss(self, chords: list[Array], colour: Colour) -> None:
        for chord, neighbour in zip(chords, chords[1:] + chords[:1], strict=True):
            self.shapes.add_path(chord, 0.035, colour)
            zigzag = np.where(np.arange(len(chord))[:, None] % 2, chord, neighbour)
            self.shapes.add_path(zigzag, 0.017, colour)

    def _add_sheds(self, centre: Array, axis: Array, style: InsulatorStyle) -> None:
        steps = np.linspace(-0.42, 0.42, round(style.length_m / style.shed_pitch_m))
        centres = centre + np.outer(steps, axis) * style.length_m
        ends = centre + np.outer([-0.5, 0.5], axis) * style.length_m
        core = np.vstack([ends[:1], centres, ends[1:]])
        self.shapes.add_path(core, style.radius_m * 0.5, style.colour * 0.6)
        radii_m = np.full(len(steps), style.radius_m)
        self.shapes.add_discs(centres, axis, radii_m, style.colour)
        self.shapes.add_discs(centres + axis * 0.018, axis, radii_m * 0.85, style.highlight)

    def add_insulator(
        self, centre: Array, axis: Array, pole: SceneObject | None, style: InsulatorStyle
    ) -> None:
        with self.shapes.label_object("insulator", centre, pole):
            self._add_sheds(centre, axis, style)

    def _add_insulated_tube(self, start: Array, end: Array, pole: SceneObject | None) -> None:
        design = self.design
        axis = (end - start) / np.linalg.norm(end - start)
        inner = start + axis * (design.mast_width_m / 2 + self.rng.uniform(0.08, 0.3))
        outer = inner + axis * design.insulator.length_m
        self.shapes.add_rod(start, inner, design.tube_radius_m, design.tube_colour)
        self.add_insulator((inner + outer) / 2, axis, pole, design.insulator)
        self.shapes.add_path(np.linspace(outer, end, 4), design.tube_radius_m, design.tube_colour)

    def add_cantilever(self, foot: Array, inward: Array, length_m: float, pole: SceneObject | None) -> None:
        design, rng = self.design, self.rng
        top_m = CONTACT_WIRE_M + design.system_height_m
        tip = foot + inward * length_m + UP * top_m
        heel = foot + UP * (CONTACT_WIRE_M - rng.uniform(0.1, 0.6))
        with self.shapes.label_object("cantilever", pole=pole):
            self._add_insulated_tube(foot + UP * (top_m + rng.uniform(-0.1, 0.3)), tip + inward * 0.2, pole)
            self._add_insulated_tube(heel, tip, pole)
            knee = heel + (tip - heel) * 0.45
            arm = foot + inward * (length_m + rng.uniform(-0.7, 0.9)) + UP * (CONTACT_WIRE_M + 0.4)
            clamp = foot + inward * length_m + UP * CONTACT_WIRE_M
            self.shapes.add_path(
                np.array([knee, arm, clamp]), design.tube_radius_m * 0.75, design.tube_colour
            )
            self.shapes.add_rod(tip, arm, 0.009, design.tube_colour)

    def add_feeder(self, top: Array, inward: Array, pole: SceneObject) -> Array:
        """Add the insulator that carries a feeder wire, and return where the wire hangs."""
        style = self.design.feeder_insulator
        length = UP * style.length_m
        if self.design.feeder == "standing":
            self.add_insulator(top + length / 2, UP, pole, style)
            return np.asarray(top + length)
        if self.design.has_fittings:
            return self._add_feeder_arm(top - UP * self.rng.uniform(0.1, 0.5), inward, pole)
        hook = top - inward * 1.0 - UP * 0.1
        self.shapes.add_path(np.array([top - UP * 0.1, hook, top - UP * 0.8]), 0.025, self.design.tube_colour)
        self.add_insulator(hook - length / 2 - UP * 0.1, UP, pole, style)
        return np.asarray(hook - length - UP * 0.1)

    def _add_feeder_arm(self, root: Array, inward: Array, pole: SceneObject) -> Array:
        """Add a level arm with one swinging insulator, or two strain insulators. Return the wire's hook."""
        rng, style = self.rng, self.design.feeder_insulator
        outward = inward * choose_item(rng, [-1, 1])
        tip = root + outward * rng.uniform(0.8, 1.8)
        self.shapes.add_path(
            np.linspace(root - outward * 0.25, tip, 3), rng.uniform(0.03, 0.055), self.design.tube_colour
        )
        along = np.cross(inward, UP)
        axes = (
            [along - UP * 0.15, -along - UP * 0.15]
            if rng.random() < 0.2
            else [inward * rng.normal(0, 0.35) - UP]
        )
        for axis in axes / np.linalg.norm(axes, axis=1, keepdims=True):
            start = tip + axis * rng.uniform(0.1, 0.3)
            end = start + axis * style.length_m
            self.shapes.add_rod(
                np.array([tip, end]), np.array([start, end + axis * 0.15]), 0.02, self.design.tube_colour
            )
            self.add_insulator((start + end) / 2, -axis, pole, style)
        return np.asarray(end)

    def add_switchgear(self, top: Array, inward: Array, pole: SceneObject) -> None:
        """Add a disconnector on the mast's top, or a transformer on its back."""
        shapes, design = self.shapes, self.design
        along = np.cross(inward, UP)
        with shapes.label_object("electrical_component", pole=pole):
            if design.feeder == "standing" or self.rng.random() < 0.35:
                tank = top - UP * self.rng.uniform(2, 3.5) - inward * (design.mast_width_m / 2 + 0.35)
                shapes.add_box(tank, [inward * 0.27, along * 0.33, UP * 0.42], design.tube_colour * 0.9)
                for side in (-0.18, 0.18):
                    shapes.add_rod(
                        tank + along * side + UP * 0.42,
                        tank + along * side + UP * 0.7,
                        0.05,
                        design.insulator.colour,
                    )
                return
            shapes.add_box(top + UP * 0.05, [along * 0.5, inward * 0.09, UP * 0.05], design.tube_colour)
            posts = top + np.outer([-0.36, 0.36], along) + UP * (0.1 + design.insulator.length_m / 2)
            for post in posts:
                self._add_sheds(post, UP, design.insulator)
            heads = posts + UP * design.insulator.length_m / 2
            shapes.add_rod(heads[0], heads[1], 0.03, (90, 130, 185))
            shapes.add_rod(
                heads, heads + UP * 0.4 + np.outer([0.22, -0.22], along), 0.012, design.tube_colour
            )

    def add_tensioning_weights(self, foot: Array, inward: Array) -> None:
        """Add a stack of tensioning weights and a guy wire, both unlabelled."""
        along = np.cross(inward, UP)
        stack = foot + along * 0.6 + UP * 1.2
        self.shapes.add_rod(stack, stack + UP * 1.7, 0.17, (150, 155, 158))
        self.shapes.add_rod(stack + UP * 1.7, foot + UP * 6.2, 0.01, self.design.tube_colour)
        self.shapes.add_path(
            np.linspace(foot - along * 5, foot + UP * 6.5, 4), 0.012, self.design.tube_colour
        )

    def add_gantry(self, first: Array, second: Array, pole: SceneObject) -> None:
        """Add a gantry between the mast tops `first` and `second`."""
        along = np.cross((second - first) / np.linalg.norm(second - first), UP)
        half_m = self.rng.uniform(0.18, 0.38)
        with self.shapes.label_object("gantry", pole=pole):
            spine = np.linspace(first, second, 20) - UP * half_m
            if self.design.mast == "H-beam":
                self.shapes.add_path(spine, 0.15, self.design.mast_colour)
            else:
                corners = [UP + along, UP - along, -UP - along, along - UP]
                self._add_truss([spine + corner * half_m for corner in corners], self.design.mast_colour)

    def add_signal(self, foot: Array, inward: Array) -> None:
        shapes, rng = self.shapes, self.rng
        facing = np.cross(inward, UP) * choose_item(rng, [-1, 1])
        height_m, half_m = rng.uniform(3.8, 5.6), rng.uniform(0.45, 0.85)
        with shapes.label_object("signal", foot):
            post = np.linspace(foot, foot + UP * height_m, 7)
            stripes = [[(50, 50, 200), (225, 225, 225)] * 3, [self.design.tube_colour] * 6]
            shapes.add_path(post, rng.uniform(0.06, 0.11), np.array(choose_item(rng, stripes)))
            head = post[-1] + UP * half_m
            shapes.add_box(
                head,
                [inward * rng.uniform(0.25, 0.42), facing * 0.14, UP * half_m],
                [rng.uniform(20, 60)] * 3,
            )
            lamps = head + facing * 0.3 + np.outer([-0.55, 0, 0.55], UP) * half_m
            shapes.add_discs(
                lamps, facing, np.full(3, 0.09), np.array([(40, 40, 220), (70, 70, 70), (70, 110, 60)])
            )
            rails = [post - facing * 0.45 + inward * side for side in (-0.17, 0.17)]
            for rail in rails:
                shapes.add_path(rail, 0.015, self.design.tube_colour)
            shapes.add_rod(rails[0], rails[1], 0.012, self.design.tube_colour)
