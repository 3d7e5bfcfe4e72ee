"""Writes the EXIF and XMP tags of a DJI RTK aircraft into a JPEG."""

import struct
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image

from rail_gis.simulation.aerial.camera import SimulatedCamera

_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"
{}/></rdf:RDF></x:xmpmeta>"""


def add_photo_tags(
    jpeg: bytes,
    recorded: SimulatedCamera,
    position: tuple[float, float, float],
    above_take_off_m: float,
    taken_at: datetime,
) -> bytes:
    """Return `jpeg` with EXIF and XMP segments added.

    Args:
        jpeg: The encoded image.
        recorded: The camera as the aircraft reports it, with its yaw from true north.
        position: Longitude and latitude in degrees, and height in metres.
        above_take_off_m: The height above the take-off point.
        taken_at: The exposure time.
    """
    lon, lat, height_m = position
    size = np.array(recorded.size_px)
    centre_x, centre_y = np.array(recorded.centre_px) - size / 2
    lens = [recorded.focal_px, recorded.focal_px, centre_x, centre_y, recorded.k1, 0, 0, 0, 0]
    fields = {
        "GpsLatitude": f"{lat:+.9f}",
        "GpsLongitude": f"{lon:+.9f}",
        "AbsoluteAltitude": f"{height_m:+.3f}",
        "RelativeAltitude": f"{above_take_off_m:+.3f}",
        "GimbalYawDegree": f"{(recorded.yaw_deg + 180) % 360 - 180:+.2f}",
        "GimbalPitchDegree": f"{recorded.pitch_deg:+.2f}",
        "GimbalRollDegree": f"{recorded.roll_deg:+.2f}",
        "RtkFlag": "50",
        "RtkStdLon": "0.015",
        "RtkStdLat": "0.015",
        "RtkStdHgt": "0.03",
        "DewarpFlag": "0",
        "DewarpData": f"{taken_at:%Y-%m-%d};" + ",".join(f"{value:.6f}" for value in lens),
    }
    xmp = _XMP.format("\n".join(f' drone-dji:{name}="{value}"' for name, value in fields.items()))

    tags, gps = ExifTags.Base, ExifTags.GPS
    exif = Image.Exif()
    exif.update({tags.Make: "Rail GIS", tags.Model: "Simulated"})
    exif[ExifTags.IFD.Exif] = {
        tags.DateTimeOriginal: f"{taken_at:%Y:%m:%d %H:%M:%S}",
        tags.FocalLengthIn35mmFilm: round(recorded.focal_px * 43.27 / np.hypot(*size)),
        tags.ExifImageWidth: int(size[0]),
        tags.ExifImageHeight: int(size[1]),
    }
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: _to_sexagesimal(lat),
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: _to_sexagesimal(lon),
        gps.GPSAltitude: round(height_m, 3),
    }
    segments = [exif.tobytes(), b"http://ns.adobe.com/xap/1.0/\0" + xmp.encode()]
    return (
        jpeg[:2] + b"".join(struct.pack(">HH", 0xFFE1, len(body) + 2) + body for body in segments) + jpeg[2:]
    )


def _to_sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(degrees * 3600, 60)
    return minutes // 60, minutes % 60, round(seconds, 4)
