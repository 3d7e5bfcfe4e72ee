"""Tags that real cameras and editors write, and that give a wrong camera when read literally."""

import pytest
from PIL import Image

from rail_gis.geo.photogrammetry.camera import gimbal_angles_to_rotation, rotation_to_gimbal_angles
from rail_gis.geo.photogrammetry.exif import PhotoTags, read_tags
from rail_gis.geo.photogrammetry.exif_intrinsics import read_lens
from rail_gis.geo.photogrammetry.exif_pose import read_attitude


@pytest.mark.parametrize(
    "attribute",
    [
        b'a:Note="km 4 & 5"',
        b'a:Note="\xe4\x01"',
        b'b:Note="undeclared"',
        b'a:Note="1" a:Note="2"',
        b'a:Note="&c;"',
    ],
)
def test_read_tags_continues_past_malformed_xmp(tmp_path, attribute):
    xmp = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf"><!-- comment -->'
        b'<rdf:Description xmlns:a="urn:a" %b a:Pitch="-45"/></rdf:RDF></x:xmpmeta>' % attribute
    )
    Image.new("RGB", (40, 30)).save(tmp_path / "a.jpg", xmp=xmp)
    assert read_tags(tmp_path / "a.jpg").get_number("a:Pitch") == -45


@pytest.mark.parametrize(
    ("model", "pitch_deg", "expected_deg"), [("XL715", -10, -10), ("Other", -60, -60), ("Other", -10, -100)]
)
def test_read_attitude_counts_camera_pitch_by_model(model, pitch_deg, expected_deg):
    attitude = read_attitude(
        PhotoTags((40, 30), {"Model": model, "Camera:Yaw": "0", "Camera:Pitch": str(pitch_deg)})
    )
    assert attitude.rotation == pytest.approx(gimbal_angles_to_rotation(0, expected_deg, 0))


@pytest.mark.parametrize(("yaw", "pitch"), [("+0.00", "+0.00"), ("70", "45")])
def test_read_attitude_keeps_only_the_heading_of_an_unusable_gimbal(yaw, pitch):
    angles = {"GimbalYaw": yaw, "GimbalPitch": pitch, "GimbalRoll": "0", "FlightYaw": "70"}
    attitude = read_attitude(
        PhotoTags((40, 30), {f"drone-dji:{name}Degree": text for name, text in angles.items()})
    )
    assert attitude.is_assumed
    assert rotation_to_gimbal_angles(attitude.rotation) == pytest.approx((70, -90, 0))


SKYDIO = {
    f"drone-skydio:Calibrated{name}": text
    for name, text in [
        ("FocalLength/X", "2400"),
        ("FocalLength/Y", "2400"),
        ("OpticalCenter/X", "2000"),
        ("OpticalCenter/Y", "1500"),
    ]
}
EQUIVALENT = {"FocalLengthIn35mmFilm": "24"}
SENSOR = {"ExifImageWidth": "4000", "ExifImageHeight": "3000"}
FOCAL_PLANE = {"FocalLength": "5", "FocalPlaneXResolution": "554.6", "FocalPlaneResolutionUnit": "4"}


@pytest.mark.parametrize(
    ("size_px", "text", "focal_px", "is_uncertain"),
    [
        ((4000, 2250), SKYDIO, 2400, False),
        ((2000, 1125), SKYDIO, 1200, True),
        ((3000, 3000), EQUIVALENT | SENSOR, 2773, True),
        ((2000, 1500), EQUIVALENT | FOCAL_PLANE, 1387, True),
        ((4000, 3000), EQUIVALENT | {"Make": "Apple", "DigitalZoomRatio": "2"}, 2773, False),
        ((4000, 3000), {}, 2773, True),
    ],
)
def test_read_lens_centres_crops_and_flags_uncertain_lens(size_px, text, focal_px, is_uncertain):
    lens = read_lens(PhotoTags(size_px, text))
    assert (lens.focal_px[0], *lens.centre_px) == pytest.approx(
        (focal_px, size_px[0] / 2, size_px[1] / 2), abs=1
    )
    assert lens.is_uncertain == is_uncertain
