"""Reading horizontal alignments from LandXML and Inframodel files, as lines with km ranges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import geopandas as gpd
import numpy as np
import shapely
from defusedxml import ElementTree
from pyproj import CRS
from scipy.integrate import cumulative_simpson

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.io import limits

_STEP = 1.0  # in the file's unit; a 1 m chord lies 0.6 mm inside a curve of radius 200 m
_MAX_ELEMENT_LENGTH = 1e6
_CLOSURE_TOLERANCE = 0.05  # in the file's unit
_METRES_PER_UNIT = {"meter": 1.0, "foot": 0.3048, "USSurveyFoot": 1200 / 3937}
_MIN_ROW_M = 0.01
# Each spiral type's fraction of the change of curvature, against its fraction of the length.
_TRANSITIONS = {
    "clothoid": lambda t: t,
    "bloss": lambda t: 3 * t**2 - 2 * t**3,
    "cosine": lambda t: (1 - np.cos(np.pi * t)) / 2,
    "sinusoid": lambda t: t - np.sin(2 * np.pi * t) / (2 * np.pi),
}


@dataclass(frozen=True)
class _StationEquation:
    """From `internal_m` on, stations count from `ahead_m`, or from 0 at the post `post_km`."""

    internal_m: float
    ahead_m: float
    post_km: int | None = None

    def format_station(self, internal_m: float) -> str:
        station_m = self.ahead_m + internal_m - self.internal_m
        if self.post_km is not None:
            return f"{self.post_km}+{station_m:.4f}"
        km, metres = divmod(round(abs(station_m), 4), 1000)
        return f"{'-' if station_m < 0 else ''}{km:.0f}+{metres:.4f}"


def is_landxml(path: Path) -> bool:
    """Return whether the file starts like a LandXML document."""
    if path.suffix.lower() not in (".xml", ".landxml"):
        return False
    with path.open("rb") as file:
        return b"LandXML" in file.read(4096).replace(b"\0", b"")


def read_alignments(path: Path) -> gpd.GeoDataFrame:
    """Return one row with `route`, `km_from` and `km_to` for each interval between station equations.

    The frame's CRS is None unless the file has an `epsgCode`.

    Raises:
        InputError: If the file is malformed, or has an element that cannot be computed.
    """
    limits.check_file_size(path, limits.TABLE_MB, "a LandXML file")
    try:
        root = ElementTree.parse(path).getroot()
        units = root.find("{*}Units/*")
        unit_m = _METRES_PER_UNIT["meter" if units is None else units.attrib["linearUnit"]]
        is_inframodel = "inframodel" in root.tag
        rows = [
            row
            for alignment in root.iterfind(".//{*}Alignment")
            for row in _split_alignment(alignment, unit_m, is_inframodel)
        ]
        code = next((e.get("epsgCode") for e in root.iterfind("{*}CoordinateSystem")), None)
        crs = CRS.from_epsg(code) if code else None
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing or not supported. Export the LandXML again.") from error
    except (ParseError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as LandXML: {error}.") from error
    return gpd.GeoDataFrame(rows, columns=["route", "km_from", "km_to", "geometry"], crs=crs)


def _split_alignment(
    alignment: Element, unit_m: float, is_inframodel: bool
) -> Iterator[tuple[str, str, str, shapely.LineString]]:
    start_m = end_m = float(alignment.get("staStart", 0)) * unit_m
    vertices, stations_m = [], []
    for element in alignment.iterfind("{*}CoordGeom/*"):
        if _get_local_name(element) != "Feature":
            xy, length = _sample_element(element)
            vertices.append(xy)
            stations_m.append(end_m + np.linspace(0, length * unit_m, len(xy)))
            end_m += length * unit_m
    if not vertices:
        return
    line = Polyline(np.concatenate(vertices), np.concatenate(stations_m))
    equations = [_StationEquation(-math.inf, 0.0), _StationEquation(math.inf, 0.0)]
    equations[1:1] = sorted(
        (_read_equation(e, unit_m, is_inframodel) for e in alignment.iterfind("{*}StaEquation")),
        key=lambda equation: equation.internal_m,
    )
    for equation, following in pairwise(equations):
        from_m, to_m = max(equation.internal_m, start_m), min(following.internal_m, end_m)
        if to_m - from_m > _MIN_ROW_M:
            active = equation if math.isfinite(equation.internal_m) else _StationEquation(0.0, 0.0)
            stations = active.format_station(from_m), active.format_station(to_m)
            yield alignment.attrib["name"].strip(), *stations, line.extract_line(from_m, to_m)


def _read_equation(element: Element, unit_m: float, is_inframodel: bool) -> _StationEquation:
    internal_m, description = float(element.attrib["staInternal"]) * unit_m, element.get("desc", "").strip()
    if is_inframodel and description.isdecimal():  # Inframodel's equations are km posts
        return _StationEquation(internal_m, 0.0, int(description))
    if element.get("staIncrement") == "decreasing":
        raise ValueError("a StaEquation has decreasing stations, but km must rise one way along a route")
    return _StationEquation(internal_m, float(element.attrib["staAhead"]) * unit_m)


def _sample_element(element: Element) -> tuple[Array, float]:
    """Return (N, 2) easting and northing at equal steps along a Line, Curve or Spiral, and its length."""
    name, start, end = _get_local_name(element), _read_point(element, "Start"), _read_point(element, "End")
    if name == "Line":
        return np.array([[start.real, start.imag], [end.real, end.imag]]), abs(end - start)
    sign = {"ccw": 1, "cw": -1}[element.attrib["rot"]]
    if name == "Curve":
        center = _read_point(element, "Center")
        radii = [abs(start - center)] * 2
        length = radii[0] * float(sign * np.angle((end - center) / (start - center)) % (2 * np.pi))
    else:
        radii = [float(element.attrib[key]) or math.inf for key in ("radiusStart", "radiusEnd")]
        length = float(element.attrib["length"])
    if not 0 <= length < _MAX_ELEMENT_LENGTH:
        raise ValueError(f"a {name} has length {length}")
    if start == end:
        return np.array([[start.real, start.imag]] * 2), 0.0
    fractions = np.linspace(0, 1, math.ceil(length / _STEP) + 2)
    transition = _TRANSITIONS[element.get("spiType", "clothoid")](fractions)
    curvature = sign * (1 / abs(radii[0]) + (1 / abs(radii[1]) - 1 / abs(radii[0])) * transition)
    heading = cumulative_simpson(curvature, x=fractions * length, initial=0)
    x, y = cumulative_simpson([np.cos(heading), np.sin(heading)], x=fractions * length, initial=0)
    shape = x + 1j * y
    if (closure := abs(abs(shape[-1]) - abs(end - start))) > _CLOSURE_TOLERANCE:
        raise ValueError(f"the {name} from {start.imag:.3f} {start.real:.3f} misses its End by {closure:.2f}")
    # Rotating the shape onto the chord avoids `dir`, whose origin and sense differ between exporters.
    points = start + shape * (end - start) / shape[-1]
    return np.c_[points.real, points.imag], length


def _read_point(element: Element, name: str) -> complex:
    """Return the child `name` as easting + 1j * northing. LandXML writes the northing first."""
    values = element.findtext(f"{{*}}{name}", "").split()
    if len(values) < 2:
        raise ValueError(f"a {_get_local_name(element)} has no coordinates in {name}")
    return complex(float(values[1]), float(values[0]))


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
