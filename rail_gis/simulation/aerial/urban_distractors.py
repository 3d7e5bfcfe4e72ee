"""Unlabelled urban and woodland objects, whose vertical edges a detector can mistake for masts."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.primitives import UP, Colour, GeometryBuilder
from rail_gis.simulation.textures import choose_item

TrackToLocal = Callable[[Array | float, float], Array]
"""Maps the distances along the line and from the nearest track, in metres, to a point on the ground."""

_WALLS = [(215, 218, 220), (170, 195, 215), (75, 90, 150), (140, 140, 138), (190, 170, 150), (70, 75, 80)]
_ROOFS = [(60, 80, 160), (70, 70, 75), (150, 150, 150), (45, 55, 90)]


def add_urban_objects(
    rng: Generator, shapes: GeometryBuilder, to_local: TrackToLocal, length_m: float, leaves: Array | None
) -> None:
    """Populate one side of the line with roads, buildings, trees, barriers, canopies, wagons and signs."""
    if rng.random() < 0.6:
        add_road(rng, shapes, to_local(np.arange(-50, length_m + 90, 6.0), rng.uniform(6, 16)))
    along_m = -50.0
    while along_m < length_m + 90:
        span_m = rng.uniform(8, 35)
        kind = choose_item(
            rng, ["building"] * 3 + ["wood"] * 3 + ["barrier", "canopy", "train"] + ["open"] * 2
        )
        if kind == "building":
            add_building(rng, shapes, to_local(along_m + span_m / 2, rng.uniform(14, 45)), span_m)
        elif kind == "wood":
            for _ in range(int(span_m / 5)):
                add_tall_tree(
                    rng, shapes, to_local(along_m + rng.uniform(0, span_m), rng.uniform(8, 24)), leaves
                )
        elif kind == "barrier":
            add_barrier(rng, shapes, to_local(along_m + np.arange(0, span_m, 4), rng.uniform(4.5, 7)))
        elif kind == "canopy":
            add_canopy(rng, shapes, to_local(along_m + np.arange(0, span_m, 7), rng.uniform(6, 8)))
        elif kind == "train":
            add_wagon(rng, shapes, *to_local(along_m + np.array([0, span_m]), rng.uniform(6, 12)))
        if rng.random() < 0.5:
            add_sign(rng, shapes, to_local(along_m, rng.uniform(2.2, 6)))
        along_m += span_m


def _add_panels(
    shapes: GeometryBuilder, start: Array, end: Array, fractions: Array, levels_m: Array, colours: Array
) -> None:
    """Add a wall as a grid of panels: windows laid over one face would not be drawn in the right order."""
    grid = start + fractions[:, None, None] * (end - start) + levels_m[None, :, None] * UP
    corners = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2)
    shapes.add_face(corners, colours.reshape(-1, 3))


def _add_facade(
    rng: Generator,
    shapes: GeometryBuilder,
    start: Array,
    end: Array,
    storeys: int,
    wall: Colour,
    glass: Colour,
) -> None:
    bays = max(1, int(np.linalg.norm(end - start) / rng.uniform(2.5, 5)))
    pier, sill = rng.uniform(0.08, 0.36), rng.uniform(0.03, 0.4)
    fractions = np.r_[0, (np.arange(bays)[:, None] + [pier, 1 - pier]).ravel(), bays] / bays
    levels_m = np.r_[0, (np.arange(storeys)[:, None] + [sill, 0.85]).ravel(), storeys] * 3.0
    colours = np.tile(np.asarray(wall, float), (len(fractions) - 1, len(levels_m) - 1, 1))
    colours[1::2, 1::2] = glass * rng.uniform(0.6, 1.5, (bays, storeys, 1))
    _add_panels(
        shapes, start, end, fractions, levels_m, colours * rng.uniform(0.96, 1.04, (len(colours), 1, 1))
    )


def add_building(rng: Generator, shapes: GeometryBuilder, centre: Array, length_m: float) -> None:
    azimuth = rng.uniform(0, np.pi)
    out = np.array([np.cos(azimuth), np.sin(azimuth), 0]) * min(length_m / 2, 9)
    across = np.cross(out, UP) * rng.uniform(0.5, 0.9)
    storeys, roof = choose_item(rng, [1, 2, 2, 3, 4, 7]), choose_item(rng, _ROOFS)
    wall = np.multiply(choose_item(rng, _WALLS), rng.uniform(0.7, 1.15))
    glass = np.multiply((1.15, 1, 0.9), rng.uniform(30, 130))
    feet = centre + np.array([out + across, out - across, -out - across, across - out])
    for start, end in zip(feet, np.roll(feet, 1, axis=0), strict=True):
        _add_facade(rng, shapes, start, end, storeys, wall, glass)
    eaves = feet + UP * 3.0 * storeys
    for foot in feet[rng.random(4) < 0.5]:  # downpipes
        pipe = np.linspace(0, 3.0 * storeys, 2 * storeys + 1)[:, None] * UP + centre + (foot - centre) * 1.04
        shapes.add_path(pipe, rng.uniform(0.05, 0.12), [rng.uniform(40, 200)] * 3)
    rise = UP * choose_item(rng, [0, rng.uniform(1.5, 4)])
    ridge = np.array([eaves[:2].mean(axis=0), eaves[2:].mean(axis=0)]) + rise
    shapes.add_face(np.array([[*ridge, eaves[2], eaves[1]], [*ridge, eaves[3], eaves[0]]]), roof)
    shapes.add_face(np.array([[*eaves[:2], ridge[0], ridge[0]], [*eaves[2:], ridge[1], ridge[1]]]), wall)
    stack = ridge[0] + (ridge[1] - ridge[0]) * rng.random()  # a chimney or an aerial
    shapes.add_rod(stack, stack + UP * rng.uniform(0.8, 3.5), choose_item(rng, [0.03, 0.3]), wall * 0.6)


def add_tall_tree(rng: Generator, shapes: GeometryBuilder, foot: Array, leaves: Array | None) -> None:
    """Add a tall tree with a straight trunk: a conifer, a poplar or a leafless tree."""
    height_m = rng.uniform(6, 18)
    bark = np.multiply(
        choose_item(rng, [(45, 55, 70), (70, 85, 105), (190, 195, 195)]), rng.uniform(0.5, 1.2)
    )
    trunk = np.linspace(foot, foot + UP * height_m + rng.normal(0, 0.3, 3), 8)
    shapes.add_path(trunk, np.linspace(0.016, 0.004, 7) * height_m, bark)
    is_leafless = leaves is None and rng.random() < 0.6
    fraction = rng.uniform(rng.uniform(0.1, 0.55), 1, 45 if is_leafless else 130)
    azimuth = rng.uniform(0, 2 * np.pi, len(fraction))
    radius_m = (1.15 - fraction) * height_m * rng.uniform(0.15, 0.4) * rng.random(len(fraction)) ** 0.5
    roots = foot + fraction[:, None] * (trunk[-1] - foot)
    tips = (
        roots
        + np.column_stack([np.cos(azimuth), np.sin(azimuth), rng.normal(0.3, 0.4, len(azimuth))])
        * radius_m[:, None]
    )
    if is_leafless:
        shapes.add_rod(roots, tips, 0.025, bark)
    else:
        green = (38, 62, 42) if leaves is None else leaves
        brightness = rng.uniform(0.5, 1.1) * rng.uniform(0.5, 1.4, (len(tips), 1))
        shapes.add_rod(tips, tips, rng.uniform(0.012, 0.04, len(tips)) * height_m, brightness * green)


def add_barrier(rng: Generator, shapes: GeometryBuilder, feet: Array) -> None:
    """Add a noise barrier or a wall, with its posts."""
    height_m, colour = rng.uniform(1.5, 4), rng.uniform(70, 210) * rng.uniform(0.85, 1.15, 3)
    tops = feet + UP * height_m
    shapes.add_face(np.stack([feet[:-1], feet[1:], tops[1:], tops[:-1]], axis=1), colour)
    shapes.add_rod(feet, tops, rng.uniform(0.08, 0.2), colour * choose_item(rng, [0.5, 1.25]))


def add_canopy(rng: Generator, shapes: GeometryBuilder, feet: Array) -> None:
    """Add a platform's roof on its columns."""
    tops, colour = feet + UP * rng.uniform(3.5, 5.5), rng.uniform(60, 220) * rng.uniform(0.9, 1.1, 3)
    shapes.add_rod(feet, tops, rng.uniform(0.08, 0.25), colour)
    wing = np.cross(feet[1] - feet[0], UP) * 0.3 + UP * 0.2
    for side in (wing, wing * (-1, -1, 1)):
        shapes.add_face(
            np.stack([tops[:-1], tops[1:], tops[1:] + side, tops[:-1] + side], axis=1), colour * 0.8
        )


