"""GeoTIFF orthophotos as a `PhotoSource`: overlapping windows, each with a distant nadir camera."""

import hashlib
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import rasterio
import shapely
from pyproj import CRS, Geod
from rasterio.enums import Resampling
from rasterio.transform import xy
from rasterio.windows import Window, subdivide

from rail_gis.array_types import Array
from rail_gis.drone.sources.base import Photo, PhotoSource
from rail_gis.errors import InputError, RailGisError, UnusableImageError
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.geo.crs import explain_crs_mismatch, from_lonlat, to_lonlat
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.geo.photogrammetry.exif_pose import Attitude, GeodeticPosition
from rail_gis.geo.photogrammetry.terrain import GroundSurface, TerrainModel
from rail_gis.inventory.survey_identity import StoredSurvey
from rail_gis.inventory.transaction import open_transaction
from rail_gis.io import limits
from rail_gis.survey import Skipped
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import list_images
from rail_gis.vision.tiling import compute_tile_starts

_CAMERA_HEIGHT_M = 20e3
"""High enough for the rays to be nearly parallel."""
_DATUM = "unknown: the ground is at 0"
_WINDOW_M, _OVERLAP_M = 80, 20
_MIN_PIXEL_M, _MAX_PIXEL_M = 0.001, 0.3
_CELL_PX = 256  # the resolution at which no-data areas are outlined
_MAX_NO_DATA_FRACTION = 0.05
_POSITION_SIGMA_M = 1.5  # a mosaic is correct at ground level, but displaces objects above it


@dataclass(frozen=True)
class OrthoWindow(Photo):
    """A rectangle of an orthophoto, whose top left corner is the pixel `corner_px`."""

    corner_px: tuple[int, int] = (0, 0)

    def read_pixels(self, scale: float) -> Array:
        width, height = np.ceil(np.array(self.lens.size_px) * min(scale, 1)).astype(int)
        try:
            with rasterio.open(self.path) as raster:
                bands = [3, 2, 1] if raster.count >= 3 else [1, 1, 1]
                window = Window(*self.corner_px, *self.lens.size_px)
                planes = raster.read(
                    bands, window=window, out_shape=(3, height, width), resampling=Resampling.average
                )
        except rasterio.RasterioIOError as error:
            raise UnusableImageError("the orthophoto is truncated or damaged; copy it again") from error
        return np.ascontiguousarray(planes.transpose(1, 2, 0))

    def to_file_pixels(self, xyxy: Array) -> Array:
        return np.asarray(xyxy + np.tile(self.corner_px, 2))

    def import_boxes(self, detections: Detections, size_px: tuple[int, int] | None) -> Detections:
        return detections.transform_boxes(shift=-np.array(self.corner_px, float))


@dataclass(frozen=True)
class OrthophotoSet(PhotoSource):
    """One or more orthophotos. Overlapping windows show the same pixels, so they count as one view.

    Attributes:
        format_2_id: The `survey_id` that formats 1 and 2 derived from the files' sizes and names.
        imaged_area: The area that holds data, as a WGS 84 geometry.
    """

    format_2_id: str
    imaged_area: Any
    has_exact_cameras: ClassVar[bool] = True
    max_view_count: ClassVar[float] = 1

    def estimate_geometry(
        self, cameras: list[Camera], terrain: TerrainModel | None
    ) -> tuple[list[Camera], GroundSurface, list[float]]:
        ground = GroundSurface(float(np.nanmedian(terrain.heights_m)) if terrain else 0, 0.1, terrain)
        raised = [
            replace(camera, position=camera.position + np.array([0, 0, ground.level_m])) for camera in cameras
        ]
        return raised, ground, [_CAMERA_HEIGHT_M] * len(cameras)

    def get_height_datum(self, ground: GroundSurface) -> str:
        return "the terrain model's" if ground.model else _DATUM

    def clip_to_imaged_area(self, area: Any, crs: CRS) -> Any:
        return area.intersection(
            shapely.transform(self.imaged_area, lambda lonlat: from_lonlat(crs, *lonlat.T))
        )

    def matches_legacy_survey(self, inventory: Path, stored: StoredSurvey) -> bool:
        """Compare the pixels if the stored file still exists in another directory, and else the old ID."""
        with open_transaction(inventory, write=False) as tables:
            select = "SELECT image FROM observations WHERE survey_id = ? LIMIT 1"
            row = tables.db.execute(select, [stored.survey_id]).fetchone()
        has_moved = Path(stored.source) != self.directory.resolve()
        with suppress(RailGisError):
            if has_moved and row and (earlier := read_orthophotos(Path(stored.source, row[0]))):
                return earlier.photos[0].digest in {window.digest for window in self.photos}
        return stored.survey_id == self.format_2_id


