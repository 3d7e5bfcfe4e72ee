"""Raised letters on real steel, and real rails without any."""

import csv
import re
from importlib.util import find_spec

from benchmarks.real_images.error_sheets import Error, write_error_sheets
from rail_gis import read_mark
from rail_gis.vision.images import list_images

FIELDS = ("mill", "steel_grade", "year", "month", "profile")


def score_cast_letters(task):
    """Return the character error rate on letters and digits, beside PP-OCR's if rapidocr is installed."""
    from rapidfuzz.distance import Levenshtein

    with (task.set_directory / "labels" / "transcriptions.csv").open() as file:
        expected = {task.set_directory / "images" / row["file"]: row["text"] for row in csv.DictReader(file)}
    readings = {"character error": {path: read_mark(path, models=task.models).raw_text for path in expected}}
    if find_spec("rapidocr"):
        from rapidocr import RapidOCR

        reader = RapidOCR()
        readings["character error of PP-OCR"] = {
            path: "".join(reader(path, use_det=False, use_cls=False).txts or ()) for path in expected
        }
    errors = [
        Error(path, None, f"{expected[path]} > {text}")
        for path, text in readings["character error"].items()
        if _normalize_text(text) != _normalize_text(expected[path])
    ]
    write_error_sheets(errors, task.output_directory)
    character_count = sum(len(_normalize_text(text)) for text in expected.values())
    return {"characters": character_count} | {
        measure: sum(
            Levenshtein.distance(expected[path], text, processor=_normalize_text)
            for path, text in texts.items()
        )
        / character_count
        for measure, texts in readings.items()
    }


def score_unmarked_rails(task):
    """Count the attributes that `read_mark` accepts in photos that show no mark."""
    marks = {path: read_mark(path, models=task.models) for path in list_images(task.set_directory / "images")}
    counts = {path: sum(getattr(mark, name) is not None for name in FIELDS) for path, mark in marks.items()}
    errors = [Error(path, None, marks[path].text) for path, count in counts.items() if count]
    write_error_sheets(errors, task.output_directory)
    return {"photos": len(marks), "accepted mark attributes": sum(counts.values())}


def _normalize_text(text):
    """Keep letters and digits. Grade lines are written with letters, but are none."""
    return re.sub(r"\[.*?\]|[^A-Z0-9]", "", text.upper())
