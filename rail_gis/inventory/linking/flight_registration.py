"""Estimation of a flight's position error from anchors: poles, signals and switches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.inventory.linking.matching import XYZ, find_pairs_in_space

MAX_SHIFT_M = 15.0  # the search range: a third of a span
_UNAMBIGUOUS_SHIFT_M = 5.0  # a larger one could also carry a row of poles onto the next
_CONSENSUS_TOLERANCE_M = 0.8
_NEIGHBOR_COUNT = 12  # without RTK the error drifts, so the shift is estimated locally
_COST_PER_M = 0.1  # in agreeing anchors


@dataclass(frozen=True)
class FlightShift:
    """Shifts (N, 3) in metres to add to a flight's positions, at the points `xy` (N, 2). N may be 0."""

    xy: Array
    shift_m: Array

    def interpolate_shift(self, rows: pd.DataFrame) -> Array:
        if not len(self.xy) or rows.empty:
            return np.zeros((len(rows), 3))
        return np.asarray(self.shift_m[KDTree(self.xy).query(rows[XYZ[:2]].to_numpy(float))[1]])


def register_flight(new: pd.DataFrame, existing: pd.DataFrame, covered: Any) -> FlightShift:
    """Estimate the shift of the anchors `new` onto `existing`. `covered` is the flight's coverage polygon."""
    i, j, _ = find_pairs_in_space(new, existing, MAX_SHIFT_M)
    xyz, known_xyz = new[XYZ].to_numpy(float), existing[XYZ].to_numpy(float)
    shifts_m = known_xyz[j] - xyz[i]
    lengths_m = np.hypot(*shifts_m[:, :2].T)
    plausible = (lengths_m < _UNAMBIGUOUS_SHIFT_M) | shapely.contains_xy(covered, *known_xyz[j, :2].T)
    i, shifts_m = i[plausible], shifts_m[plausible]
    anchors = np.unique(i)
    if len(anchors) < 2:
        return FlightShift(np.zeros((0, 2)), np.zeros((0, 3)))
    _, neighbours = KDTree(xyz[anchors, :2]).query(xyz[anchors, :2], min(_NEIGHBOR_COUNT, len(anchors)))
    pairs_by_anchor = pd.Series(i).groupby(i).indices
    anchor_shifts_m = np.full((len(anchors), 3), np.nan)
    for row, near in enumerate(anchors[neighbours]):
        pairs = np.concatenate([pairs_by_anchor[anchor] for anchor in near])
        anchor_shifts_m[row] = _find_consensus_shift(i[pairs], shifts_m[pairs], len(near))
    is_registered = np.isfinite(anchor_shifts_m[:, 0])
    return FlightShift(xyz[anchors[is_registered], :2], anchor_shifts_m[is_registered].round(3))


def _find_consensus_shift(anchors: Array, shifts_m: Array, count: int) -> Array:
    """Return the shift that most of `count` anchors agree on, or NaN."""
    agree = np.linalg.norm(shifts_m[:, None, :2] - shifts_m[:, :2], axis=2) < _CONSENSUS_TOLERANCE_M
    votes = (agree @ (anchors[:, None] == np.unique(anchors))).sum(axis=1)
    best = (votes - _COST_PER_M * np.hypot(*shifts_m[:, :2].T)).argmax()
    if votes[best] < max(2, 0.4 * count):
        return np.full(3, np.nan)
    return np.asarray(np.median(shifts_m[agree[best]], axis=0))
