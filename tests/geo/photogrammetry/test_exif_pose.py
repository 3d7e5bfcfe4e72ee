import numpy as np
import pytest
from PIL import Image
from pyproj import CRS

from rail_gis import RailGisError
from rail_gis.geo.photogrammetry.camera import rotation_to_gimbal_angles
from rail_gis.geo.photogrammetry.exif import PhotoTags, read_tags
from rail_gis.geo.photogrammetry.exif_intrinsics import read_lens
from rail_gis.geo.photogrammetry.exif_pose import build_cameras, read_attitude, read_position
from rail_gis.geo.photogrammetry.pose_reader import read_poses


def read_written_tags(tmp_path, prefixes, attributes="", elements=""):
    namespaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in prefixes.split())
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf">'
        f"<rdf:Description {namespaces} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    Image.new("RGB", (40, 30)).save(tmp_path / "a.jpg", xmp=xmp.encode())
    return read_tags(tmp_path / "a.jpg")


def format_skydio_struct(name, yaw, pitch):
    fields = f"<drone-skydio:Yaw>{yaw}</drone-skydio:Yaw><drone-skydio:Pitch>{pitch}</drone-skydio:Pitch>"
    return f'<drone-skydio:{name} rdf:parseType="Resource">{fields}</drone-skydio:{name}>'


@pytest.mark.parametrize(
    ("prefixes", "attributes", "elements"),
    [
        (
            "drone-dji",
            'drone-dji:FlightYawDegree="9" drone-dji:GimbalYawDegree="+20" drone-dji:GimbalPitchDegree="-60"',
            "",
        ),
        (
            "drone",
            "",
            "<drone:GimbalYawDegree>20</drone:GimbalYawDegree><drone:GimbalPitchDegree>-60</drone:GimbalPitchDegree>",
        ),
        ("Camera", 'Camera:Yaw="20" Camera:Pitch="30" Camera:Roll="0"', ""),
        (
            "Camera drone-parrot",
            'Camera:Yaw="1" Camera:Pitch="2" drone-parrot:CameraYawDegree="40/2" '
            'drone-parrot:CameraPitchDegree="-600/10"',
            "",
        ),
        (
            "drone-skydio",
            "",
            format_skydio_struct("CameraOrientationNED", 20, -60)
            + format_skydio_struct("VehicleOrientationNED", 5, 3),
        ),
    ],
)
def test_read_attitude_agrees_across_vendors(tmp_path, prefixes, attributes, elements):
    attitude = read_attitude(read_written_tags(tmp_path, prefixes, attributes, elements))
    assert rotation_to_gimbal_angles(attitude.rotation) == pytest.approx((20, -60, 0), abs=1e-6)


EXIF = {"GPSLatitude": "51 30 0", "GPSLongitude": "3 15 0", "GPSLongitudeRef": "W", "GPSAltitude": "4"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (EXIF, (-3.25, 51.5, 4)),
        (EXIF | {"GPSAltitudeRef": "1", "GPSLatitudeRef": "S"}, (-3.25, -51.5, -4)),
        (EXIF | {"drone-dji:AbsoluteAltitude": "+80.5"}, (-3.25, 51.5, 80.5)),
        (EXIF | {"drone-dji:GpsLongtitude": "-3.2501"}, (-3.2501, 51.5, 4)),
        (EXIF | {"GPSLatitude": "0 0 0", "GPSLongitude": "0 0 0"}, None),
        (EXIF | {"GPSLatitude": "nan nan nan"}, None),
        ({"drone-dji:AbsoluteAltitude": "80"}, None),
    ],
)
def test_read_position_combines_xmp_and_exif_fields(text, expected):
    position = read_position(PhotoTags((40, 30), text))
    assert (position and (position.lon, position.lat, position.height_m)) == expected


DEWARP = {
    "drone-dji:DewarpData": "2018-09-07;3600,3600,-8,24,-0.2,0.1,0,0,0",
    "ExifImageWidth": "5472",
    "ExifImageHeight": "3648",
}


