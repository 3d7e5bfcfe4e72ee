import numpy as np
import pytest
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.photogrammetry.pose_reader import read_poses

UTM = CRS("EPSG:32632")
EAST, NORTH = 500_000, 5_399_665.1  # 9° E, 48.75° N
OPK_HEADER = "# Cameras (1)\n# PhotoID, X, Y, Z, Omega, Phi, Kappa, r11, r12\n"


def read_pose(tmp_path, text, crs=None):
    (tmp_path / "poses.txt").write_text(text, newline="\r\n")
    return read_poses(tmp_path / "poses.txt", ["DJI_1.JPG", "DJI_2.JPG"], crs)["DJI_1.JPG"]


@pytest.mark.parametrize(
    ("text", "crs"),
    [
        (f"{OPK_HEADER}DJI_1\t{EAST}\t{NORTH}\t450.000\t0\t0\t-90\t1\t0\n", UTM),
        (f"{OPK_HEADER}DJI_1\t9.000\t48.750\t450\t0\t0\t-90\t1\t0\n", None),
        (
            '# CoordinateSystem: GEOGCS["WGS 84"]\n#Label,X/Longitude,Y/Latitude,Z/Altitude,Yaw,Pitch,Roll\n'
            "DJI_1.JPG,9,48.75,450,90,0,0\nDJI_2.JPG,,,,,,\n#Total error,,,,0.1,0.1,0.1\n",
            UTM,
        ),
        (
            f"# CoordinateSystem: {UTM.to_wkt('WKT1_GDAL')}\n"
            "#Label;X/Easting;Y/Northing;Z/Altitude;X_est;Y_est;Z_est;Yaw_est;Pitch_est;Roll_est\n"
            f"DJI_1;{EAST + 3};{NORTH};447;{EAST};{NORTH};450;90;0;0\n",
            CRS("EPSG:25833"),
        ),
        ("EPSG:4326\nDJI_1.JPG 9.0 48.75 450.0 90 0 0 0.02 0.03 a label\n", None),
        (f"WGS84 UTM 32N\nDJI_1.JPG\t{EAST}  {NORTH} 450 90 0 0\n", None),
    ],
)
def test_read_poses_reads_export(tmp_path, text, crs):
    position, attitude = read_pose(tmp_path, text, crs)
    assert (position.lon, position.lat, position.height_m) == pytest.approx((9, 48.75, 450), abs=1e-5)
    # Straight down, with the image's top to the east.
    assert pytest.approx(np.array([[-1, 0, 0], [0, 0, -1]]), abs=1e-6) == attitude.rotation[:, 1:].T


def test_read_poses_treats_zero_angles_of_geo_txt_as_unknown(tmp_path):
    position, attitude = read_pose(tmp_path, "EPSG:4326\nDJI_1.JPG 9 48.75 450 0 0 0 0.02 0.03\n")
    assert (position.sigma_m, attitude) == (0.02, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("EPSG:4326\nDJI_1.JPG 9 48.75\n", "no height_m"),
        ("EPSG:4326\n", "no name"),
        ("EPSG:1\nDJI_1.JPG 9 48.75 450\n", "EPSG:1 is unknown"),
        (f"{OPK_HEADER}DJI_1\t{EAST}\t{NORTH}\t450\t0\t0\t0\n", "--crs"),
        ('# CoordinateSystem: LOCAL_CS["Local Coordinates (m)"]\n#Label,X,Y,Z\nDJI_1,1,2,3\n', "local"),
    ],
)
def test_read_poses_raises_for_incomplete_export(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_pose(tmp_path, text)
