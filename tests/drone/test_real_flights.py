import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rail_gis
from rail_gis.geo.photogrammetry.camera import gimbal_angles_to_rotation
from rail_gis.inventory.repository import read_layer


def test_process_flight_corrects_reversed_yaw_at_brighton_beach(real_data, tmp_path):
    directory = real_data / "flights/brighton-beach"
    result = rail_gis.process_flight(directory, tmp_path / "a.gpkg")
    photos = read_layer(tmp_path / "a.gpkg", "photos").to_crs(4326)
    assert len(photos) == 9
    for photo in photos.itertuples():
        with Image.open(directory / photo.name) as image:
            gps = image.getexif().get_ifd(0x8825)
        lat, lon = (np.dot(np.array(gps[tag], float), [1, 1 / 60, 1 / 3600]) for tag in (2, 4))
        assert photo.geometry.coords[0] == pytest.approx((-lon, lat, float(gps[6])), abs=2e-3)
        assert photo.geometry.coords[0][:2] == pytest.approx((-lon, lat), abs=1e-8)
        # All three strips really have the image's top to the north-east.
        east, north, _ = -gimbal_angles_to_rotation(photo.yaw, photo.pitch, photo.roll)[:, 1]
        assert np.degrees(np.arctan2(east, north)) == pytest.approx(45, abs=12)
    assert sum(result.assets.values()) == 0
    # The tags give 2,311 px; the beach lies at take-off height.
    assert photos["focal_px"].between(2330, 2470).all()
    assert "DJI_0025.JPG, DJI_0026.JPG, DJI_0027.JPG" in result.warnings[0]


def test_process_flight_keeps_rtk_positions_at_tuniu(real_data, tmp_path):
    directory = real_data / "flights/tuniu"
    result = rail_gis.process_flight(directory / "photos", tmp_path / "a.gpkg", dem=directory / "dsm.tif")
    photos = read_layer(tmp_path / "a.gpkg", "photos").to_crs(4326)
    tags = pd.read_csv(directory / "odm_lla_rpy.csv", sep=" ")[["longitude", "latitude", "altitude"]]
    assert photos.get_coordinates(include_z=True).to_numpy() == pytest.approx(tags.to_numpy(), abs=1e-8)
    assert photos["assumed"].isna().all()
    assert sum(result.assets.values()) == 0
    assert not any("datum" in warning for warning in result.warnings)
