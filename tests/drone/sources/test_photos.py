"""Reading a flight: hemispheres, copies and the survey's identity."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import CRS
from rasterio.transform import from_origin

import rail_gis
from rail_gis.drone.sources.orthophotos import read_orthophotos
from rail_gis.drone.sources.photos import read_flight
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer


def write_photo(path, seed, *, north_s=0.0, day=1, focal_mm=24, hemispheres="NW", size_px=(64, 48)):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({36867: f"2026:05:{day:02} 10:00:00", 41989: focal_mm})
    gps = {2: (40.0, 24.0, north_s), 4: (3.0, 42.0, 0.0), 6: 450.0}
    exif.get_ifd(0x8825).update(gps | dict(zip((1, 3), hemispheres, strict=False)))
    path.parent.mkdir(exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 255, (*size_px[::-1], 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif.tobytes())


def write_flight(directory, seeds=(0, 1), suffix=".jpg", north_s=0.0, **tags):
    for index, seed in enumerate(seeds):
        write_photo(directory / f"{directory.name}{index}{suffix}", seed, north_s=north_s + index / 4, **tags)
    return directory


def test_read_flight_raises_for_missing_hemisphere_tags(tmp_path):
    with pytest.raises(rail_gis.RailGisError, match="lacks GPSLongitudeRef and GPSLatitudeRef"):
        read_flight(write_flight(tmp_path / "a", hemispheres=""), None, None)


@pytest.mark.parametrize("evidence", ["route", "photo", "poses"])
def test_read_flight_infers_missing_hemisphere(tmp_path, evidence):
    directory, routes, poses = write_flight(tmp_path / "a", hemispheres=""), [], None
    if evidence == "route":
        routes = [Route.from_line("1", CRS(25830), from_lonlat(CRS(25830), [-3.8, -3.6], [40.4, 40.4]))]
    elif evidence == "photo":
        write_photo(directory / "b.jpg", 5, north_s=1.0)
    else:
        poses = tmp_path / "poses.csv"
        poses.write_text("name,lon,lat,z\na0.jpg,-3.7,40.4,450\na1.jpg,-3.7,40.4001,450\n")
    for photo in read_flight(directory, poses, None, routes).photos:
        assert (photo.position.lon, photo.position.lat) == pytest.approx((-3.7, 40.4), abs=1e-3)


def test_read_flight_keeps_simultaneous_photos_of_two_lenses(tmp_path):
    write_photo(tmp_path / "1_W.jpg", 0)
    write_photo(tmp_path / "1_Z.jpg", 1, focal_mm=160, size_px=(80, 60))
    write_photo(tmp_path / "thumbnail.jpg", 0, size_px=(32, 24))
    assert [photo.name for photo in read_flight(tmp_path, None, None).photos] == ["1_W.jpg", "1_Z.jpg"]


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_survey_id_follows_image_content_only(tmp_path, suffix):
    def read_id(name, **options):
        return read_flight(write_flight(tmp_path / name, suffix=suffix, **options), None, None).survey_id

    assert read_id("a") == read_id("b", day=2, north_s=3.0) != read_id("c", seeds=(2, 3))
    assert read_id("d", seeds=(0, 0)) != read_id("e", seeds=(0, 0), day=2)


def test_process_flight_replaces_the_same_images_and_keeps_others(tmp_path):
    inventory = tmp_path / "inventory.gpkg"

    def process_photos(name, **options):
        directory, boxes = write_flight(tmp_path / name, **options), tmp_path / "boxes.json"
        boxes.write_text(
            f'{{"images": [{{"id": 1, "file_name": "{name}0.jpg"}}], "annotations": [], '
            '"categories": [{"id": 1, "name": "pole"}]}'
        )
        return rail_gis.process_flight(directory, inventory, detections=boxes).survey_id

    survey_id = process_photos("a")
    with closing(sqlite3.connect(inventory)) as db, db:
        db.create_function("ST_IsEmpty", 1, lambda geometry: True)
        for name in ("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"):
            db.create_function(name, 1, lambda geometry: 0)
        db.execute("UPDATE surveys SET image_digests = NULL")  # as format 2 stored it
    assert process_photos("b", seeds=(2, 3)) != survey_id
    assert process_photos("c", day=2) == process_photos("d", day=3, north_s=1.0) == survey_id
    assert len(read_layer(inventory, "surveys")) == 2


def write_orthophoto(path, seed, west_m=680_000):
    bands = np.random.default_rng(seed).integers(1, 255, (3, 256, 512), np.uint8)
    bands[:, :, 256:] = 0
    grid = {"crs": "EPSG:25832", "transform": from_origin(west_m, 5_400_000, 0.05, 0.05)}
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", 512, 256, 3, dtype="uint8", **grid) as raster:
        raster.write(bands)
    return read_orthophotos(path)


def test_orthophoto_survey_id_follows_pixels_only(tmp_path):
    survey_id = write_orthophoto(tmp_path / "a/ortho.tif", 0).survey_id
    assert write_orthophoto(tmp_path / "b/renamed.tif", 0, west_m=680_002).survey_id == survey_id
    assert write_orthophoto(tmp_path / "c/ortho.tif", 1).survey_id != survey_id


def test_orthophoto_imaged_area_excludes_no_data(tmp_path):
    area = write_orthophoto(tmp_path / "ortho.tif", 0).imaged_area
    bounds = shapely.transform(area, lambda xy: from_lonlat(CRS(25832), *xy.T)).bounds
    assert bounds == pytest.approx((680_000, 5_399_987.2, 680_012.8, 5_400_000), abs=0.01)
