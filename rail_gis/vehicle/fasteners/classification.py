"""Classification of a fastener's condition from its log-odds and those of its neighbours.

Faults are rare, and neighbouring fasteners share their make and lighting. A fault is therefore accepted only
if it is an outlier among its neighbours. Otherwise it is a fault for review if a row of the same fault or
normal neighbours support it, or else the `suspected_fault` of an unassessed fastener. None is discarded.
Where the images are unlike the training data, a fault is for review and no fastener is `normal`.
"""

import numpy as np
import pandas as pd
from pandas.api.typing import Rolling
from scipy import ndimage
from scipy.special import softmax

from rail_gis.array_types import Array
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vision.novelty import MAX_NOVELTY

NOT_ASSESSABLE = "not_assessable"
SEAT_COLUMNS = ["rail", "side"]

# All in log-odds of a fault against `normal`.
_UNCLEAR_ODDS_RANGE = (-1.0, 0.3)
_MAX_NORMAL_ODDS = -2.5  # a median above this means that the model is unreliable there
_SUSPECTED_ODDS, CLEAR_FAULT_ODDS, _STRONG_ODDS, _CERTAIN_ODDS = 1.0, 2.0, 3.0, 4.0
_THRESHOLD_BY_AMBIGUITY = (
    (0.05, 0.13),
    (0.0, _CERTAIN_ODDS),
)  # by the fraction of ambiguous neighbours
_LOCAL_THRESHOLD_BY_AMBIGUITY = (
    (0.25, 0.5),
    (0.0, _CERTAIN_ODDS),
)  # likewise, within one patch
_MIN_ODDS_ABOVE_MEDIAN, _MIN_SIGMAS_ABOVE_MEDIAN = 3.0, 3.5
_NEIGHBOUR_COUNT, _MIN_NEIGHBOUR_COUNT = 121, 9  # on the same side of the same rail
_PATCH_SLEEPER_COUNT, _MIN_PATCH_FRACTION = 7, 0.6
_NOVELTY_SLEEPER_COUNT = 15  # sleepers whose novelty was measured
_NOVEL_REASON = "its images are unlike those that the model was trained on"


