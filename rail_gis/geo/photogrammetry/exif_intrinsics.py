"""Reading a photo's intrinsics from the most reliable tags that it has."""

from dataclasses import replace

import numpy as np

from rail_gis.geo.photogrammetry.camera import Lens
from rail_gis.geo.photogrammetry.exif import PhotoTags

ASSUMED_FOCAL_RELATIVE_SIGMA = 0.5
_DEFAULT_FOCAL_35_MM = 24
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_FULL_FRAME_DIAGONAL_MM = 43.27
_TAGGED_FOCAL_SIGMA = 0.03
_ZOOMED_FOCAL_SIGMA = 0.3  # the other tags may or may not include the digital zoom
_TAGGED_CENTRE_SIGMA = 0.004
_UNKNOWN_CROP_CENTRE_SIGMA = 0.2
_MAX_CENTRE_OFFSET = 0.03  # of a sensor's side; a larger offset means that the image is not the whole sensor
_MAX_FOCAL_DISAGREEMENT = 0.2  # between two tags, relative
_CAMERA_ASPECT_RATIOS = np.array([5 / 4, 4 / 3, 3 / 2, 16 / 9])
# These makers' 35 mm equivalent already includes `DigitalZoomRatio`.
_ZOOM_INCLUDED_MAKES = ("apple", "google", "huawei", "samsung", "xiaomi")


def read_lens(tags: PhotoTags) -> Lens:
    """Return the most probable lens, scaled to the stored image.

    A calibration is preferred, then the focal plane's tags, then the 35 mm equivalent. An image that differs
    from the sensor is taken to be its largest central crop of that shape, resized, with the uncertainty of
    any other crop.
    """
    lens = _read_sensor_lens(tags) or _convert_35_mm_focal(
        tags, _DEFAULT_FOCAL_35_MM, ASSUMED_FOCAL_RELATIVE_SIGMA
    )
    size, sensor, zoom = np.array(tags.size_px, float), np.array(lens.size_px), _read_zoom(tags)
    scale = zoom * (np.sort(size) / np.sort(sensor)).max()
    focal, offset = np.array(lens.focal_px) * scale, (lens.centre_px - sensor / 2) * scale
    sigma = max(lens.focal_relative_sigma, _ZOOMED_FOCAL_SIGMA * (zoom > 1))
    centre_sigma = min(sigma / 5, _TAGGED_CENTRE_SIGMA)
    if _was_edited(tags, lens.size_px):
        sigma, centre_sigma = ASSUMED_FOCAL_RELATIVE_SIGMA, _UNKNOWN_CROP_CENTRE_SIGMA
    return Lens(tags.size_px, tuple(focal), tuple(size / 2 + offset), lens.distortion, sigma, centre_sigma)


def build_equivalent_lens(size_px: tuple[int, int], focal_35_mm: float | None, zoom: float = 1) -> Lens:
    """Return the lens of an image without tags, such as a video frame.

    Args:
        size_px: The image's width and height.
        focal_35_mm: The 35 mm equivalent focal length; None, NaN or 0 if unknown.
        zoom: The digital zoom ratio; NaN if unknown.
    """
    numbers = {"FocalLengthIn35mmFilm": focal_35_mm or 0, "DigitalZoomRatio": zoom}
    return read_lens(PhotoTags(size_px, {name: str(value) for name, value in numbers.items() if value > 0}))


def has_focal_length(tags: PhotoTags) -> bool:
    """Whether any tag gives a possible focal length."""
    return _read_sensor_lens(tags) is not None


def _read_sensor_lens(tags: PhotoTags) -> Lens | None:
    readers = (
        _read_dji_lens,
        _read_skydio_lens,
        _read_pix4d_lens,
        _read_focal_plane_lens,
        _read_equivalent_lens,
    )
    return next((lens for read in readers if (lens := read(tags)) and _is_possible(lens)), None)


def _was_edited(tags: PhotoTags, sensor_px: tuple[int, int]) -> bool:
    """Whether the image was resized or cropped after it left the camera. Tags do not say which, or where."""
    aspect_ratio = max(tags.size_px) / min(tags.size_px)
    return bool(
        abs(max(sensor_px) / max(tags.size_px) - 1) > 0.01
        or sorted(_read_sensor_px(tags)) != sorted(tags.size_px)
        or np.abs(aspect_ratio / _CAMERA_ASPECT_RATIOS - 1).min() > 0.01
    )


def _read_zoom(tags: PhotoTags) -> float:
    if tags.text.get("Make", "").lower().startswith(_ZOOM_INCLUDED_MAKES):
        return 1
    return max(tags.get_number("DigitalZoomRatio") or 1, 1)


def _is_possible(lens: Lens) -> bool:
    """Whether it lies between a fisheye and a long telephoto lens, with its centre on the sensor."""
    return (
        all(0.1 * max(lens.size_px) < focal < 200 * max(lens.size_px) for focal in lens.focal_px)
        and all(0 < centre < side for centre, side in zip(lens.centre_px, lens.size_px, strict=True))
        and max(map(abs, lens.distortion)) < 1e4
    )


def _read_sensor_px(tags: PhotoTags) -> tuple[int, int]:
    width, height = tags.get_number("ExifImageWidth"), tags.get_number("ExifImageHeight")
    return (int(width), int(height)) if width and height and min(width, height) >= 1 else tags.size_px