@pytest.mark.parametrize(
    ("size", "text", "focal_px", "centre_px", "k1"),
    [
        ((5472, 3648), DEWARP | {"DigitalZoomRatio": "0"}, 3600, (2728, 1848), -0.2),
        ((1368, 912), DEWARP, 900, (682, 462), -0.2),
        ((5472, 3078), DEWARP, 3600, (2728, 1563), -0.2),
        ((5472, 3648), DEWARP | {"drone-dji:DewarpFlag": "1"}, 3600, (2736, 1824), 0),
        ((4000, 3000), {"FocalLengthIn35mmFilm": "24"}, 2773, (2000, 1500), 0),
        ((4000, 2250), {"FocalLengthIn35mmFilm": "24"}, 2773, (2000, 1125), 0),
        ((4000, 3000), {"FocalLengthIn35mmFilm": "24", "DigitalZoomRatio": "2"}, 5547, (2000, 1500), 0),
    ],
)
def test_read_lens_applies_resize_crop_and_zoom_once(size, text, focal_px, centre_px, k1):
    lens = read_lens(PhotoTags(size, text))
    assert (lens.focal_px[0], *lens.centre_px) == pytest.approx((focal_px, *centre_px), abs=1)
    assert lens.distortion[0] == k1


@pytest.mark.parametrize(
    ("name", "lat", "height_m", "depression_deg", "relative_focal"),
    [
        ("IMG_161122_163234_0000_RGB.JPG", 41.42868, 347.7, 84.8, 0.779),
        ("IMG_0447.jpg", 41.03476, 283.8, 87.0, 0.694),
        ("DJI_H20T.jpg", 40.56378, 221.4, 10.5, 1.717),
        ("DJI_XTR.jpg", -20.23280, 863.6, 8.3, None),
    ],
)
def test_tag_readers_match_real_cameras(real_data, name, lat, height_m, depression_deg, relative_focal):
    tags = read_tags(real_data / "flights/other-cameras" / name)
    position, lens = read_position(tags), read_lens(tags)
    assert (position.lat, position.height_m) == (
        pytest.approx(lat, abs=1e-5),
        pytest.approx(height_m, abs=0.1),
    )
    assert np.degrees(np.arcsin(-read_attitude(tags).rotation[2, 2])) == pytest.approx(
        depression_deg, abs=0.1
    )
    if relative_focal:
        assert lens.focal_px[0] / lens.size_px[0] == pytest.approx(relative_focal, abs=0.002)


def test_build_cameras_applies_grid_convergence():
    tags = PhotoTags(
        (40, 30),
        EXIF
        | {
            "GPSLongitude": "12 0 0",
            "GPSLongitudeRef": "E",
            "drone:GimbalYawDegree": "0",
            "drone:GimbalPitchDegree": "-45",
        },
    )
    (camera,) = build_cameras(CRS(25832), [(read_position(tags), read_attitude(tags), read_lens(tags))])
    assert rotation_to_gimbal_angles(camera.rotation)[0] == pytest.approx(
        -3 * np.sin(np.radians(51.5)), abs=0.01
    )


@pytest.mark.parametrize(
    "text",
    [
        "name,lon,lat,altitude,yaw,pitch,roll\na.jpg,11.5,48.25,500.5,20,-60,0\n",
        "\ufeffPoses\n\nFile;Latitude;Longitude;Height;Yaw;Pitch;Roll\n;;;;;;\nD:\\photos\\A.JPG;48,25;11,5;500,5;20;30;0\n",
    ],
)
def test_read_poses_accepts_table_dialects(tmp_path, text):
    (tmp_path / "poses.csv").write_text(text, encoding="utf-8")
    position, attitude = read_poses(tmp_path / "poses.csv", ["a.jpg", "b.jpg"], None)["a.jpg"]
    assert (position.lon, position.lat, position.height_m) == (11.5, 48.25, 500.5)
    assert rotation_to_gimbal_angles(attitude.rotation) == pytest.approx((20, -60, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y,z\na.jpg,680000,5400000,500\n", "--crs"),
        ("name,lon,lat,z\na.jpg,24,120,500\n", "swapped"),
        ("name,lon,lat,z\nc.jpg,11,48,500\n", "none of the photos"),
        ("name,lon,lat,z\na.jpg,11,48,500\na.jpg,11,48.1,500\n", "two positions"),
        ("name,lon,lat,z,yaw\na.jpg,11,48,500,3\n", "all three angles"),
    ],
)
def test_read_poses_raises_for_ambiguous_table(tmp_path, text, cause):
    (tmp_path / "poses.csv").write_text(text)
    with pytest.raises(RailGisError, match=cause):
        read_poses(tmp_path / "poses.csv", ["a.jpg"], None)


