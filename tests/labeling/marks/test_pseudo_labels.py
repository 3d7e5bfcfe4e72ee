"""Pseudo-labels from the marks of one rail segment."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely

from rail_gis import load_routes, process_run
from rail_gis.labeling.marks.alignment import align_characters
from rail_gis.labeling.marks.character_boxes import RecordedMark, label_characters
from rail_gis.labeling.marks.pseudo_labels import build_mark_datasets
from rail_gis.progress import ignore_progress
from rail_gis.rolling_marks.catalogue import load_catalogue
from rail_gis.rolling_marks.edit_distance import CharacterErrorRates
from rail_gis.rolling_marks.transcription import Reading, split_symbols
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, MARK_CLASSES, Lettering, typeset_text
from rail_gis.simulation.vehicle.web_renderer import WEB_CENTRE_MM, Lighting, Web, render_web

TEXT = "KRUPP 95 IX S 49 [SL]"
KNOWN_FIELDS = {"mill": "KRUPP", "year": "95", "month": "IX", "profile": "S 49", "sign": "[SL]"}
GLYPHS = typeset_text(TEXT, Lettering(HELD_OUT_TYPEFACES[2], 24, 0.9, 3, 7, 26, 10, 0.5, 1.1))
LIGHT = Lighting("red-green", 60, 450, 25, 0.3, 0.015, 0.1, 0.7, 0, (1, 1, 1), (1.4, 0.5, 1, 1.3, 1))
X = [glyph.label for glyph in GLYPHS].index("X")


def record_mark(seed, read, known_fields=KNOWN_FIELDS, hide=None):
    """One frame of the mark. In `read`, `_` is a missed character; a `7` at the end is rust."""
    web = Web([(40, WEB_CENTRE_MM, 1.1, GLYPHS)])
    pixels, boxes, _ = render_web(np.random.default_rng(seed), web, LIGHT, 0, 600, 1)
    if hide:
        pixels[:, int(boxes[hide, 0]) - 2 : int(boxes[hide, 2]) + 2] = 9
    symbols = np.array(split_symbols(read))
    boxes = np.vstack([boxes, [560, 80, 575, 104]])[: len(symbols)][symbols != "_"]
    reading = replace(Reading.from_text(read.replace("_", "")), gaps=frozenset())
    variants = {field: [split_symbols(text)] for field, text in known_fields.items()}
    alignments = align_characters(
        reading, variants, load_catalogue().field_orders, CharacterErrorRates(MARK_CLASSES, {})
    )
    return RecordedMark(read, [(0.0, pixels)], boxes, alignments)


@pytest.mark.parametrize(
    "readings",
    [
        [TEXT, "KRUPF 96 IX S 49 [SL]"],
        [TEXT, f"{TEXT} 7"],
        [TEXT, "KRUPP 95 I_ S 49 _"],
        ["KR_PP 95 IX S 49 [SL]"] * 2,
    ],
)
def test_label_characters_applies_substitutions_deletions_and_insertions(readings):
    _, (_, boxes, symbols, hidden) = label_characters([record_mark(*pair) for pair in enumerate(readings)])
    assert (tuple(symbols), len(hidden)) == (split_symbols(TEXT), 0)
    assert boxes == pytest.approx(record_mark(0, TEXT).boxes, abs=2.5)


@pytest.mark.parametrize("read", ["KRUPP 95 I_ S 49 [SL]", "KRUPP 95 II S 49 [SL]", TEXT])
def test_label_characters_masks_occluded_character(read):
    *_, (_, _, symbols, hidden) = label_characters(
        [record_mark(0, TEXT), record_mark(1, TEXT), record_mark(2, read, hide=X)]
    )
    ((left, _, right, _),), true = hidden, record_mark(0, TEXT).boxes[X]
    assert "".join(symbols) == "KRUPP95IS49[SL]"
    assert left <= true[0] < true[2] <= right


def test_label_characters_masks_unknown_field():
    known_fields = {field: text for field, text in KNOWN_FIELDS.items() if field != "year"}
    _, (_, _, symbols, hidden) = label_characters(
        [record_mark(seed, TEXT, known_fields) for seed in range(2)]
    )
    assert ("".join(symbols), len(hidden)) == ("KRUPPIXS49[SL]", 1)


def test_mark_dataset_prefers_user_correction_to_vote(tmp_path):
    run, inventory, rng = tmp_path / "run", tmp_path / "inventory.gpkg", np.random.default_rng(0)
    (run / "web").mkdir(parents=True)
    web = Web([(at_mm, WEB_CENTRE_MM, 1.1, GLYPHS) for at_mm in (300, 2800, 5300)])
    for number in range(26):
        cv2.imwrite(str(run / "web" / f"{number}.jpg"), render_web(rng, web, LIGHT, 250 * number, 340, 1)[0])
    (run / "odometry.csv").write_text("frame,km\n0,0.010\n25,0.01625\n")
    (run / "run.toml").write_text(
        'route = "line"\ntrack = "1"\ntrack_offset_m = 0\nfacing = "rising"\n[[camera]]\nname = "web"\n'
        'frames = "web"\nsees = "web"\nrail = "right"\nside = "field"\nframe_length_m = 0.34\n'
    )
    line = shapely.linestrings([(500_000, 5_600_000), (500_100, 5_600_000)])
    gpd.GeoDataFrame(geometry=[line], crs=25832).to_file(tmp_path / "line.gpkg")
    load_routes(tmp_path / "line.gpkg", inventory)
    process_run(run, inventory)

    def read_labels():
        (dataset,) = build_mark_datasets(inventory, None, ignore_progress)
        return dataset.decisions, {symbol for example in dataset.examples for symbol in example.labels}

    assert read_labels() == (0, set(split_symbols(TEXT)))
    with closing(sqlite3.connect(inventory)) as db, db:
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):  # the index's triggers name them
            db.create_function(f"ST_{name}", 1, lambda _: 0)
        db.execute("UPDATE rail_segments SET year = 1996")
    assert read_labels() == (1, set(split_symbols(TEXT.replace("95", "96"))))
