"""The changes to rails and fasteners in the year between two simulated runs."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.output import SURVEY_DATE
from rail_gis.simulation.textures import choose_item
from rail_gis.simulation.vehicle.rail_segments import (
    PLUG_M,
    SimulatedRailSegment,
    build_web,
    generate_segment,
)
from rail_gis.simulation.vehicle.web_renderer import OBSTACLES, Obstacle, Web

_UNSURVEYED_FRACTIONS = (0.7, 0.85)  # the interval that a later run does not record
_LOSS_PROBABILITY, _REFIT_PROBABILITY, _CONSECUTIVE_LOSS_COUNT = 0.01, 0.5, 3


def get_unsurveyed_interval_m(length_m: float) -> tuple[float, float]:
    return _UNSURVEYED_FRACTIONS[0] * length_m, _UNSURVEYED_FRACTIONS[1] * length_m


def renew_rail(
    rng: Generator, segments: list[SimulatedRailSegment], length_m: float, sides: list[str], *, plug: bool
) -> list[SimulatedRailSegment]:
    """Replace the longest segment that the later run covers or, with `plug`, insert a repair plug in it."""
    end_m = get_unsurveyed_interval_m(length_m)[0] - 2
    old = max(segments, key=lambda segment: min(segment.to_m, end_m) - segment.from_m)
    from_m, to_m = old.from_m, old.to_m if old.to_m < end_m - 4 else min(old.to_m - 4, end_m)
    if plug and to_m - from_m > PLUG_M + 8:
        from_m = rng.uniform(from_m + 4, to_m - 4 - PLUG_M)
        to_m = from_m + PLUG_M
    new = replace(
        generate_segment(rng, from_m, to_m, SURVEY_DATE.year, sides, SURVEY_DATE.year), is_repair=plug
    )
    replacements = [replace(old, to_m=from_m), new, replace(old, from_m=to_m)]
    index = segments.index(old)
    return [
        *segments[:index],
        *(candidate for candidate in replacements if candidate.to_m > candidate.from_m),
        *segments[index + 1 :],
    ]


def insert_segment(
    rng: Generator,
    web: Web,
    marks: list[tuple[float, SimulatedRailSegment]],
    new_segment: SimulatedRailSegment,
    side: str,
    rightward: int,
) -> tuple[Web, list[tuple[float, SimulatedRailSegment]]]:
    """Return one side of a rail and its marks with `new_segment` inserted.

    Marks outside the new segment keep their positions. Obstacles are sampled again.
    """
    new_web, new_marks = build_web(rng, [new_segment], [], side, rightward)

    def is_retained(position_m: float, margin_m: float) -> bool:
        return not new_segment.from_m - margin_m < position_m < new_segment.to_m + margin_m

    texts = [
        text
        for text in web.texts
        if is_retained(rightward * (text[0] + (text[3][-1].left_mm + text[3][-1].width_mm) / 2) / 1000, 0.5)
    ]
    joints = [joint for joint in web.joints if is_retained(rightward * joint[0] / 1000, 0.01)]
    joints += [
        (rightward * 1000 * end_m, False) for end_m in (new_segment.from_m, new_segment.to_m) if end_m > 0
    ]
    obstacles: list[tuple[float, Obstacle, int]] = [
        (position_mm + rng.choice([0, 0, 500]), choose_item(rng, OBSTACLES), int(rng.integers(2**31)))
        for position_mm, _, _ in web.obstacles
    ]
    retained_marks = [mark for mark in marks if is_retained(mark[0], 0.5)]
    return replace(
        web, texts=texts + new_web.texts, joints=joints, obstacles=obstacles
    ), retained_marks + new_marks


def change_fastener_conditions(
    rng: Generator, conditions: Array, faults: list[str], is_recorded: Array
) -> Array:
    """Return the (sleeper, seat) conditions after clips were lost and refitted on the recorded sleepers."""
    later, uniform = conditions.copy(), rng.random(conditions.shape)
    later[np.isin(conditions, faults) & (uniform < _REFIT_PROBABILITY)] = "normal"
    is_lost = uniform < _LOSS_PROBABILITY
    first = rng.integers(np.argmin(is_recorded[1:]) + 1)
    is_lost[first : first + _CONSECUTIVE_LOSS_COUNT, rng.integers(4)] = True
    later[is_lost & (conditions == "normal")] = "missing_clip"
    return np.where(is_recorded[:, None], later, conditions)
