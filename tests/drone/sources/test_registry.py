"""A source whose photos are frames of one file, as a video's are, needs only an entry in the registry."""

import json
from dataclasses import dataclass

import numpy as np

import rail_gis
from rail_gis.drone.sources import registry
from rail_gis.drone.sources.base import Photo, PhotoSource
from rail_gis.geo.photogrammetry.camera import Lens, gimbal_angles_to_rotation
from rail_gis.geo.photogrammetry.exif_pose import Attitude, GeodeticPosition
from rail_gis.inventory.repository import read_layer


@dataclass(frozen=True)
class ArrayFrame(Photo):
    def read_pixels(self, scale):
        return np.load(self.path)[int(self.name)]


@dataclass(frozen=True)
class ArraySource(PhotoSource):
    pass


def read_array_source(path, *_):
    attitude, lens = (
        Attitude(gimbal_angles_to_rotation(0, -90, 0), 0.5, 1.5),
        Lens((64, 48), (60, 60), (32, 24)),
    )
    positions = [GeodeticPosition(9 + index * 1e-4, 48, 440, "test", 0.02) for index in range(2)]
    frames = [
        ArrayFrame(str(index), path, position, attitude, lens, take_off_m=400, digest=str(index))
        for index, position in enumerate(positions)
    ]
    return ArraySource(path.parent, frames, [])


def test_process_flight_accepts_source_whose_photos_share_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SOURCE_READERS", [read_array_source, *registry.SOURCE_READERS])
    path, inventory, coco_path = tmp_path / "frames.npy", tmp_path / "inventory.gpkg", tmp_path / "boxes.json"
    np.save(path, np.random.default_rng(0).integers(0, 255, (2, 48, 64, 3), np.uint8))
    images = [{"id": index, "file_name": str(index)} for index in range(2)]
    boxes = [
        {"image_id": index, "category_id": 1, "bbox": [37 - 13.5 * index, 22, 2, 2]} for index in range(2)
    ]
    coco_path.write_text(
        json.dumps({"images": images, "categories": [{"id": 1, "name": "insulator"}], "annotations": boxes})
    )
    rail_gis.process_flight(path, inventory, detections=coco_path)
    assert read_layer(inventory, "photos")["name"].tolist() == ["0", "1"]
    assert read_layer(inventory, "insulators")["views"].tolist() == [2]
    assert len({frame.compute_cache_key() for frame in read_array_source(path).photos}) == 2