def _infer_sensor_px(tags: PhotoTags, centre_px: tuple[float, float]) -> tuple[int, int]:
    """Return the size of the sensor that a calibration with the principal point `centre_px` refers to."""
    width, height = (
        side if abs(centre / side - 0.5) < _MAX_CENTRE_OFFSET else round(2 * centre)
        for centre, side in zip(centre_px, _read_sensor_px(tags), strict=True)
    )
    return width, height


def _build_centred_lens(size: tuple[int, int], focal_px: float, relative_sigma: float) -> Lens:
    return Lens(size, (focal_px, focal_px), (size[0] / 2, size[1] / 2), focal_relative_sigma=relative_sigma)


def _read_dji_lens(tags: PhotoTags) -> Lens | None:
    optical_centre = [tags.get_number(f"drone-dji:CalibratedOpticalCenter{axis}") for axis in "XY"]
    size = (
        (round(2 * optical_centre[0]), round(2 * optical_centre[1]))
        if optical_centre[0] and optical_centre[1]
        else _read_sensor_px(tags)
    )
    dewarp = tags.get_numbers("drone-dji:DewarpData")
    if len(dewarp) != 9 or min(dewarp[:2]) <= 0:
        focal_px = tags.get_number("drone-dji:CalibratedFocalLength")
        return _build_centred_lens(size, focal_px, _TAGGED_FOCAL_SIGMA) if focal_px else None
    if tags.get_number("drone-dji:DewarpFlag") == 1:
        return _build_centred_lens(size, dewarp[0], _TAGGED_FOCAL_SIGMA)
    centre = (size[0] / 2 + dewarp[2], size[1] / 2 + dewarp[3])
    return Lens(size, (dewarp[0], dewarp[1]), centre, tuple(dewarp[4:]))


def _read_skydio_lens(tags: PhotoTags) -> Lens | None:
    names = [
        f"drone-skydio:Calibrated{name}/{axis}" for name in ("FocalLength", "OpticalCenter") for axis in "XY"
    ]
    fx, fy, cx, cy = map(tags.get_number, names)
    if not (fx and fy and cx and cy):
        return None
    k1, k2, k3 = [*tags.get_numbers("drone-skydio:DewarpData"), 0, 0, 0][:3]
    return Lens(_infer_sensor_px(tags, (cx, cy)), (fx, fy), (cx, cy), (k1, k2, 0, 0, k3), _TAGGED_FOCAL_SIGMA)


def _read_px_per_mm(tags: PhotoTags) -> float | None:
    resolution = tags.get_number("FocalPlaneXResolution")
    unit_mm = _MM_PER_UNIT.get(int(tags.get_number("FocalPlaneResolutionUnit") or 2))
    return resolution / unit_mm if resolution and unit_mm else None


def _read_pix4d_lens(tags: PhotoTags) -> Lens | None:
    focal_mm, px_per_mm = tags.get_number("Camera:PerspectiveFocalLength"), _read_px_per_mm(tags)
    centre_mm, distortion = (
        tags.get_numbers("Camera:PrincipalPoint"),
        tags.get_numbers("Camera:PerspectiveDistortion"),
    )
    if not (focal_mm and px_per_mm and len(centre_mm) == 2 and len(distortion) == 5):
        return None
    r1, r2, r3, t1, t2 = distortion
    centre = (centre_mm[0] * px_per_mm, centre_mm[1] * px_per_mm)
    return Lens(_infer_sensor_px(tags, centre), (focal_mm * px_per_mm,) * 2, centre, (r1, r2, t1, t2, r3))


def _read_focal_plane_lens(tags: PhotoTags) -> Lens | None:
    focal_mm, px_per_mm = tags.get_number("FocalLength"), _read_px_per_mm(tags)
    if not (focal_mm and px_per_mm):
        return None
    lens, equivalent = (
        _build_centred_lens(_read_sensor_px(tags), focal_mm * px_per_mm, _TAGGED_FOCAL_SIGMA),
        _read_equivalent_lens(tags),
    )
    # Editors that resize an image update its size but not `FocalPlaneXResolution`.
    if equivalent and not np.isclose(lens.focal_px[0], equivalent.focal_px[0], _MAX_FOCAL_DISAGREEMENT):
        return replace(equivalent, focal_relative_sigma=ASSUMED_FOCAL_RELATIVE_SIGMA)
    return lens


def _read_equivalent_lens(tags: PhotoTags) -> Lens | None:
    focal_mm = tags.get_number("FocalLengthIn35mmFilm")
    return _convert_35_mm_focal(tags, focal_mm, _TAGGED_FOCAL_SIGMA) if focal_mm else None


def _convert_35_mm_focal(tags: PhotoTags, focal_mm: float, relative_sigma: float) -> Lens:
    long, short = sorted(_read_sensor_px(tags), reverse=True)
    # A 16:9 photo is a crop, and the equivalent still refers to the whole 4:3 sensor.
    diagonal_px = np.hypot(long, 0.75 * long if long > 1.6 * short else short)
    return _build_centred_lens(
        _read_sensor_px(tags), focal_mm * diagonal_px / _FULL_FRAME_DIAGONAL_MM, relative_sigma
    )