def add_wagon(rng: Generator, shapes: GeometryBuilder, start: Array, end: Array) -> None:
    wing = np.cross(end - start, UP) * 1.4 / np.linalg.norm(end - start)
    paint = rng.uniform(40, 220) * rng.uniform(0.6, 1.15, 3)
    feet = np.array([start + wing, end + wing, end - wing, start - wing]) + UP * 0.8
    for first, second in zip(feet, np.roll(feet, 1, axis=0), strict=True):
        _add_facade(rng, shapes, first, second, 1, paint, paint * 0.5)
    shapes.add_face(feet + UP * 3, [rng.uniform(70, 170)] * 3)


def add_road(rng: Generator, shapes: GeometryBuilder, edge: Array) -> None:
    """Add a road with kerbs and markings, which look like masts and cantilevers that lie flat."""
    across = np.cross(edge[1] - edge[0], UP) / 6 * rng.uniform(-5, 5)
    edge, paint = edge + UP * 0.005, choose_item(rng, [(235, 235, 235), (235, 235, 235), (130, 215, 235)])
    shapes.add_face(
        np.stack([edge[:-1], edge[1:], edge[1:] + across, edge[:-1] + across], axis=1),
        [rng.uniform(70, 170)] * 3,
    )
    line = edge + UP * 0.01
    for fraction in (0, 0.5, 1):
        is_painted = rng.random(len(line) - 1) < rng.uniform(0.3, 0.9)
        colour = paint if rng.random() < 0.6 else [rng.uniform(40, 210)] * 3
        shapes.add_rod(
            line[:-1][is_painted] + across * fraction,
            line[1:][is_painted] + across * fraction,
            rng.uniform(0.06, 0.2),
            colour,
        )
    for start in line[rng.random(len(line)) < 0.25]:  # hatching and parking bays
        starts = start + np.outer(np.arange(4), line[1] - line[0]) * rng.uniform(0.15, 0.45)
        for slant in rng.choice([-0.5, 0, 0.5], 2):
            shapes.add_rod(starts, starts + across + slant * (line[1] - line[0]), 0.06, paint)


def add_sign(rng: Generator, shapes: GeometryBuilder, foot: Array) -> None:
    top = foot + UP * rng.uniform(1.2, 3.5)
    shapes.add_rod(foot, top, rng.uniform(0.03, 0.08), [rng.uniform(50, 220)] * 3)
    half_m = rng.uniform(0.15, 0.45)
    board = choose_item(rng, [(230, 230, 230), (40, 200, 230), (160, 80, 30), (40, 40, 190)])
    shapes.add_box(top, np.diag([*rng.permutation([half_m, 0.03]), half_m]), board)
