"""Tags that no camera should write."""

import random
from contextlib import suppress

import pytest
from PIL import Image

from rail_gis.errors import UnusableImageError
from rail_gis.geo.photogrammetry.exif import PhotoTags, read_tags
from rail_gis.geo.photogrammetry.exif_intrinsics import read_lens
from rail_gis.geo.photogrammetry.exif_pose import read_position
from rail_gis.vision.images import read_image


def write_photo(path, xmp=b"", extra_tags=()):
    exif = Image.Exif()
    exif.update({271: "Maker", **dict(extra_tags)})
    exif.get_ifd(0x8769).update({37386: 8.8, 41989: 24})
    exif.get_ifd(0x8825).update({1: "N", 2: (50.0, 30.0, 0.0)})
    Image.new("RGB", (40, 30)).save(path, xmp=xmp, exif=exif)
    return path


@pytest.mark.parametrize(
    ("name", "xmp", "extra_tags"),
    [
        ("a.jpg", b'<?xml version="1.0" encoding="true-8"?><a/>', {}),
        ("a.jpg", b'<?xml version="1.0" encoding="big5"?><a/>', {}),
        ("a.jpg", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', {}),
        ("a.jpg", b"<a>" * 5000 + b"</a>" * 5000, {}),
        ("a.tif", b"", {42112: 5}),
    ],
    ids=["unknown encoding", "wide encoding", "entity", "deep", "a number for GDAL's text"],
)
def test_read_tags_keeps_exif_when_other_metadata_is_invalid(tmp_path, name, xmp, extra_tags):
    assert read_tags(write_photo(tmp_path / name, xmp, extra_tags)).text["Make"] == "Maker"


@pytest.mark.parametrize(
    "text",
    [
        {"drone-dji:CalibratedFocalLength": "-1"},
        {"drone-dji:DewarpData": "2018;1e-300,30,1,1,0,0,0,0,0"},
        {"drone-dji:CalibratedFocalLength": "30", "ExifImageWidth": "0.1", "ExifImageHeight": "0.1"},
        {"drone-dji:CalibratedOpticalCenterX": "1e308", "drone-dji:CalibratedOpticalCenterY": "15"},
    ],
)
def test_read_lens_falls_back_from_impossible_calibration(text):
    lens = read_lens(PhotoTags((4000, 3000), text | {"FocalLengthIn35mmFilm": "48"}))
    assert lens.focal_px == pytest.approx((5547, 5547), abs=1)


def test_read_position_returns_none_for_impossible_height():
    assert (
        read_position(PhotoTags((40, 30), {"GPSLatitude": "51", "GPSLongitude": "3", "GPSAltitude": "4e6"}))
        is None
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp"])
def test_readers_raise_only_unusable_image_error_for_damaged_header(tmp_path, name):
    path, rng, read_count = write_photo(tmp_path / name), random.Random(0), 0
    original = path.read_bytes()
    for _ in range(200):
        data = bytearray(original)
        for _ in range(3):
            data[rng.randrange(min(400, len(data)))] = rng.choice([0, 1, 2, 7, 255])
        path.write_bytes(data)
        for reader in (read_tags, read_image):
            with suppress(UnusableImageError):
                reader(path)
                read_count += 1
    assert 0 < read_count < 400
