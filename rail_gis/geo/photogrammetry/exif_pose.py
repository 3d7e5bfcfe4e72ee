"""Reading a photo's position and attitude from its tags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.photogrammetry.camera import (
    Camera,
    Lens,
    aircraft_angles_to_rotation,
    gimbal_angles_to_rotation,
    rotate_about_vertical,
)
from rail_gis.geo.photogrammetry.exif import PhotoTags

STANDALONE_GNSS_SIGMA_M = 2.0
GIMBAL_SIGMA_DEG = (0.45, 1.5)
UNKNOWN_TILT_SIGMA_DEG = 30
RTK_FIXED = 50
MAX_ALTITUDE_M = 15_000
_AIRCRAFT_YAW_SIGMA_DEG = 8
_MAX_ELEVATION_DEG = 5  # a camera that looks higher than this surveys no ground
_RTK_FLOAT = range(32, 50)
_MAX_RELATIVE_SIGMA_M = 0.6  # most of a standalone receiver's error is constant for minutes


@dataclass(frozen=True)
class GeodeticPosition:
    """A WGS 84 position in degrees, with a height in the vertical `datum`."""

    lon: float
    lat: float
    height_m: float
    datum: str
    sigma_m: float  # the standard deviation on each axis
    noise_sigma_m: float = 0.0  # the least part of `sigma_m` that varies between neighbouring photos


@dataclass(frozen=True)
class Attitude:
    """A camera's orientation, with the standard deviations of its tilt and yaw."""

    rotation: Array  # as `Camera.rotation`, but against true north
    tilt_sigma_deg: float
    yaw_sigma_deg: float

    @property
    def is_assumed(self) -> bool:
        """Whether no tag gives the camera's tilt."""
        return self.tilt_sigma_deg >= UNKNOWN_TILT_SIGMA_DEG


ASSUMED_ATTITUDE = Attitude(gimbal_angles_to_rotation(0, -90, 0), UNKNOWN_TILT_SIGMA_DEG, 90)


@dataclass(frozen=True)
class _Vendor:
    """One manufacturer's convention for attitude tags."""

    angles: tuple[str, ...]  # the tags of yaw, pitch and roll
    rotation: Callable[[float, float, float], Array]
    sigmas_deg: tuple[float, float]  # of tilt and of yaw
    models: tuple[str, ...] = ()  # the values of `Model` that the row is limited to
    max_pitch_deg: float = np.inf  # the row does not apply to a larger pitch


def _format_angle_tags(pattern: str) -> tuple[str, ...]:
    return tuple(pattern.format(name) for name in ("Yaw", "Pitch", "Roll"))


# In order of preference. The last two rows record the aircraft's attitude, which is much less steady.
_VENDORS = [
    _Vendor(_format_angle_tags("drone-dji:Gimbal{}Degree"), gimbal_angles_to_rotation, GIMBAL_SIGMA_DEG),
    _Vendor(_format_angle_tags("drone:Gimbal{}Degree"), gimbal_angles_to_rotation, GIMBAL_SIGMA_DEG),
    _Vendor(_format_angle_tags("drone-parrot:Camera{}Degree"), gimbal_angles_to_rotation, GIMBAL_SIGMA_DEG),
    _Vendor(
        _format_angle_tags("drone-skydio:CameraOrientationNED/{}"),
        gimbal_angles_to_rotation,
        GIMBAL_SIGMA_DEG,
    ),
    # Autel's EVO Lite 640T counts `Camera:Pitch` from the horizon.
    _Vendor(_format_angle_tags("Camera:{}"), gimbal_angles_to_rotation, GIMBAL_SIGMA_DEG, models=("XL715",)),
    # Counted from nadir, such a pitch would be a camera that looks backwards, or an aircraft in a dive.
    _Vendor(_format_angle_tags("Camera:{}"), gimbal_angles_to_rotation, (4, 8), max_pitch_deg=-25),
    _Vendor(_format_angle_tags("Camera:{}"), aircraft_angles_to_rotation, (4, 8)),
    _Vendor(
        ("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle"),
        aircraft_angles_to_rotation,
        (6, 12),
    ),
]
# Longitude and latitude: the XMP names, the EXIF name, and the hemisphere that is negative.
_COORDINATES = (
    (("GpsLongitude", "GpsLongtitude", "Longitude"), "GPSLongitude", "W"),
    (("GpsLatitude", "Latitude"), "GPSLatitude", "S"),
)
_PREFIXES = ("drone-dji", "drone", "drone-skydio", "sensefly")


def _read_xmp_number(tags: PhotoTags, *names: str) -> float | None:
    return tags.get_number(*(f"{prefix}:{name}" for prefix in _PREFIXES for name in names))


def read_attitude(tags: PhotoTags) -> Attitude | None:
    """Return the recorded attitude; an assumed one if only the heading is usable; else None."""
    heading_deg = _read_xmp_number(tags, "FlightYawDegree")
    for vendor in _VENDORS:
        yaw, pitch, roll = map(tags.get_number, vendor.angles)
        is_other_model = bool(vendor.models) and tags.text.get("Model") not in vendor.models
        if yaw is None or pitch is None or is_other_model or pitch > vendor.max_pitch_deg:
            continue
        if vendor.rotation is gimbal_angles_to_rotation and not (yaw or pitch or roll):
            continue  # DJI's Mini 2 and others write zeros, whatever the gimbal does
        rotation = vendor.rotation(yaw, pitch, roll or 0)
        if rotation[2, 2] < np.sin(np.radians(_MAX_ELEVATION_DEG)):
            return Attitude(rotation, *vendor.sigmas_deg)
        heading_deg = yaw
        break
    if heading_deg is None:
        return None
    return Attitude(
        gimbal_angles_to_rotation(heading_deg, -90, 0), UNKNOWN_TILT_SIGMA_DEG, _AIRCRAFT_YAW_SIGMA_DEG
    )


