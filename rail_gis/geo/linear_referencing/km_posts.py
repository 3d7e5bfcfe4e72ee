"""Chainage calibration from km posts, with outlier rejection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.calibration import POST_M, ChainageCalibration, split_overlength
from rail_gis.geo.linear_referencing.chain_selection import select_best_chain
from rail_gis.geo.linear_referencing.chainage import Section
from rail_gis.geo.linear_referencing.line_merging import Centreline
from rail_gis.geo.linear_referencing.notation import Address

_TOLERANCE_M, _TOLERANCE_FRACTION = 25.0, 0.005  # between two posts' distance and their km difference
_JUMP_COST = 2.5  # in posts: a jump needs three posts behind it at a route's end, and six within it
_MIN_JUMP_TOLERANCES = 2  # a smaller disagreement is spread between the two posts
_LOOKBACK_COUNT = 60  # limits the number of consecutive outliers
_MIN_SMOOTHING_INTERVALS = 10
_SMOOTHING_RATIOS_M = (
    0,
    1e2,
    1e3,
    1e4,
    1e5,
)  # post scatter over the drift of km per metre, both as variances
_MIN_LOG_LIKELIHOOD_GAIN = 4.0  # twice the log-likelihood by which smoothing must beat no smoothing


@dataclass(frozen=True)
class KmPost:
    text: str
    address: Address
    xy: tuple[float, float]


def calibrate_by_posts(
    centreline: Centreline, posts: Sequence[KmPost]
) -> tuple[ChainageCalibration, list[tuple[KmPost, str]]]:
    """Return sections from post to post, and the rejected posts with reasons.

    There are no sections unless at least two posts are consistent.
    """
    km = np.array([post.address.km for post in posts])
    sort_km = np.array([post.address.sort_km for post in posts])
    # In an over-length, the km at which the regular count resumes; else minus infinity.
    resume_km = np.array([p.address.next_post_km if p.address.in_overlength else -np.inf for p in posts])
    trials = []
    for candidate in (centreline, centreline.reverse_direction()):
        measure_m = candidate.line.project_points([post.xy for post in posts])[0]
        trials.append(
            (*_select_consistent_posts(candidate, measure_m, km, sort_km, resume_km), candidate, measure_m)
        )
    _, accepted, centreline, measure_m = max(trials, key=lambda trial: trial[0])
    knot_m, knot_km, first_indices = _average_adjacent_posts(
        measure_m[accepted], km[accepted], resume_km[accepted]
    )
    addresses = [posts[i].address for i in accepted[first_indices]]
    if len(knot_m) < 2:
        return ChainageCalibration(centreline, [], []), [
            (post, "no other post of the route agrees with it") for post in posts
        ]
    error_m = km * 1000 - measure_m - np.interp(measure_m, knot_m, knot_km * 1000 - knot_m)
    rejected = [
        (posts[i], f"it is {abs(error_m[i]):.0f} m off the km of its neighbours")
        for i in np.setdiff1d(np.arange(len(posts)), accepted).tolist()
    ]
    return _build_sections(
        centreline, knot_m + _estimate_post_errors_m(centreline, knot_m, knot_km), knot_km, addresses
    ), rejected


def _select_consistent_posts(
    centreline: Centreline, measure_m: Array, km: Array, sort_km: Array, resume_km: Array
) -> tuple[float, Array]:
    """Return the score and indices of the best chain. Each post scores 1, and each residual has a cost."""
    order = np.lexsort((km, measure_m))
    along_m, excess_m = measure_m[order], (km * 1000 - measure_m)[order]
    sort_km, resume_km = sort_km[order], resume_km[order]
    part_index = np.searchsorted([from_m for from_m, _ in centreline.gaps], along_m)

    def compute_costs(before: slice, i: int) -> Array:
        misfit = (excess_m[i] - excess_m[before]) / _compute_tolerance_m(along_m[i] - along_m[before])
        # A post in an over-length announces the step back to a later post, provided that the line has room.
        resumed_m = (sort_km[i] - resume_km[before]) * 1000
        announced = (resumed_m > -1e-6) & (resumed_m < along_m[i] - along_m[before] + _TOLERANCE_M)
        misfit[announced & (misfit < 0)] = 0
        # The length of a gap is not known, so a residual across one is weak evidence.
        max_cost = np.where(part_index[before] == part_index[i], _JUMP_COST, 1.0)
        return np.asarray(np.minimum(misfit**2 / 2, max_cost))

    score, chain = select_best_chain(np.ones(len(order)), compute_costs, _LOOKBACK_COUNT)
    return score, order[chain]


def _compute_tolerance_m(spacing_m: Array) -> Array:
    return _TOLERANCE_M + _TOLERANCE_FRACTION * spacing_m


def _average_adjacent_posts(measure_m: Array, km: Array, resume_km: Array) -> tuple[Array, Array, Array]:
    """Average posts that stand together, such as the two at either side of a double track.

    Returns:
        Each knot's measure, its km, and the index of its first post.
    """
    spacing_m, step_m = np.diff(measure_m), np.diff(km) * 1000
    is_adjacent = (spacing_m < 2 * _TOLERANCE_M) & (np.abs(step_m) < 2 * _TOLERANCE_M)
    is_first = np.r_[True, (~is_adjacent & (step_m != 0)) | (resume_km[1:] != resume_km[:-1])]
    group = np.cumsum(is_first) - 1
    counts = np.bincount(group)
    return np.bincount(group, measure_m) / counts, np.bincount(group, km) / counts, np.flatnonzero(is_first)


def _estimate_post_errors_m(centreline: Centreline, knot_m: Array, knot_km: Array) -> Array:
    """Estimate how far each post's km lies ahead of the post, from the pattern of the residuals.

    A misplaced post makes one interval long and the next short, which real chainage does not. Following
    such posts would distort every run that is positioned by km. Accurate posts lack that pattern and get 0.
    """
    spacing_m = np.diff(knot_m)
    gain_m = np.diff(knot_km) * 1000 - spacing_m
    same_part = np.diff(np.searchsorted([to_m for _, to_m in centreline.gaps], knot_m, "right")) == 0
    linked = same_part & (np.abs(gain_m) <= _MIN_JUMP_TOLERANCES * _compute_tolerance_m(spacing_m))
    if linked.sum() < _MIN_SMOOTHING_INTERVALS or not gain_m[linked].any():
        return np.zeros(len(knot_m))
    trials = []
    for ratio_m in _SMOOTHING_RATIOS_M:
        covariance = [
            np.where(linked, spacing_m + 2 * ratio_m, 1),
            -ratio_m * (linked & np.r_[linked[1:], False]),
        ]
        factor = cholesky_banded(covariance, lower=True)
        weights = cho_solve_banded((factor, True), gain_m * linked)
        cost = linked.sum() * np.log(weights @ (gain_m * linked)) + 2 * np.log(factor[0]).sum()
        trials.append(
            (
                cost + _MIN_LOG_LIKELIHOOD_GAIN * (ratio_m > 0),
                -ratio_m * np.diff(weights, prepend=0, append=0),
            )
        )
    return np.asarray(min(trials, key=lambda trial: trial[0])[1])


def _build_sections(
    centreline: Centreline, knot_m: Array, knot_km: Array, addresses: Sequence[Address]
) -> ChainageCalibration:
    """Interpolate km between posts, and extrapolate it by length towards an end, a jump or a gap."""
    starts_m, ends_m = centreline.part_intervals_m.T
    part_index = (np.searchsorted(starts_m, knot_m, "right") - 1).clip(0)

    def extrapolate_section(knot: int, from_m: float, to_m: float) -> Section:
        km_from, km_to = knot_km[knot] + (np.array([from_m, to_m]) - knot_m[knot]) / 1000
        return Section(from_m, to_m, float(km_from), float(km_to))

    sections: list[Section] = []
    notes = [
        f"{ends_m[i] - starts_m[i]:.0f} m of line are left out: they lie beyond a hole and have no post"
        for i in np.setdiff1d(np.arange(len(starts_m)), part_index)
    ]
    for i, from_m in enumerate(knot_m):
        if i == 0 or part_index[i - 1] != part_index[i]:
            sections.append(extrapolate_section(i, starts_m[part_index[i]], from_m))
        if i == len(knot_m) - 1 or part_index[i + 1] != part_index[i]:
            sections = _label_overlength(
                [*sections, extrapolate_section(i, from_m, ends_m[part_index[i]])], addresses[i]
            )
            continue
        to_m, km_m = knot_m[i + 1], (knot_km[i + 1] - knot_km[i]) * 1000
        jump_m = km_m - (to_m - from_m)
        if (
            addresses[i].in_overlength
            and addresses[i + 1].sort_km > addresses[i].next_post_km - 1e-9
            and jump_m < 0
        ):
            resumed_m = max((knot_km[i + 1] - addresses[i].next_post_km) * 1000, POST_M)
            break_m = max(to_m - resumed_m, from_m + POST_M)
            sections = _label_overlength([*sections, extrapolate_section(i, from_m, break_m)], addresses[i])
            sections.append(extrapolate_section(i + 1, break_m, to_m))
        elif km_m > 0 and abs(jump_m) <= _MIN_JUMP_TOLERANCES * _compute_tolerance_m(to_m - from_m):
            sections.append(Section(from_m, to_m, knot_km[i], knot_km[i + 1]))
        else:
            sections += [
                extrapolate_section(i, from_m, (from_m + to_m) / 2),
                extrapolate_section(i + 1, (from_m + to_m) / 2, to_m),
            ]
            notes.append(
                f"km jumps by {jump_m:+.0f} m between the posts at km {knot_km[i]:.3f} and "
                f"{knot_km[i + 1]:.3f}; the jump is put halfway"
            )
    return ChainageCalibration(
        centreline, [section for section in sections if section.to_m > section.from_m], notes
    )


def _label_overlength(sections: list[Section], address: Address) -> list[Section]:
    """If `address` is in an over-length, count the trailing sections past its next post from its own post."""
    labelled: list[Section] = []
    while (
        address.in_overlength
        and sections
        and sections[-1].km_to > address.next_post_km
        and math.isnan(sections[-1].overlength_km)
    ):
        labelled = split_overlength(sections.pop(), address.next_post_km, address.post_km) + labelled
    return sections + labelled
