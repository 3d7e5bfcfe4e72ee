import numpy as np
import pytest

from rail_gis.errors import RailGisError, UnusableImageError
from rail_gis.execution.executor import open_worker_pool
from rail_gis.vision.images import list_images, read_image


def test_map_cached_resumes_after_interrupt_and_removes_cache(tmp_path):
    done, broken = [], {7}

    def compute_square(number):
        if number in broken:
            raise KeyboardInterrupt
        done.append(number)
        return {"square": np.array(number**2)}

    def map_squares():
        with open_worker_pool(tmp_path / "a.gpkg", "survey") as pool:
            return [int(result["square"]) for result in pool.map_cached(compute_square, range(10), str)]

    with pytest.raises(KeyboardInterrupt):
        map_squares()
    broken.clear()
    assert map_squares() == [number**2 for number in range(10)]
    assert sorted(done) == list(range(10))
    assert not list(tmp_path.iterdir())


def test_open_worker_pool_raises_when_cache_is_locked(tmp_path):
    with open_worker_pool(tmp_path / "a.gpkg", "survey") as pool:
        with (
            pytest.raises(RailGisError, match="another process"),
            open_worker_pool(tmp_path / "a.gpkg", "survey"),
        ):
            pass
        assert pool.cache_directory.is_dir()
    assert not list(tmp_path.iterdir())


def test_list_images_sorts_naturally(tmp_path):
    for name in ("10.JPG", "9.jpg", "._9.jpg", "notes.txt", "day 2/1.png", ".thumbnails/1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["9.jpg", "10.JPG", "1.png"]


@pytest.mark.parametrize("name", ["empty.jpg", "empty.png"])
def test_read_image_raises_on_empty_file(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(UnusableImageError):
        read_image(tmp_path / name)
