"""Read simulated daylight phone photos of rolling marks, in typefaces that training never saw.

    python benchmarks/phone_photos.py OUTPUT [--count 200] [--seed 1] [--models DIRECTORY]

Photos that OUTPUT already has are not rendered again.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from rail_gis.handheld.mark_reader import parse_photo_reading, read_characters
from rail_gis.handheld.photo_files import read_photo
from rail_gis.rolling_marks.catalogue import MONTHS, load_catalogue
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.simulation.textures import choose_item
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, Lettering, typeset_text
from rail_gis.simulation.vehicle.web_renderer import WEB_CENTRE_MM, Lighting, Web, add_background, render_web
from rail_gis.vision.model import load_model

FIELDS = ("mill", "steel_grade", "year", "month", "profile")
SURVEY_YEAR = 2026
SIZE_PX, FOCAL_PX, MM_PER_PX = (1600, 1200), 1200, 0.6


def generate_mark(rng):
    """Return a mark's text and its expected `FIELDS`. Half of the marks are European."""
    year, month = int(rng.integers(1950, SURVEY_YEAR)), int(rng.integers(1, 13))
    digits, roman, strokes = f"{year % 100:02}", MONTHS[month - 1], "I" * month
    mill = choose_item(rng, ["DO", "THYSSEN", "KRUPP", "HY", "TZ", "<K>", "LUCCHINI"])
    sign, grade = choose_item(rng, [("[SL]", "R260"), ("[SL+S]", "R350HT"), ("[L]", "R220")])
    profile = choose_item(rng, ["60E1", "60E2", "54E1", "54E3", "49E1"])
    old_name, old_profile = choose_item(rng, [("UIC 60", "60E1"), ("UIC 54", "54E1"), ("S 49", "49E1")])
    weight, american_mill = choose_item(rng, [115, 132, 136]), choose_item(rng, ["PST", "NIPPON", "CF&I"])
    marks = [
        *[(f"{mill} {sign} {digits} {profile}", (mill, grade, year, None, profile))] * 2,
        (f"{mill} {digits} {roman} {old_name} {sign}", (mill, grade, year, month, old_profile)),
        (f"{mill} {year} {roman} {old_name}", (mill, None, year, month, old_profile)),
        (f"{mill} {grade} {digits} {profile}", (mill, grade, year, None, profile)),
        (f"WORKINGTON 113A {year}", ("WORKINGTON", None, year, None, "56E1")),
        (
            f"{weight} RE VT {american_mill} {year} {strokes}",
            (american_mill, None, year, month, f"{weight}RE"),
        ),
        (f"← 50N LD NKK {year} {strokes}", ("NKK", None, year, month, "50N")),
        (f"A {roman} {digits} P65 →", ("A", None, year, month, "R65")),
        (f"60 U71MnG {digits} {roman}", (None, "U71MnG", year, month, "60")),
    ]
    return choose_item(rng, marks)


def render_photo(rng, text):
    """Render `text` on a rail, from up to 30° to the side and above, with the phone rolled by up to 12°."""
    style = Lettering.sample_random(rng, choose_item(rng, HELD_OUT_TYPEFACES))
    glyphs, light = typeset_text(text, style), Lighting.sample_random(rng, held_out=False, kind="daylight")
    length_mm = glyphs[-1].left_mm + glyphs[-1].width_mm
    web = Web(texts=[(-length_mm / 2, WEB_CENTRE_MM, style.relief_mm, glyphs)])
    band = render_web(rng, web, light, -length_mm, round(2 * length_mm / MM_PER_PX), MM_PER_PX)[0]
    plane = add_background(rng, band, light, 250, 900)
    rotation = cv2.Rodrigues(np.radians(rng.uniform([-30, -30, -12], [0, 30, 12])))[0]
    distance_px = length_mm / MM_PER_PX * FOCAL_PX / SIZE_PX[0] / rng.uniform(0.35, 0.75)
    centre = rotation[:, :2] @ [plane.shape[1] / 2, 250 + WEB_CENTRE_MM / MM_PER_PX + rng.normal(0, 50)]
    camera = np.array([[FOCAL_PX, 0, SIZE_PX[0] / 2], [0, FOCAL_PX, SIZE_PX[1] / 2], [0, 0, 1]])
    homography = camera @ np.column_stack([rotation[:, :2], [0, 0, distance_px] - centre])
    plane = cv2.GaussianBlur(plane, (0, 0), max(0.4 * distance_px / FOCAL_PX, 0.3))
    photo = cv2.warpPerspective(plane, homography, SIZE_PX, borderValue=(60, 65, 70))
    photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.4, 1.4)) * np.float32(
        np.exp(rng.uniform(-1.1, 0.5))
    )
    return np.clip(photo + 2 * rng.standard_normal((*photo.shape[:2], 1), np.float32), 0, 255).astype(
        np.uint8
    )


def main(output, count, seed, models):
    output.mkdir(parents=True, exist_ok=True)
    model, totals = load_model("marks", models), Counter()
    parser = MarkParser(load_catalogue(), SURVEY_YEAR, model.card.confusion)
    for index in range(count):
        rng, path = np.random.default_rng([seed, index]), output / f"{seed}-{index}.jpg"
        text, expected = generate_mark(rng)
        if not path.exists():
            cv2.imwrite(str(path), render_photo(rng, text), [cv2.IMWRITE_JPEG_QUALITY, 88])
        line = read_characters(model, read_photo(path).pixels)
        mark = line and parse_photo_reading(parser, line.reading)
        values = {name: getattr(mark, name, None) for name in FIELDS}
        is_right = {name: values[name] == value for name, value in zip(FIELDS, expected, strict=True)}
        wrong = [name for name in FIELDS if values[name] is not None and not is_right[name]]
        totals["right year and profile"] += is_right["year"] and is_right["profile"]
        totals["all fields right"] += all(is_right.values())
        totals["a wrong accepted value"] += bool(wrong)
        if wrong or not (is_right["year"] and is_right["profile"]):
            print(
                path.name, text, "|", mark and mark.raw_text, "|", mark and mark.text, wrong or "", flush=True
            )
    for name, total in totals.items():
        print(f"{name}: {total} of {count} photos")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("output", type=Path)
    arguments.add_argument("--count", type=int, default=200)
    arguments.add_argument("--seed", type=int, default=1)
    arguments.add_argument("--models", type=Path)
    main(**vars(arguments.parse_args()))