def classify_fasteners(fasteners: pd.DataFrame) -> pd.DataFrame:
    """Classify fasteners that are sorted by `sleeper`.

    Args:
        fasteners: One row per fastener, with `sleeper`, `rail`, `side`, the mean log-odds of each fault,
            `is_complete` where some frame shows all of it, and its frames' `novelty` or NaN.

    Returns:
        `condition`, `suspected_fault`, `certainty`, `review_reason` and `is_novel`, indexed as `fasteners`.
    """
    odds = fasteners[list(FAULTS)].to_numpy(float)
    median_odds, threshold = _compute_neighbour_statistics(fasteners)
    pooled_median = _roll_over_seats(fasteners, odds, _NEIGHBOUR_COUNT).median().to_numpy()
    row_odds = _get_row_odds(fasteners)
    is_unfamiliar = (
        (median_odds > _UNCLEAR_ODDS_RANGE[0]) | (np.minimum(median_odds, pooled_median) > _MAX_NORMAL_ODDS)
    ).any(axis=1)
    is_suspect = odds.max(axis=1) > 0
    is_patch = is_suspect & _is_in_anomalous_patch(fasteners, is_suspect)

    # Each fault is tested separately: a missing clip may be clear on a make whose blocks are ambiguous.
    accepted = (odds > threshold) & ~is_patch[:, None]
    local_median = _roll_over_seats(fasteners, odds, _PATCH_SLEEPER_COUNT).median().to_numpy()
    is_among_normal = (odds > _STRONG_ODDS) & (np.maximum(median_odds, local_median) < _MAX_NORMAL_ODDS)
    row_starts = (
        (accepted & (odds > CLEAR_FAULT_ODDS)) | is_among_normal | _find_fault_rows(fasteners, row_odds)
    )
    supported = _extend_along_rows(fasteners, row_starts, odds > _SUSPECTED_ODDS)
    is_accepted = accepted.any(axis=1)
    is_fault = is_accepted | supported.any(axis=1)
    candidates = np.where(is_accepted[:, None], accepted, supported | ~is_fault[:, None])
    fault = np.where(candidates, odds, -np.inf).argmax(axis=1)
    strength = odds[np.arange(len(fasteners)), fault]

    is_unreliable, is_novel = is_unfamiliar | is_patch, _find_novel_fasteners(fasteners)
    is_unassessed = ~is_fault & (is_unreliable | is_novel | (strength > _SUSPECTED_ODDS))
    is_suspected = is_unassessed & (strength > _SUSPECTED_ODDS)
    is_suspected &= ~is_unreliable | (strength > _CERTAIN_ODDS) | (row_odds.max(axis=1) > CLEAR_FAULT_ODDS)

    reason = np.full(len(fasteners), None, object)
    is_weakly_normal = (strength > _UNCLEAR_ODDS_RANGE[0]) | (
        (strength > _MAX_NORMAL_ODDS) & (median_odds.max(axis=1) > _MAX_NORMAL_ODDS)
    )
    reason[np.where(is_fault, strength < _UNCLEAR_ODDS_RANGE[1], is_weakly_normal)] = (
        "its condition is unclear"
    )
    reason[is_fault & ~is_accepted] = "it looks faulty, but does not stand out from its neighbours"
    reason[is_fault & (len(fasteners) < _MIN_NEIGHBOUR_COUNT)] = (
        "too few fasteners were seen to compare it with"
    )
    reason[is_fault & ~fasteners["is_complete"].to_numpy()] = "every frame cuts off a part of it"
    reason[is_unassessed] = "it is of an unfamiliar kind or unclear, since too many near it look faulty"
    reason[is_novel] = _NOVEL_REASON
    names = np.array(FAULTS, object)[fault]
    probability = softmax(np.column_stack([np.zeros(len(fasteners)), odds]), axis=1)
    certainty = probability[np.arange(len(fasteners)), np.where(is_fault, fault + 1, 0)]
    return pd.DataFrame(
        {
            "condition": np.where(is_unassessed, NOT_ASSESSABLE, np.where(is_fault, names, "normal")),
            "suspected_fault": np.where(is_suspected, names, np.array(None)),
            "certainty": np.where(is_unassessed, np.nan, certainty),
            "review_reason": reason,
            "is_novel": is_novel,
        },
        fasteners.index,
    )


def _find_novel_fasteners(fasteners: pd.DataFrame) -> Array:
    """Return a mask of where the running median of `novelty` along the track exceeds `MAX_NOVELTY`."""
    by_sleeper = fasteners.groupby("sleeper")["novelty"].mean().dropna()
    if by_sleeper.empty:
        return np.zeros(len(fasteners), bool)
    median = by_sleeper.rolling(_NOVELTY_SLEEPER_COUNT, 1, center=True).median()
    return np.asarray(np.interp(fasteners["sleeper"], median.index, median) > MAX_NOVELTY)


def _roll_over_seats(fasteners: pd.DataFrame, values: Array, sleeper_count: int) -> Rolling:
    """Return centred windows over the fasteners of all seats on about `sleeper_count` sleepers."""
    seat_count = len(fasteners[SEAT_COLUMNS].drop_duplicates())
    return pd.DataFrame(values).rolling(sleeper_count * seat_count, 1, center=True)


def _compute_neighbour_statistics(fasteners: pd.DataFrame) -> tuple[Array, Array]:
    """Return the median log-odds around each fastener, and the outlier threshold for a fault."""
    odds = fasteners[list(FAULTS)]
    is_ambiguous = (odds > _MAX_NORMAL_ODDS) & (odds < CLEAR_FAULT_ODDS)
    statistics = np.full((3, *odds.shape), np.nan)
    # A seat with too few fasteners takes the statistics of all seats.
    for rows in (np.arange(len(fasteners)), *fasteners.groupby(SEAT_COLUMNS).indices.values()):
        if len(rows) >= _MIN_NEIGHBOUR_COUNT:
            odds_windows, ambiguous_windows = (
                table.iloc[rows].rolling(_NEIGHBOUR_COUNT, 1, center=True) for table in (odds, is_ambiguous)
            )
            # True faults do not affect the lower half of the distribution.
            statistics[:, rows] = odds_windows.median(), odds_windows.quantile(0.16), ambiguous_windows.mean()
    median_odds, low_odds, ambiguity = statistics
    local_ambiguity = (
        _roll_over_seats(fasteners, is_ambiguous.to_numpy(), _PATCH_SLEEPER_COUNT).mean().to_numpy()
    )
    thresholds = [
        median_odds + np.maximum(_MIN_SIGMAS_ABOVE_MEDIAN * (median_odds - low_odds), _MIN_ODDS_ABOVE_MEDIAN),
        np.interp(ambiguity, *_THRESHOLD_BY_AMBIGUITY),
        np.interp(local_ambiguity, *_LOCAL_THRESHOLD_BY_AMBIGUITY),
    ]
    return np.nan_to_num(median_odds, nan=-np.inf), np.nan_to_num(np.max(thresholds, axis=0))


