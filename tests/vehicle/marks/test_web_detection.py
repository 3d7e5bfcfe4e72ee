"""One web camera along three rail segments, with the bundled model."""

import json
import shutil
from dataclasses import replace

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

from rail_gis import RailGisError, check_run, load_routes, process_run, save_frame
from rail_gis.cli import app
from rail_gis.inventory.repository import read_layer
from rail_gis.simulation.textures import crop_tile, generate_ballast_tile, to_uint8
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, Lettering, typeset_text
from rail_gis.simulation.vehicle.web_renderer import WEB_CENTRE_MM, Lighting, Web, add_background, render_web
from rail_gis.vehicle import spill_buffer
from rail_gis.vehicle.frame_detection import FrameSequence

OLD, NEW = "THYSSEN 95 IX UIC 60 [SL]", "DO [SL+S] 12 54E2"
MARKS = {1.0: OLD, 3.5: OLD, 6.0: OLD, 9.0: NEW, 11.5: NEW, 15.0: OLD, 17.5: OLD}
EXPECTED_SEGMENTS = [
    ("THYSSEN", "R260", 1995, "60E1"),
    ("DO", "R350HT", 2012, "54E2"),
    ("THYSSEN", "R260", 1995, "60E1"),
]
STYLE = Lettering(HELD_OUT_TYPEFACES[2], 24, 0.9, 3, 6, 24, 10, 0.5, 1.1)
LIGHT = Lighting("daylight", 60, 500, 30, 0.3, 0.015, 0.1, 0.7, 0, (0.7, 0.85, 1.05), (1.4, 0.5, 1, 1.3, 1))
FRAME_PX, STEP_PX, FRAME_COUNT = 340, 250, 76
SETTINGS = """route = "main"\ntrack = "1"\ntrack_offset_m = 0\nfacing = "rising"\ndate = 2026-05-12
[[camera]]\nname = "web"\nframes = "web"\nsees = "web"\nrail = "right"\nside = "field"\nframe_length_m = 0.34
"""


@pytest.fixture(scope="module")
def frames():
    """In daylight at 1 mm a pixel, with the rail low in a tall frame."""
    rng = np.random.default_rng(0)
    texts = [(1000 * at_m, WEB_CENTRE_MM, 1.1, typeset_text(text, STYLE)) for at_m, text in MARKS.items()]
    web = Web(texts, joints=[(7500, False), (13500, False)])
    bands = (render_web(rng, web, LIGHT, STEP_PX * number, FRAME_PX, 1)[0] for number in range(FRAME_COUNT))
    return [add_background(rng, band, LIGHT, 190, 420) for band in bands]


@pytest.fixture
def make_run(tmp_path, frames):
    def make_run(order=range(FRAME_COUNT), rows="rows = [190, 362]"):
        run, inventory = tmp_path / "run", tmp_path / "inventory.gpkg"
        (run / "web").mkdir(parents=True)
        for number, frame_index in enumerate(order):
            cv2.imwrite(str(run / "web" / f"{number}.jpg"), frames[frame_index])
        log = [
            f"{number},{1.00017 + frame_index * 0.00025:.5f}\n" for number, frame_index in enumerate(order)
        ]
        (run / "odometry.csv").write_text("frame,km\n" + "".join(log))
        (run / "run.toml").write_text(SETTINGS + rows)
        line = shapely.linestrings([(500_000, 5_600_000), (502_000, 5_600_000)])
        gpd.GeoDataFrame({"route": ["Main"]}, geometry=[line], crs=25832).to_file(tmp_path / "line.gpkg")
        load_routes(tmp_path / "line.gpkg", inventory)
        return run, inventory

    return make_run


def assert_expected_segments(inventory):
    segments = read_layer(inventory, "rail_segments").sort_values("km_from")
    assert (
        list(segments[["mill", "steel_grade", "year", "profile"]].itertuples(index=False))
        == EXPECTED_SEGMENTS
    )
    assert set(segments["status"]) == {"detected"}
    assert segments["is_repair"].iloc[1]
    assert segments[["km_from", "km_to"]].iloc[1].tolist() == pytest.approx([1.00755, 1.01345], abs=2e-5)
    assert [len(read_layer(inventory, layer)) for layer in ("rail_joints", "rolling_marks")] == [
        2,
        len(MARKS),
    ]


def test_process_run_is_invariant_to_intervals_stops_and_reversing(make_run, monkeypatch):
    monkeypatch.setattr(spill_buffer, "INTERVAL_M", 4.0)
    run, inventory = make_run([*range(50), 50, 50, *range(50, 22, -1), *range(22, FRAME_COUNT)])
    process_run(run, inventory)
    assert_expected_segments(inventory)


def test_process_run_detects_rail_rows_when_not_configured(make_run, monkeypatch):
    transforms, iter_results = [], FrameSequence.iter_results
    monkeypatch.setattr(
        FrameSequence,
        "iter_results",
        lambda self, *args: transforms.append(self.framing) or iter_results(self, *args),
    )
    run, inventory = make_run([*range(FRAME_COUNT), *range(FRAME_COUNT)[::-1]] * 2, rows="")
    process_run(run, inventory)
    assert_expected_segments(inventory)
    assert transforms[0].rows == pytest.approx((190, 372), abs=20)


