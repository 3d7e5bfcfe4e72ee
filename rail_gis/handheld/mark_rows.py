"""Grouping photos into marks, and building the marks' rows of `rolling_marks`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from statistics import fmean
from typing import Any

import numpy as np
import shapely

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.linear_referencing.route_lookup import match_name
from rail_gis.handheld.mark_joining import join_readings
from rail_gis.handheld.mark_reader import parse_photo_reading
from rail_gis.handheld.photo_labels import PhotoLabel
from rail_gis.handheld.photo_records import PhotoRecord
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading

_MAX_INTERVAL = timedelta(minutes=2)  # between two photos of one mark
_MAX_ACCURACY_M = 30.0


@dataclass(frozen=True)
class PhotographedMark:
    """One mark, with its photos in order of time. `reading` is the typed text if `label` has one."""

    records: list[PhotoRecord]
    route_id: str
    label: PhotoLabel
    reading: Reading


def join_marks(marks: Sequence[PhotographedMark], parser: MarkParser) -> list[PhotographedMark]:
    """Join each of `marks`, which are in order of time, with the one before it if they are the same."""
    joined: list[PhotographedMark] = []
    for mark in marks:
        joined.append(mark)
        # A photo may be the link between the two before it.
        while len(joined) > 1 and (pair := _join_pair(joined[-2], joined[-1], parser)):
            joined[-2:] = [pair]
    return joined


def _join_pair(
    first: PhotographedMark, second: PhotographedMark, parser: MarkParser
) -> PhotographedMark | None:
    earlier, later = first.records[-1], second.records[0]
    if (
        (first.route_id, first.label.track, first.label.rail)
        != (second.route_id, second.label.track, second.label.rail)
        or np.linalg.norm(earlier.xy - later.xy) > max(earlier.accuracy_m, later.accuracy_m)
        or (earlier.taken_at and later.taken_at and later.taken_at - earlier.taken_at > _MAX_INTERVAL)
        or not (reading := join_readings(first.reading, second.reading, parser))
    ):
        return None
    typed = [mark for mark in (first, second) if mark.label.text]
    base = typed[0] if len(typed) == 1 else replace(first, reading=reading)
    return replace(base, records=first.records + second.records)


def build_mark_row(
    mark: PhotographedMark, route: Route, track_names: Sequence[str], parser: MarkParser
) -> dict[str, Any]:
    """Return the sighting of `mark`. It lies on its rail if that is known, else at the GPS position."""
    (measure_m,), (offset_m,) = route.project_points(
        np.mean([record.xy for record in mark.records], axis=0)[None]
    )
    track = mark.label.track and match_name(mark.label.track, track_names)
    if track and mark.label.rail:
        track_offset_m = np.nan_to_num(route.get_track_offset(track, measure_m)[0])
        offset_m = track_offset_m + route.rail_offsets_m[mark.label.rail]
    fields = dict(vars(parse_photo_reading(parser, mark.reading)))
    del fields["mill_name"]
    row = {
        "reading": fields.pop("status"),
        **fields,
        "route": route.route_id,
        "track": track,
        "rail": mark.label.rail,
        "km": route.measure_to_km(np.array([measure_m]))[0],
        "km_text": route.measure_to_km_text(np.array([measure_m]))[0],
        "measure_m": measure_m,
        "offset_m": offset_m,
        "accuracy_m": min(record.accuracy_m for record in mark.records),
        "confidence": round(fmean(mark.reading.confidence or [0]), 3),
        "views": len(mark.records),
        "geometry": shapely.points(route.measure_to_point([measure_m], [offset_m]))[0],
    }
    review_reason = "; ".join(_iter_review_reasons(row, track_names)) or None
    return row | {"review_reason": review_reason, "status": "review" if review_reason else "detected"}


def _iter_review_reasons(row: Mapping[str, Any], track_names: Sequence[str]) -> Iterator[str]:
    if row["reading"] == "unreadable":
        yield "the photo could not be read as a rolling mark: type its text"
    elif unread := [name for name in ("year", "profile") if row[name] is None]:
        yield f"its {' and '.join(unread)} could not be read: type its text"
    if unknown := [name for name in ("track", "rail") if row[name] is None]:
        yield f"enter its {' and '.join(unknown)}"
    if row["track"] and track_names and row["track"] not in track_names:
        yield f"the route has no track {row['track']}, only {', '.join(track_names)}"
    if row["accuracy_m"] > _MAX_ACCURACY_M:
        yield f"the phone states an error of {row['accuracy_m']:.0f} m for its position"