def _get_row_odds(fasteners: pd.DataFrame) -> Array:
    """Return each fault's median log-odds over one patch length of a seat; NaN if too few."""
    row_odds = np.empty((len(fasteners), len(FAULTS)))
    for rows in fasteners.groupby(SEAT_COLUMNS).indices.values():
        windows = (
            fasteners[list(FAULTS)]
            .iloc[rows]
            .rolling(_PATCH_SLEEPER_COUNT, _PATCH_SLEEPER_COUNT - 2, center=True)
        )
        row_odds[rows] = windows.median()
    return row_odds


def _find_fault_rows(fasteners: pd.DataFrame, row_odds: Array) -> Array:
    """Return a (fastener, fault) mask of long fault rows, where normal rows show a familiar make.

    A normal row on the same sleepers shares the make and the image quality. One elsewhere may not, so the
    fault row must then exceed `_CERTAIN_ODDS`.
    """
    is_normal = pd.DataFrame(row_odds < _MAX_NORMAL_ODDS)
    has_normal_seat = is_normal.groupby(fasteners["sleeper"].to_numpy()).transform("any").to_numpy()
    return np.asarray(
        (row_odds > np.where(has_normal_seat, CLEAR_FAULT_ODDS, _CERTAIN_ODDS)) & is_normal.any().to_numpy()
    )


def _extend_along_rows(fasteners: pd.DataFrame, starts: Array, candidates: Array) -> Array:
    """Return the `candidates` that successive sleepers of one seat connect to one of `starts`.

    This is hysteresis thresholding: a fault makes the same fault on the next sleeper much more likely.
    Both masks and the result have the shape (fastener, fault).
    """
    sleeper = (fasteners["sleeper"] - fasteners["sleeper"].min()).to_numpy()
    seat = fasteners.groupby(SEAT_COLUMNS).ngroup().to_numpy()
    grids = np.zeros((2, sleeper.max() + 1, seat.max() + 1, len(FAULTS)), bool)
    grids[:, sleeper, seat] = starts & candidates, candidates
    connected = ndimage.binary_propagation(grids[0], np.ones((3, 1, 1)), grids[1])
    return np.asarray(connected[sleeper, seat])


def _is_in_anomalous_patch(fasteners: pd.DataFrame, is_suspect: Array) -> Array:
    """Return a mask of where most fasteners of both rails look faulty, as on a turnout or a bridge."""
    sleeper = fasteners["sleeper"].to_numpy()
    fractions = []
    for rail in ("left", "right"):
        is_on_rail = (fasteners["rail"] == rail).to_numpy()
        first, last = (
            np.searchsorted(sleeper[is_on_rail], sleeper + step * _PATCH_SLEEPER_COUNT / 2)
            for step in (-1, 1)
        )
        suspect_counts = np.cumsum(np.r_[0, is_suspect[is_on_rail]])
        fractions.append(
            (suspect_counts[last] - suspect_counts[first]) / np.maximum(last - first, _PATCH_SLEEPER_COUNT)
        )
    # Dilate, since the windows at a patch's ends include normal sleepers.
    centre_sleepers = np.unique(sleeper[np.minimum(*fractions) >= _MIN_PATCH_FRACTION])
    offsets = np.arange(_PATCH_SLEEPER_COUNT) - _PATCH_SLEEPER_COUNT // 2
    return np.isin(sleeper, centre_sleepers[:, None] + offsets)