def read_orthophotos(source: Path) -> OrthophotoSet | None:
    """Read one orthophoto or a directory of them. Return None if `source` is a directory of photos.

    Raises:
        InputError: `source` is another kind of file, or an orthophoto's format or CRS is unsupported.
    """
    paths = [source] if source.is_file() else list_images(source)
    directory = source.parent if source.is_file() else source
    georeferenced = [path for path in paths if _is_georeferenced(path)]
    if source.is_file() and not georeferenced:
        raise InputError(
            f"{source}: it is not a GeoTIFF with a CRS. For photos, give the directory that holds them."
        )
    if len(georeferenced) < len(paths) / 2:
        return None
    windows = [
        window
        for path in georeferenced
        for window in _build_windows(path, path.relative_to(directory).as_posix())
    ]
    reason = "it is not a GeoTIFF with a CRS; process photos separately from orthophotos"
    skipped = [
        Skipped(path.relative_to(directory).as_posix(), reason) for path in paths if path not in georeferenced
    ]
    identity = [(path.stat().st_size, path.name) for path in georeferenced], windows[0].position
    digests, areas = zip(*map(_scan_raster, georeferenced), strict=True)
    digest_by_path = dict(zip(georeferenced, digests, strict=True))
    windows = [replace(window, digest=digest_by_path[window.path]) for window in windows]
    return OrthophotoSet(directory, windows, skipped, compute_fingerprint(identity), shapely.union_all(areas))


def _scan_raster(path: Path) -> tuple[str, Any]:
    """Return the hash of an orthophoto's pixels, and the area that holds data, in WGS 84."""
    digest, cells = hashlib.sha256(), []
    with rasterio.open(path) as raster:
        crs, transform = CRS.from_wkt(raster.crs.to_wkt()), raster.transform
        for cell in subdivide(Window(0, 0, raster.width, raster.height), _CELL_PX, _CELL_PX):
            try:
                pixels = raster.read(window=cell)
            except rasterio.RasterioIOError:
                continue  # the windows that contain it are reported as damaged
            digest.update(pixels)
            # Mosaics fill their margin with black, white or a declared no-data value.
            colour = pixels[:3, ::4, ::4]
            no_data = np.isin(colour, (0, 255, raster.nodata or 0)).all(axis=0)
            if no_data.mean() < _MAX_NO_DATA_FRACTION and np.ptp(colour[0]):
                (top, bottom), (left, right) = cell.toranges()
                cells.append(shapely.box(left, top, right, bottom))
    if not cells:
        digest.update(repr(transform).encode())  # blank rasters differ in position only
    area = shapely.transform(
        shapely.union_all(cells), lambda pixels: to_lonlat(crs, np.column_stack(transform @ pixels.T))
    )
    return digest.hexdigest(), area


def _is_georeferenced(path: Path) -> bool:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as raster:
            return raster.crs is not None and not raster.transform.is_identity
    except rasterio.RasterioIOError:
        return False


def _build_windows(path: Path, name: str) -> list[Photo]:
    with rasterio.open(path) as raster:
        crs, transform, size = CRS.from_wkt(raster.crs.to_wkt()), raster.transform, raster.shape[::-1]
        if cause := explain_crs_mismatch(crs, np.reshape(raster.bounds, (2, 2))):
            raise InputError(f"{path}: {cause}. Assign its true CRS.")
        if raster.dtypes[0] != "uint8" or transform.determinant > 0:
            raise InputError(
                f"{path}: an orthophoto must be 8-bit and not mirrored. Export it as a rendered image."
            )

    def locate_pixel(column: float, row: float) -> tuple[Array, float, Array]:
        """Return a pixel's lon and lat, the bearing of the image's top, and the pixel's size in metres."""
        corners = xy(transform, [row, row, row - 100], [column, column + 100, column], offset="ul")
        lonlat = to_lonlat(crs, np.column_stack(corners))
        bearings, _, lengths_m = Geod(ellps="WGS84").inv(*lonlat[[0, 0]].T, *lonlat[1:].T)
        return lonlat[0], bearings[1], lengths_m / 100

    pixel_m = locate_pixel(size[0] / 2, size[1] / 2)[2].max()
    if not pixel_m >= _MIN_PIXEL_M:
        raise InputError(f"{path}: its coordinates do not fit {crs.name}. Assign its true CRS.")
    if pixel_m > _MAX_PIXEL_M:
        raise InputError(
            f"{path}: its pixels of {pixel_m:.2f} m are too coarse for poles. Use 0.06 m or finer."
        )
    if max(size) * pixel_m > limits.ORTHOPHOTO_SIDE_KM * 1000:
        raise InputError(f"{path}: it is over {limits.ORTHOPHOTO_SIDE_KM} km across. Cut it into tiles.")
    (lefts, width), (tops, height) = (
        compute_tile_starts(side, round(_WINDOW_M / pixel_m), round(_OVERLAP_M / pixel_m)) for side in size
    )
    windows: list[Photo] = []
    for top in tops:
        for left in lefts:
            (lon, lat), bearing_deg, sides_m = locate_pixel(left + width / 2, top + height / 2)
            lens = Lens((width, height), tuple(_CAMERA_HEIGHT_M / sides_m), (width / 2, height / 2))
            position = GeodeticPosition(lon, lat, _CAMERA_HEIGHT_M, _DATUM, _POSITION_SIGMA_M)
            attitude = Attitude(gimbal_angles_to_rotation(bearing_deg, -90, 0), 0, 0)
            windows.append(
                OrthoWindow(name, path, position, attitude, lens, take_off_m=0, corner_px=(left, top))
            )
    return windows
