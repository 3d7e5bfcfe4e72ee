"""The lateral position of a register's rows, which usually state only a track's name."""

import numpy as np
import pandas as pd

from rail_gis.comparison.register.track_assignment import TrackIndex

_TRACK_SPACING_M = 4.0


def compute_track_offsets_m(entries: pd.DataFrame, tracks: TrackIndex) -> pd.Series:
    """Return the offset of each entry's track from its route's centreline; 0 without a track.

    A track without a line or surveyed rail is drawn schematically: tracks lie `_TRACK_SPACING_M` apart, in
    the order of their names from right to left.
    """
    offsets_m, track_names = np.zeros(len(entries)), entries["track"].to_numpy()
    midpoints_m = ((entries["from_m"] + entries["to_m"]) / 2).to_numpy()
    for route_id, indices in entries.groupby("route").indices.items():
        unknown, known_m = [], []
        for name in sorted({*tracks.list_names(route_id), *filter(pd.notna, track_names[indices])}):
            on_track = indices[track_names[indices] == name]
            sampled = on_track if len(on_track) else indices
            offset_m = tracks.sample_track_offset(route_id, name, midpoints_m[sampled])
            if (is_known := np.isfinite(offset_m)).any():
                known_m.append(np.median(offset_m[is_known]))
                offsets_m[on_track] = np.nan_to_num(offset_m, nan=known_m[-1])[: len(on_track)]
            else:
                unknown.append(on_track)
        first_m = min(known_m) - _TRACK_SPACING_M if known_m else (len(unknown) - 1) * _TRACK_SPACING_M / 2
        for index, on_track in enumerate(unknown):
            offsets_m[on_track] = first_m - index * _TRACK_SPACING_M
    return pd.Series(offsets_m, entries.index)