def build_gimbal_attitude(
    yaw_deg: float, pitch_deg: float, roll_deg: float, ground_track_deg: float
) -> Attitude:
    """Return the attitude of logged gimbal angles, or an assumed one where they are unusable.

    Args:
        yaw_deg: Clockwise from true north; NaN if unknown.
        pitch_deg: Up from the horizon; NaN if unknown.
        roll_deg: About the view direction; NaN if unknown.
        ground_track_deg: The direction of flight, which is the best guess of an unknown yaw.
    """
    angles = {"GimbalYaw": yaw_deg, "GimbalPitch": pitch_deg, "GimbalRoll": roll_deg}
    text = {f"drone-dji:{name}Degree": str(value) for name, value in angles.items() if np.isfinite(value)}
    return read_attitude(PhotoTags((0, 0), text)) or replace(
        ASSUMED_ATTITUDE, rotation=gimbal_angles_to_rotation(ground_track_deg, -90, 0)
    )


def read_height_above_take_off(tags: PhotoTags) -> float | None:
    """Return the height in metres above the take-off point, if a tag gives it."""
    return _read_xmp_number(tags, "RelativeAltitude", "Height")


def read_lonlat(tags: PhotoTags) -> tuple[float, float] | None:
    """Return WGS 84 degrees, or None without valid ones. XMP is preferred to EXIF, as it has more digits."""
    lon, lat = (
        _read_xmp_number(tags, *names) or _read_degrees(tags, name, negative)
        for names, name, negative in _COORDINATES
    )
    # A receiver without a fix writes zeros.
    if lon is None or lat is None or lon == lat == 0 or abs(lat) > 90 or abs(lon) > 180:
        return None
    return lon, lat


def read_position(tags: PhotoTags) -> GeodeticPosition | None:
    """Return the position with its height, or None without a valid one."""
    flag = tags.get_number("drone-dji:RtkFlag") or 0
    datum = "WGS 84 ellipsoid" if flag >= _RTK_FLOAT.start else "the aircraft's own altitude"
    height_m = _read_xmp_number(tags, "AbsoluteAltitude")
    if height_m is None and (height_m := tags.get_number("GPSAltitude")) is not None:
        height_m *= -1 if tags.get_number("GPSAltitudeRef") == 1 else 1
    if height_m is None:
        height_m, datum = read_height_above_take_off(tags), "take-off point"
    if (lonlat := read_lonlat(tags)) is None or height_m is None:
        return None
    if abs(height_m) > MAX_ALTITUDE_M:
        return None
    stated_m = [tags.get_number(f"drone-dji:RtkStd{axis}") or 0 for axis in ("Lon", "Lat", "Hgt")]
    sigma_m = compute_rtk_sigma_m(int(flag), stated_m)
    return GeodeticPosition(*lonlat, height_m, datum, tags.get_number("Camera:GPSXYAccuracy") or sigma_m)


def find_missing_hemisphere_tags(tags: PhotoTags) -> list[str]:
    """Return the missing tags without which `read_position` cannot know a coordinate's sign."""
    return [
        f"{name}Ref"
        for xmp_names, name, _ in _COORDINATES
        if not _read_xmp_number(tags, *xmp_names)
        and (tags.get_number(name) or 0) >= 0
        and not tags.text.get(f"{name}Ref", "").upper().startswith(tuple("NSEW"))
    ]


def compute_rtk_sigma_m(flag: int, stated_m: Sequence[float]) -> float:
    """Return the RMS of a receiver's `stated_m`, with a minimum per fix type, as they are optimistic."""
    min_sigma_m = 0.02 if flag == RTK_FIXED else 0.3 if flag in _RTK_FLOAT else STANDALONE_GNSS_SIGMA_M
    return max(float(np.sqrt(np.mean(np.square(stated_m)))), min_sigma_m)


def _read_degrees(tags: PhotoTags, name: str, negative: str) -> float | None:
    components = tags.get_numbers(name)[:3]
    sign = -1 if tags.text.get(f"{name}Ref", "").upper().startswith(negative) else 1
    return (
        sign * sum(component / 60**index for index, component in enumerate(components))
        if components
        else None
    )


def compute_true_north_deg(crs: CRS, lon: Array, lat: Array) -> Array:
    """Return the grid bearing in `crs` of true north, at WGS 84 `lon` and `lat`."""
    east, north = (from_lonlat(crs, lon, lat + 1e-4) - from_lonlat(crs, lon, lat)).T
    return np.asarray(np.degrees(np.arctan2(east, north)))


def build_cameras(crs: CRS, poses: Sequence[tuple[GeodeticPosition, Attitude, Lens]]) -> list[Camera]:
    """Convert recorded poses to cameras in the projected `crs`, correcting for grid convergence.

    Args:
        crs: A projected CRS in metres.
        poses: Per photo, its position, its attitude relative to true north, and its lens.
    """
    lon, lat = np.array([(position.lon, position.lat) for position, _, _ in poses]).T
    return [
        Camera(
            lens,
            np.append(xy, position.height_m),
            rotate_about_vertical(attitude.rotation, north_deg),
            np.radians(attitude.tilt_sigma_deg),
            np.radians(attitude.yaw_sigma_deg),
            max(min(position.sigma_m, _MAX_RELATIVE_SIGMA_M), position.noise_sigma_m),
        )
        for (position, attitude, lens), xy, north_deg in zip(
            poses, from_lonlat(crs, lon, lat), compute_true_north_deg(crs, lon, lat), strict=True
        )
    ]