def test_read_poses_agrees_between_real_formats(real_data):
    names, directory = ["100_0005_0018.tif", "100_0005_0142.tif"], real_data / "flights/tuniu"
    solved = read_poses(directory / "odm_xyz_opk.csv", names, CRS(32651))
    for name, (position, attitude) in read_poses(directory / "odm_lla_rpy.csv", names, None).items():
        assert (position.lon, position.lat) == pytest.approx(
            (solved[name][0].lon, solved[name][0].lat), abs=1e-6
        )
        assert attitude.rotation == pytest.approx(solved[name][1].rotation, abs=0.03)


def test_read_poses_reads_real_mrk_file(real_data):
    poses = read_poses(
        real_data / "flights/other-cameras/101FTASK_Timestamp.mrk", ["MAX_0002.JPG", "MAX_9999.JPG"], None
    )
    ((position, attitude),) = poses.values()
    assert (position.lat, position.height_m) == pytest.approx((47.6436873478, 512.998 - 0.075), abs=1e-9)
    assert attitude is None
    assert position.sigma_m < 0.03


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lon,lat,z\na.jpg,48,11,500\n", "lon and lat look swapped"),
        ("name,x,y,z\na.jpg,5400000,680000,500\n", "easting and northing look swapped"),
        ("name,x,y,z\na.jpg,11,48,500\n", "look like degrees"),
        ("name,x,y,z\na.jpg,4480000,5400000,500\n", "far outside"),
        ("name,lon,lat,z\na.jpg,11,48,500000\n", "no height"),
        ("name,lon,lat,z\n", "no rows"),
    ],
)
def test_read_poses_raises_for_coordinates_outside_crs(tmp_path, text, cause):
    (tmp_path / "poses.csv").write_text(text)
    with pytest.raises(RailGisError, match=cause):
        read_poses(tmp_path / "poses.csv", ["a.jpg"], CRS(25832))


MRK = "1\t2000.5\t[2312]\t0,N\t0,E\t190,V\t48.5,Lat\t11.5,Lon\t200.19,Ellh\t0.01, 0.01, 0.02\t50,Q\n"


def test_read_poses_skips_damaged_mrk_rows(tmp_path):
    damaged = (
        "2" + MRK[1:].replace("48.5", "48.5.1") + "3" + MRK[1:].replace("48.5", "0").replace("11.5", "0")
    )
    (tmp_path / "a.MRK").write_text(damaged + MRK.replace("50,Q", '"50,Q"'))
    ((name, (position, _)),) = read_poses(tmp_path / "a.MRK", ["1.jpg", "2.jpg", "3.jpg"], None).items()
    assert (name, position.height_m) == ("1.jpg", pytest.approx(200))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MRK + MRK.replace("48.5", "48.6"), "two positions for 1"),
        (MRK.replace("48.5", "148.5"), "line 1.*out of range"),
        (MRK.replace("\t", ";"), "as the aircraft wrote it"),
    ],
)
def test_read_poses_raises_for_invalid_mrk_file(tmp_path, text, cause):
    (tmp_path / "a.mrk").write_text(text)
    with pytest.raises(RailGisError, match=cause):
        read_poses(tmp_path / "a.mrk", ["1.jpg"], None)
