import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from typer.testing import CliRunner

import rail_gis
from rail_gis.cli import app
from rail_gis.geo.crs import to_lonlat
from rail_gis.handheld import photo_files
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, Lettering, typeset_text
from rail_gis.simulation.vehicle.web_renderer import WEB_CENTRE_MM, Lighting, Web, render_web
from tests.support.survey_factories import OLD_MARK, ROUTE, make_run, read_rows

BLANK = np.full((40, 60, 3), 120, np.uint8)


@pytest.fixture(scope="module")
def mark_pixels():
    style = Lettering(HELD_OUT_TYPEFACES[2], 24, 1.0, 3.0, 8, 35, 10, 0.5, 1.2)
    light = Lighting("daylight", 45, 500, 30, 0.3, 0.01, 0.05, 0.7, 0, (0.8, 0.9, 1.0), (1.4, 0.6, 1, 1.3, 1))
    web = Web(texts=[(60, WEB_CENTRE_MM, 1.2, typeset_text("KRUPP 1987 UIC 60", style))])
    return render_web(np.random.default_rng(0), web, light, 0, 800, 0.7)[0]


@pytest.fixture
def inventory(tmp_path):
    store_routes(tmp_path / "inventory.gpkg", [ROUTE])
    return tmp_path / "inventory.gpkg"


def save_photo(path, pixels, measure_m=50.0, orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:06:01 10:00:00"}
    if measure_m is not None:
        lon, lat = np.ravel(to_lonlat(ROUTE.crs, ROUTE.measure_to_point([measure_m], [2.0])))
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (float(lat), 0.0, 0.0), 3: "E", 4: (float(lon), 0.0, 0.0)}
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., ::-1]).save(path, exif=exif.tobytes(), quality=90)
    return path


def import_rail(inventory):
    register = inventory.with_name("rails.csv")
    register.write_text("track,rail,km_from,km_to,profile\n1,left,12.0,12.1,60E1\n1,left,12.1,12.2,49E1\n")
    rail_gis.import_register(inventory, register, date="2020-01-01", layer="rail_segments")


def test_mark_command_reads_dark_rotated_photo(tmp_path, mark_pixels):
    rotated = cv2.warpAffine(mark_pixels // 3, cv2.getRotationMatrix2D((400, 123), 8, 1), (800, 300))
    path = save_photo(tmp_path / "a.JPG", np.rot90(rotated), orientation=6)
    mark = json.loads(CliRunner().invoke(app, ["mark", str(path), "--json"]).stdout)
    assert (mark["mill"], mark["year"], mark["profile"]) == ("KRUPP", 1987, "60E1")


def test_read_mark_gives_raw_text_of_other_text(tmp_path, mark_pixels):
    mark = rail_gis.read_mark(save_photo(tmp_path / "a.png", mark_pixels[100:165, 60:280]))
    assert (mark.raw_text, mark.status, mark.mill) == ("KRUPP", "unreadable", None)


def test_read_mark_raises_when_file_damaged(tmp_path):
    (tmp_path / "a.heic").write_text("no image")
    with pytest.raises(rail_gis.RailGisError, match=r"a\.heic.*damaged"):
        rail_gis.read_mark(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", [".jpg", ".heic"])
def test_read_photo_applies_orientation_once(tmp_path, suffix):
    upright = BLANK.copy()
    upright[:16, :16] = 255
    photo = photo_files.read_photo(save_photo(tmp_path / f"a{suffix}", np.rot90(upright), orientation=6))
    assert photo.pixels.shape == upright.shape
    assert photo.pixels[:12, :12].min() > 200


def test_process_handheld_photos_joins_parts_and_completes_imported_rail(tmp_path, inventory, mark_pixels):
    import_rail(inventory)
    directory = tmp_path / "photos" / "Track 1" / "left rail"
    save_photo(directory / "1.jpg", mark_pixels[:, :520])
    save_photo(directory / "2.heic", mark_pixels[:, 280:], 52.0)
    save_photo(directory / "3.jpg", BLANK, None)
    result = rail_gis.process_handheld_photos(tmp_path / "photos", inventory)
    assert [skipped.item for skipped in result.skipped] == ["Track 1/left rail/3.jpg"]
    fields = ("measure_m", "track", "rail", "mill", "year", "profile", "views", "status")
    assert read_rows(inventory, "rolling_marks", *fields) == [
        (pytest.approx(51, abs=0.1), "1", "left", "KRUPP", 1987, "60E1", 2, "detected")
    ]
    assert read_rows(inventory, "rail_segments", "year", "last_seen") == [(1987, "2026-06-01"), (None, None)]
    rail_gis.remove_survey(inventory, result.survey_id)
    assert read_rows(inventory, "rail_segments", "year", "last_seen") == [(None, None)] * 2


def test_record_decisions_parses_typed_text_and_contradicts_register(tmp_path, inventory):
    import_rail(inventory)
    save_photo(tmp_path / "photos" / "1.jpg", BLANK, 150.0)
    assert rail_gis.process_handheld_photos(tmp_path / "photos", inventory).to_review == 1
    (observation,) = read_layer(inventory, "observations").itertuples()
    assert observation.crop.startswith(b"\xff\xd8")
    with pytest.raises(rail_gis.RailGisError, match="not a rolling mark"):
        rail_gis.record_decisions(inventory, observation.asset_id, "edit", values={"text": "HELLO"})
    values = {"text": "do [sl] 12 60E1", "track": "1", "rail": "left"}
    rail_gis.record_decisions(inventory, observation.asset_id, "edit", values=values)
    for directory in (None, shutil.copytree(tmp_path / "photos", tmp_path / "copy")):
        if directory:
            rail_gis.process_handheld_photos(directory, inventory)
        assert read_rows(inventory, "rolling_marks", "year", "track", "status") == [(2012, "1", "confirmed")]
        assert read_rows(inventory, "changes", "change", "field", "old_value", "new_value") == [
            ("contradicted", "profile", "49E1", "60E1")
        ]
    assert read_layer(inventory, "surveys")["kind"].tolist() == ["register", "handheld"]


def test_process_handheld_photos_is_not_linked_with_runs(tmp_path, inventory):
    save_photo(tmp_path / "photos" / "1.jpg", BLANK)
    (tmp_path / "photos" / "photos.csv").write_text("File;Track;Rail;Text\n1.JPG;1;L;DO [SL] 95 60E1\n")
    rail_gis.process_handheld_photos(tmp_path / "photos", inventory)
    store_survey(inventory, make_run("run", 2027, pieces=[(0, 100, OLD_MARK)]))
    marks = read_layer(inventory, "rolling_marks").query("accuracy_m == 5")
    assert marks[["year", "rail", "presence"]].to_numpy().tolist() == [[1995, "left", "present"]]
    assert read_layer(inventory, "changes").empty
