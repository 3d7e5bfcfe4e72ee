"""The segments of a simulated rail, and their rolling marks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from rail_gis.simulation.textures import choose_item
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, Glyph, Lettering, typeset_text
from rail_gis.simulation.vehicle.web_renderer import OBSTACLES, WEB_CENTRE_MM, Web

PLUG_M = 6.0
_MILLS = ["DO", "DO", "DONAWITZ", "THYSSEN", "TSTG", "KRUPP", "<K>", "HP", "HY", "TRINEC", "WORKINGTON"]
_SIGNS = (
    [("[SL]", "R260")] * 3 + [("[SL+S]", "R350HT")] * 2 + [("[L]", "R220"), ("[LL]", "R260Mn"), ("", "R200")]
)
_PROFILES = {"60E1": "UIC 60", "54E1": "UIC 54", "54E3": "S 54", "49E1": "S 49", "54E2": "UIC 54 E"}
_MONTHS = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
_UNCATALOGUED_FRACTION = 0.05
_OCCLUDED_FRACTION = 0.1


@dataclass(frozen=True)
class SimulatedRailSegment:
    from_m: float
    to_m: float
    mill: str
    sign: str
    steel_grade: str | None
    year: int
    month: int | None
    profile: str
    text: str
    lettering: Lettering
    mark_side: str
    is_repair: bool = False


def generate_rail(rng: Generator, length_m: float, mark_sides: list[str]) -> list[SimulatedRailSegment]:
    """Return segments of 18 to 60 m that cover `length_m`, some of them split by a repair plug.

    Each segment has its marks on one of `mark_sides` (`field` or `gauge`).
    """
    segments: list[SimulatedRailSegment] = []
    while (start_m := segments[-1].to_m if segments else 0.0) < length_m:
        segment = generate_segment(rng, start_m, start_m + rng.uniform(18, 60), 1968, mark_sides)
        if segment.to_m - start_m > 30 and rng.random() < 0.35:
            cut_m = rng.uniform(start_m + 10, segment.to_m - 10 - PLUG_M)
            plug = generate_segment(rng, cut_m, cut_m + PLUG_M, min(segment.year + 1, 2025), mark_sides)
            segments += [replace(segment, to_m=cut_m), replace(plug, is_repair=True)]
            segment = replace(segment, from_m=plug.to_m)
        segments.append(segment)
    return [
        replace(segment, to_m=min(segment.to_m, length_m))
        for segment in segments
        if segment.from_m < length_m
    ]


def generate_segment(
    rng: Generator, from_m: float, to_m: float, min_year: int, mark_sides: list[str], max_year: int = 2025
) -> SimulatedRailSegment:
    mill, profile, year = (
        choose_item(rng, _MILLS),
        choose_item(rng, list(_PROFILES)),
        int(rng.integers(min_year, max_year + 1)),
    )
    grade: str | None
    sign, grade = choose_item(rng, _SIGNS)
    if rng.random() < _UNCATALOGUED_FRACTION:
        match rng.integers(3):
            case 0:
                mill = choose_item(rng, ["NKM", "VSZ", "BRW", "MERAX"])
            case 1:
                profile = choose_item(rng, ["65E1", "57E3"])
            case _:
                sign, grade = choose_item(rng, ["[LSS]", "[SS]"]), None
    month = int(rng.integers(1, 13)) if year < 2002 and rng.random() < 0.7 else None
    digits = f"{year % 100:02d}"
    tokens = [mill, sign, digits, profile]
    if year < 2002:
        tokens = [mill, digits, _MONTHS[month - 1] if month else "", _PROFILES.get(profile, profile), sign]
    lettering = Lettering.sample_random(rng, choose_item(rng, HELD_OUT_TYPEFACES))
    text = " ".join(filter(None, tokens))
    return SimulatedRailSegment(
        from_m, to_m, mill, sign, grade, year, month, profile, text, lettering, choose_item(rng, mark_sides)
    )


def build_web(
    rng: Generator, segments: list[SimulatedRailSegment], fishplates: list[bool], side: str, rightward: int
) -> tuple[Web, list[tuple[float, SimulatedRailSegment]]]:
    """Lay out the marks, heat stamps, joints and obstacles on one side of a rail.

    Args:
        rng: The random generator.
        segments: The rail's segments, in order of chainage.
        fishplates: For each joint between them, whether it is bolted rather than welded.
        side: `field` or `gauge`.
        rightward: 1 if chainage rises to the right in the image, else -1.

    Returns:
        The web, and each mark's centre in metres along the rail with its segment.
    """
    web, marks = Web(), []

    def add_text(glyphs: list[Glyph], centre_m: float, relief_mm: float) -> float:
        length_mm = glyphs[-1].left_mm + glyphs[-1].width_mm
        web.texts.append((rightward * 1000 * centre_m - length_mm / 2, WEB_CENTRE_MM, relief_mm, glyphs))
        return length_mm

    def add_obstacle(position_mm: float) -> None:
        web.obstacles.append((position_mm, choose_item(rng, OBSTACLES), int(rng.integers(2**31))))

    for segment in segments:
        if segment.mark_side == side:
            glyphs, step_m = typeset_text(segment.text, segment.lettering), rng.uniform(2, 3)
            for centre_m in np.arange(segment.from_m + rng.uniform(0.5, step_m), segment.to_m - 0.5, step_m):
                length_mm = add_text(glyphs, centre_m, segment.lettering.relief_mm)
                marks.append((float(centre_m), segment))
                if rng.random() < _OCCLUDED_FRACTION:
                    add_obstacle(web.texts[-1][0] + rng.uniform(0, length_mm))
        else:
            heat = f"{rng.integers(10000, 99999)} {choose_item(rng, 'ABCDP')}{rng.integers(100, 999)}"
            glyphs = typeset_text(heat, replace(segment.lettering, height_mm=16, stroke_mm=1.6))
            for centre_m in np.arange(segment.from_m + rng.uniform(1, 8), segment.to_m - 1, 10):
                add_text(glyphs, centre_m, -0.6)
    joints = zip(segments[1:], fishplates, strict=True)
    web.joints = [(rightward * 1000 * segment.from_m, fishplate) for segment, fishplate in joints]
    for position_m in rng.uniform(0, segments[-1].to_m, int(segments[-1].to_m / 8)):
        add_obstacle(rightward * 1000 * position_m)
    return web, marks