def test_process_run_skips_dark_frames(make_run, frames):
    run, inventory = make_run()
    for number in range(65, FRAME_COUNT):
        cv2.imwrite(str(run / "web" / f"{number}.jpg"), frames[number] // 40)
    result = process_run(run, inventory)
    assert result.warnings == ["11 of 76 images could not be used. The table `skipped` says why."]
    (skip,) = result.skipped
    assert (skip.item, "dark" in skip.reason) == ("web/65.jpg to web/75.jpg (11 frames)", True)
    assert read_layer(inventory, "rail_segments")["km_to"].max() == pytest.approx(1.01634, abs=1e-5)


def test_process_run_warns_when_few_marks_read(make_run, frames):
    run, inventory = make_run()
    for number in range(8, FRAME_COUNT):
        cv2.imwrite(str(run / "web" / f"{number}.jpg"), frames[number] // 40)
    assert "only 2 m of the 19 m recorded of the right rail" in process_run(run, inventory).warnings[0]


def test_check_run_reports_cameras_without_writing(make_run):
    run, inventory = make_run(range(8))
    (run / "odometry.csv").write_text("frame,km\n0,1.0\n5,1.00125\n")
    before = inventory.read_bytes()
    result = json.loads(
        CliRunner().invoke(app, ["check-run", str(run), "-o", str(inventory), "--json"]).stdout
    )
    (camera,) = result["cameras"]
    assert [camera[key] for key in ("frames", "in_log", "km_from", "mm_per_px")] == [8, 6, "1.000", 1.0]
    assert [skip["item"] for skip in result["skipped"]] == ["web/6.jpg", "web/7.jpg"]
    assert "only 6 of the 8" in CliRunner().invoke(app, ["check-run", str(run)]).stdout
    assert inventory.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("odometry.csv", "frame,km\n90,1.0\n99,1.002\n", "locates no frame"),
        ("odometry.csv", "frame,km\n0,7.0\n9,7.002\n", "off route Main"),
        ("run.toml", SETTINGS.replace("main", "branch"), "has no route branch"),
        ("run.toml", SETTINGS.replace("track_offset_m = 0", ""), "no line for track 1"),
        ("marks.toml", "[mils]", "marks.toml"),
    ],
)
def test_check_run_raises_when_input_invalid(make_run, name, text, cause):
    run, inventory = make_run(range(2))
    (run / name).write_text(text)
    with pytest.raises(RailGisError, match=cause):
        check_run(run, inventory)


def test_save_frame_extracts_video_frame(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "top.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48))
    for number in range(9):
        writer.write(np.full((48, 64, 3), 20 * number, np.uint8))
    writer.release()
    saved = save_frame(tmp_path, "top.avi#7", tmp_path / "still.png")
    assert cv2.imread(saved.image).mean() == pytest.approx(140, abs=4)
    for image, output, cause in [
        ("top.avi#9", "b.png", "no frame 9"),
        ("top.avi#1", "still.png", "of the run"),
    ]:
        with pytest.raises(RailGisError, match=cause):
            save_frame(tmp_path, image, tmp_path / output)


def test_process_run_reports_not_covered_when_frames_show_no_web(make_run, frames):
    run, inventory = make_run()
    process_run(run, inventory)
    later = shutil.copytree(run, run.with_name("later"))
    (later / "run.toml").write_text((run / "run.toml").read_text().replace("2026", "2027"))
    for number in range(40, FRAME_COUNT):
        ballast = crop_tile(generate_ballast_tile(0), 9 * number, 0, *frames[number].shape[1::-1])
        cv2.imwrite(str(later / "web" / f"{number}.jpg"), to_uint8(130 * ballast))
    process_run(later, inventory)

    for layer in ("rail_joints", "rolling_marks", "rail_segments"):
        assets = read_layer(inventory, layer).query("status == 'detected'").sort_values("km")
        assert set(assets["presence"]) == {"present"}
        assert str(assets["last_seen"].iloc[-1]).startswith("2026")
    assert set(read_layer(inventory, "changes")["change"]) == {"not_covered"}


@pytest.mark.parametrize(
    ("text", "azimuth_deg", "expected_grades"),
    [("DO 95 UIC 60", 60, ["R200"]), ("DO 95 UIC 60", 0, []), ("DO [SL] 95 UIC 60", 60, [])],
    ids=["no lines", "light along the rail", "gap of an unseen sign"],
)
def test_process_run_reads_r200_only_where_grade_lines_would_show(
    make_run, text, azimuth_deg, expected_grades
):
    run, inventory = make_run(range(4))
    glyphs = [glyph for glyph in typeset_text(text, STYLE) if glyph.label != "[SL]"]
    web, light = Web([(150, WEB_CENTRE_MM, 1.1, glyphs)]), replace(LIGHT, azimuth_deg=azimuth_deg, spill=0.05)
    rng = np.random.default_rng(0)
    for number in range(4):
        band = render_web(rng, web, light, STEP_PX * number, FRAME_PX, 1)[0]
        cv2.imwrite(str(run / "web" / f"{number}.jpg"), add_background(rng, band, light, 190, 420))
    process_run(run, inventory)
    marks = read_layer(inventory, "rolling_marks")
    assert marks["year"].tolist() == [1995]
    assert marks["steel_grade"].dropna().tolist() == expected_grades
